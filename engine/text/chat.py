"""Prompts in a model's own chat template, in which no user's text can become a control token."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from jinja2 import TemplateError

from engine.checkpoint import Checkpoint
from engine.text.script import Script, Token, common_start, spoken
from protocol.conversation import Speaker, label, turns_of
from protocol.errors import TrialError
from protocol.messages import Text

# Stands for a numbered message while the template is rendered, with Unicode's private characters.
_SLOT = "\ue000{}\ue000"
_SLOTS = re.compile(_SLOT.format(r"(\d+)"))
# Some templates state the date, which would give the same run another prompt tomorrow.
_TODAY = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")
_THINK, _END_THINK = "<think>", "</think>"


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
    ) -> None:
        """Given who may open a conversation, one of those can stand in place of a text."""
        self._checkpoint = checkpoint
        self._converses = bool(first_speakers)
        texts = [text for example in examples for text in example]
        pair: list[Speaker] = ["user", "assistant"]
        *between, closing = self._render([*pair * len(examples), "user"])
        if closing.rstrip().endswith(_THINK):  # Some templates always open a thought.
            closing += f"{_END_THINK}\n\n"
        self._before_text: list[int] = []
        for template, text in zip(between, [*texts, ""], strict=True):
            self._before_text += self._encode_template(template) + checkpoint.encode(text)
        starts = []
        for first in first_speakers:
            with suppress(TrialError):  # Only the conversations that open so will fail.
                starts.append(self._render([first] if first == "user" else [first, "user"]))
        self.opening = common_start(
            [self._before_text, *(self._encode_template(start[0]) for start in starts)]
        )
        """All that comes first, whichever text or conversation follows."""
        self.turn_end = self._encode_template(closing)
        """From the end of the last user turn to the start of the reply."""
        self.closing = list(self.turn_end)
        """The same, with any words that the reply is made to start with."""
        self.end_tokens = checkpoint.end_tokens

    def script(self, source: Text) -> Script:
        """What follows the opening. A conversation ends with the start of another user turn."""
        if source.turns:
            tokens = self._converse(source)
        else:
            ending = self._checkpoint.encode("\n\n") if self._converses and source.text else []
            text = spoken(self._checkpoint, source.text, "user")
            tokens = [*map(Token, self._before_text), *text, *map(Token, ending)]
        return Script(source, tuple(tokens[len(self.opening) :]))

    def request(self, text: str) -> list[int]:
        """The last words of the user's turn, and all that comes before the reply."""
        return self._checkpoint.encode(text) + self.closing

    def paragraph(self, text: str) -> str:
        """The text, set apart from the script that it follows."""
        return text if self._converses else f"\n\n{text}"

    def read(self, tokens: Sequence[int]) -> str:
        """What a reply says outside its thoughts, finished or not."""
        shown = [token for token in tokens if token not in self._checkpoint.end_tokens]
        reply = self._checkpoint.decode(shown)
        return reply.rpartition(_END_THINK)[2].partition(_THINK)[0].strip()

    def _converse(self, source: Text) -> list[Token]:
        turns = turns_of(source.text, source.turns)
        first, *between, _ = self._render([*(turn.speaker for turn in turns), "user"])
        tokens = list(map(Token, self._encode_template(first)))
        for number, ((speaker, text), template) in enumerate(zip(turns, between, strict=True)):
            tokens += spoken(self._checkpoint, text, speaker, number)
            ids = self._encode_template(template)
            tokens += [Token(id, "\n" * (at == 0), None, number) for at, id in enumerate(ids)]
        return tokens

    def _render(self, speakers: Sequence[Speaker]) -> list[str]:
        """The template's own text before, between and after these turns."""
        tokenizer, name = self._checkpoint.tokenizer, self._checkpoint.name
        if not tokenizer.chat_template:
            labels = [label(each) * self._converses for each in speakers]
            return [
                f"{tokenizer.bos_token or ''}{labels[0]}",
                *(f"\n\n{x}" for x in labels[1:]),
                "\n\n",
            ]
        try:
            rendered: str = tokenizer.apply_chat_template(
                [{"role": each, "content": _SLOT.format(at)} for at, each in enumerate(speakers)],
                chat_template=_TODAY.sub(_fixed_day, tokenizer.get_chat_template()),
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
            )
        except TemplateError as error:
            raise TrialError(f"the chat template of {name} refuses the turns: {error}") from error
        parts = _SLOTS.split(rendered)
        if list(map(int, parts[1::2])) != list(range(len(speakers))):
            raise TrialError(
                f"the chat template of {name} drops, repeats or moves a turn, as some do with the "
                "system's"
            )
        return parts[::2]

    def _encode_template(self, text: str) -> list[int]:
        encoded = self._checkpoint.tokenizer(
            text, add_special_tokens=False, split_special_tokens=False
        )
        return list(encoded["input_ids"])


def _fixed_day(call: re.Match[str]) -> str:
    return repr(date(2025, 1, 1).strftime(call[2]))
