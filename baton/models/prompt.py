"""The receiver's prompt: a prefix, whatever it was sent, then the instruction and question."""

from collections.abc import Callable, Sequence, Set

from baton.memo import cached_on_first_argument
from baton.models.chat import Chat
from baton.models.checkpoint import Checkpoint
from baton.models.decoding import Writer
from baton.models.spec import Style
from baton.models.template import words_before
from baton.text.instruction import QUESTION, TEXT, split_instruction
from baton.text.quotes import read_quoted
from baton.text.source import Text, Turn, written_out

# Left to itself, a small model restates the question. Inside quotes it gives the phrase and stops.
_QUOTED_LEAD, _PLAIN_LEAD = 'Short answer: "', "Answer:"
_EXAMPLE_TURNS = Turn("user", "{the user's turn}"), Turn("assistant", "{the reply, and so on}")


class Prompt(Chat):
    """A chat that asks questions about a text, in a task's style."""

    def __init__(self, checkpoint: Checkpoint, style: Style) -> None:
        preface, lead, asking, tail = split_instruction(style.instruction)
        super().__init__(checkpoint, first_speakers=style.first_speakers, preface=preface)
        if self._converses:
            lead = self.paragraph(lead.lstrip())
        self.lead, space = words_before(checkpoint, lead)
        """From the end of the text to the question."""
        self._asking = space + asking
        self._quoted = style.quoted
        if words := reply_lead(style):
            self.closing = self.reply_start(words)
        self.closing = checkpoint.encode(tail) + self.closing

    def asking(self, question: str) -> list[int]:
        """The question's own tokens, which follow the lead."""
        return self._checkpoint.encode(self._asking.replace(QUESTION, question))

    def question(self, question: str) -> list[int]:
        """Everything from the end of the text to where the answer starts."""
        return self.lead + self.asking(question) + self.closing

    def writer(self, limit: int) -> Writer:
        """What writes one answer. A quoted one ends at its closing mark."""
        if not self._quoted:
            return super().writer(limit)
        return _Until(limit, self.end_tokens, lambda ids: read_quoted(self._said(ids)).closed)

    def read(self, tokens: Sequence[int]) -> str:
        """The answer in a reply, finished or not."""
        return read_quoted(self._said(tokens)).answer if self._quoted else super().read(tokens)

    def __str__(self) -> str:
        source = Text(text=TEXT)
        if self._converses:
            text, outline = written_out(_EXAMPLE_TURNS)
            source = Text(text=text, turns=outline)
        ids = self.prefix + self.tokenize(source).ids + self.question(QUESTION)
        return str(self._checkpoint.tokenizer.decode(ids))


def reply_lead(style: Style) -> str:
    """The words that an answer in this style is opened with, if any."""
    if style.quoted:
        return _QUOTED_LEAD
    return _PLAIN_LEAD if style.instruction else ""


@cached_on_first_argument
def prompt_for(checkpoint: Checkpoint, style: Style) -> Prompt:
    """A model's prompt in a style, which is worked out once."""
    return Prompt(checkpoint, style)


class _Until(Writer):
    """Also stops when what it has written is complete."""

    def __init__(
        self, limit: int, end_tokens: Set[int], complete: Callable[[list[int]], bool]
    ) -> None:
        super().__init__(limit, end_tokens)
        self._complete = complete

    def add(self, token: int) -> None:
        super().add(token)
        if self._complete(self.tokens):
            self.stop = "end"
