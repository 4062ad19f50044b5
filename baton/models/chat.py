"""Prompts in a model's own chat template, in which no user's text can become a control token."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial

from baton.errors import TrialError
from baton.models.checkpoint import Checkpoint
from baton.models.decoding import Writer
from baton.models.template import Gap, Layout, gap, lay_out, plain_layout
from baton.models.tokenized import Token, TokenizedSource, common_start, spoken
from baton.models.tool_layout import holds_values, lay_out_tools, value_tokens
from baton.text.source import BETWEEN_TURNS, Speaker, Text, Turn, turns_of
from baton.text.tools import Tool, call_text, tools_text, uses_tools

_THINK, _END_THINK = "<think>", "</think>"
_EXCHANGE: list[Speaker] = ["user", "assistant"]


def outside_thoughts(reply: str) -> str:
    """What a reply says after its thoughts, and before any that it has not finished."""
    return reply.rpartition(_END_THINK)[2].partition(_THINK)[0]


class Chat:
    """A conversation of worked examples, then one user turn that the caller fills in.

    The turn's parts are tokenized apart from the template and from each other, so a text has the
    same tokens whether it is read as text or arrives as a cache.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        examples: Sequence[tuple[str, str]] = (),
        first_speakers: Sequence[Speaker] = (),
        preface: str = "",
    ) -> None:
        """With `first_speakers`, the source may be a conversation that one of them starts.

        The `preface` comes right before the text, or before a conversation's first words.
        """
        self._checkpoint = checkpoint
        self._converses = bool(first_speakers)
        self._preface = preface
        *between, last, closing = self._lay_out([*_EXCHANGE * len(examples), "user"]).gaps
        said = [text for example in examples for text in example]
        ids: list[int] = []
        for at, (template, text) in enumerate(zip(between, said, strict=True)):
            before = gap(checkpoint, template, first=at == 0)
            ids += before.ids + checkpoint.encode(before.space + text)
        before = gap(checkpoint, last, first=not examples, words=preface)
        self._before_text = Gap(ids + before.ids, before.space)

        layouts = []
        for first in first_speakers:
            with suppress(TrialError):  # Only the conversations that open so will fail.
                layouts += [self._lay_out_turns(turns) for turns in _openings(first)]
        starts = [[token.id for token in self._opening(each)[0]] for each in layouts]
        self.prefix = common_start([self._before_text.ids, *starts])
        """All that comes first, whichever text or conversation follows."""
        # A callback's tokens cannot depend on the conversation, of which a cache tells nothing.
        spaces = [gap(checkpoint, each.gaps[-2]).space for each in layouts]
        self._callback_space = min(spaces, default="")

        self.end_tokens = checkpoint.end_tokens
        """The tokens that end a reply."""
        self.reply_end: list[int] = []
        """From the end of a reply to the start of the next user turn."""
        with suppress(TrialError):  # A template may know no turn but the user's.
            _, opens, ends, _ = self._lay_out([*_EXCHANGE, "user"]).gaps
            # gpt-oss's generation prompt stops short of naming the channel that holds the reply.
            if opens.startswith(closing):
                closing = opens
            self.reply_end = gap(checkpoint, ends).ids
            ending = checkpoint.encode_template(ends)[:1]
            self.end_tokens |= set(filter(checkpoint.is_control, ending))
        if closing.rstrip().endswith(_THINK):  # Some templates always open a thought.
            closing += f"{_END_THINK}\n\n"
        self.turn_end, self._reply_space = gap(checkpoint, closing)
        """From the end of the last user turn to the start of the reply."""
        self.closing = list(self.turn_end)
        """All that follows a request, with any words that the reply is made to start with."""

    def tokenize(self, source: Text) -> TokenizedSource:
        """The source's tokens after the prefix. A conversation's end by starting a user turn."""
        tokens = self._converse(source) if source.turns else self._present(source.text)
        return TokenizedSource(source, tuple(tokens[len(self.prefix) :]))

    def check_fits(self, source: Text) -> None:
        """Refuse a source that is longer than the model's window, without tokenizing it whole."""
        # A conversation's text has labels in place of the template's tokens, so it may count more.
        turns = turns_of(source.text, source.turns) if source.turns else ()
        text = " ".join(turn.text for turn in turns) or source.text
        tokens, exact = self._checkpoint.count(text, enough=self._checkpoint.window)
        if tokens > self._checkpoint.window:
            self._checkpoint.check_fits("the text", len(self.prefix) + tokens, exact)

    def request(self, text: str) -> list[int]:
        """The last words of the user's turn, and all that comes before the reply."""
        return self._checkpoint.encode(text) + self.closing

    def reply_start(self, words: str) -> list[int]:
        """The end of the user's turn, and a reply that starts with these words."""
        return self.turn_end + self._checkpoint.encode(self._reply_space + words)

    def paragraph(self, text: str) -> str:
        """The text, set apart from the source that it follows."""
        return self._callback_space + text if self._converses else f"\n\n{text}"

    def writer(self, limit: int) -> Writer:
        """What writes one reply of at most so many tokens, and knows where it ends."""
        return Writer(limit, self.end_tokens)

    def read(self, tokens: Sequence[int]) -> str:
        """What a reply says outside its thoughts, finished or not."""
        return self._said(tokens).strip()

    def _said(self, tokens: Sequence[int]) -> str:
        reply = self._checkpoint.decode([token for token in tokens if token not in self.end_tokens])
        return outside_thoughts(reply)

    def _present(self, text: str) -> list[Token]:
        ids, space = self._before_text
        if self._converses and not text:
            return [*map(Token, ids), *self._space_before_callback(space, 0)]
        ending = self._checkpoint.encode(BETWEEN_TURNS) if self._converses else []
        words = spoken(self._checkpoint, text, "user", space=space)
        return [*map(Token, ids), *words, *map(Token, ending)]

    def _converse(self, source: Text) -> list[Token]:
        turns = turns_of(source.text, source.turns)
        layout = self._lay_out_turns([*turns, Turn("user", "")])
        tokens, space = self._opening(layout)
        template_gap = cache(partial(gap, self._checkpoint))
        for number, template in enumerate(layout.gaps[1:-1]):
            speaker, text = turns[layout.order[number]]
            tokens += spoken(self._checkpoint, text, speaker, number, space)
            if holds_values(template):
                between, space = value_tokens(self._checkpoint, template, number)
            else:
                ids, space = template_gap(template)
                between = [Token(id, turn=number) for id in ids]
            if between:
                between[0] = between[0]._replace(piece=f"\n{between[0].piece}")
            tokens += between
        return tokens + self._space_before_callback(space, max(len(layout.order) - 2, 0))

    def _opening(self, layout: Layout) -> tuple[list[Token], str]:
        """What comes before a conversation's first words, and its last space."""
        template = layout.gaps[0]
        if holds_values(template):
            return value_tokens(self._checkpoint, template, 0, first=True, words=self._preface)
        ids, space = gap(self._checkpoint, template, first=True, words=self._preface)
        return list(map(Token, ids)), space

    def _space_before_callback(self, space: str, turn: int) -> list[Token]:
        """The template's last space, unless the callback's first token holds it."""
        ids = self._checkpoint.encode(space.removeprefix(self._callback_space))
        return [Token(id, turn=turn) for id in ids]

    def _lay_out_turns(self, turns: Sequence[Turn]) -> Layout:
        if uses_tools(turns) and self._checkpoint.tokenizer.chat_template:
            return lay_out_tools(self._checkpoint, turns)
        return self._lay_out([turn.speaker for turn in turns])

    def _lay_out(self, speakers: Sequence[Speaker]) -> Layout:
        if self._checkpoint.tokenizer.chat_template:
            return lay_out(self._checkpoint, speakers)
        return plain_layout(self._checkpoint, speakers, labelled=self._converses)


def _openings(first: Speaker) -> list[list[Turn]]:
    """Short conversations that between them start in every way that one of this speaker's can."""
    starts: list[list[Speaker]] = [[first] if first == "user" else [first, "user"]]
    if first == "tools":  # The template may refuse them, and they are then the system's words.
        starts += [["tools", "system", "user"], ["system", "user"]]
    texts = {"tools": tools_text([Tool("a")]), "call": call_text("a", {})}
    return [
        [Turn(speaker, texts.get(speaker, "")) for speaker in [*start, *reversed(_EXCHANGE)]]
        for start in starts
    ]
