"""What is asked of a server and what it replies, and Baton's prompts as a list of messages."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from baton.models.prompt import reply_lead
from baton.models.spec import Style
from baton.observations import Stop
from baton.text.instruction import QUESTION, split_instruction
from baton.text.quotes import read_quoted
from baton.text.source import BETWEEN_TURNS, Text, Turn, turns_of
from baton.text.tools import joined


@dataclass(frozen=True)
class ChatRequest:
    """Turns that end with the user's, and the most tokens that the reply may have."""

    turns: tuple[Turn, ...]
    limit: int
    lead: str = ""
    """Words to open the reply with, where the server can do that."""
    schema: dict[str, Any] | None = None
    """A JSON schema that the reply is to follow."""

    @property
    def text(self) -> str:
        """All the turns' words."""
        return BETWEEN_TURNS.join(turn.text for turn in self.turns)

    def prefixed(self, words: str) -> "ChatRequest":
        """The same request, with these words before all others that are said."""
        turns = list(self.turns)
        at = next(at for at, turn in enumerate(turns) if turn.speaker not in ("tools", "call"))
        turns[at] = turns[at]._replace(text=words + turns[at].text)
        return replace(self, turns=tuple(turns))


class ChatReply(NamedTuple):
    """What a server's model said outside its thoughts, and what that took."""

    text: str
    stop: Stop
    tokens_in: int
    tokens_out: int
    first_token_s: float
    """From sending the request that succeeded to the first of `text`."""
    seconds: float
    """From sending that request to the reply's end."""
    was_opened: bool = False
    """Whether `text` follows the request's lead."""


def turns_about(source: Text, request: str) -> tuple[Turn, ...]:
    """A text or a conversation, and then the user's request as a paragraph or a turn."""
    said = turns_of(source.text, source.turns) if source.turns else [Turn("user", source.text)]
    return tuple(joined([*said, Turn("user", request)]))


def question_request(style: Style, source: Text, question: str) -> ChatRequest:
    """A question about a source, in the words that Baton's own engine would read."""
    preface, lead, asking, tail = split_instruction(style.instruction)
    request = lead + asking.replace(QUESTION, question) + tail
    if source.turns or style.first_speakers:
        turns = turns_about(source, request.lstrip())
    else:
        turns = (Turn("user", source.text + request),)
    return ChatRequest(turns, style.answer_tokens, reply_lead(style)).prefixed(preface)


def read_answer(style: Style, reply: ChatReply) -> ChatReply:
    """The reply to a question, with its text cut down to the answer."""
    text = reply.text.strip()
    if not style.quoted or not (reply.was_opened or text.startswith('"')):
        return reply._replace(text=text)
    answer, closed = read_quoted(reply.text if reply.was_opened else text[1:])
    return reply._replace(text=answer, stop="end" if closed else reply.stop)
