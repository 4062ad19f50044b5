"""Prompts in a model's own chat template, in which no user's text can become a control token."""

import re
from collections.abc import Sequence
from datetime import date

from engine.checkpoint import Checkpoint

# Stands for a message while the template is rendered. It is from Unicode's private use area.
_SLOT = "\ue000"
# Some templates state the date, which would give the same run another prompt tomorrow.
_TODAY = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")
_THINK, _END_THINK = "<think>", "</think>"


class Chat:
    """A conversation of worked examples, then one user turn that the caller fills in.

    The turn's parts are tokenized apart from the template and from each other, so a text has the
    same tokens whether it is read as text or arrives as a cache.
    """

    def __init__(self, checkpoint: Checkpoint, examples: Sequence[tuple[str, str]] = ()) -> None:
        self._checkpoint = checkpoint
        texts = [text for example in examples for text in example]
        *between, closing = self._render(len(texts) + 1).split(_SLOT)
        if closing.rstrip().endswith(_THINK):  # Some templates always open a thought.
            closing += f"{_END_THINK}\n\n"
        self.opening: list[int] = []
        """Everything before the last user turn's text."""
        for template, text in zip(between, [*texts, ""], strict=True):
            self.opening += self._encode_template(template) + checkpoint.encode(text)
        self.closing = self._encode_template(closing)
        """From the end of the last user turn to the start of the reply."""
        self.end_tokens = checkpoint.end_tokens

    def request(self, text: str) -> list[int]:
        """The last words of the user's turn, and all that comes before the reply."""
        return self._checkpoint.encode(text) + self.closing

    def read(self, tokens: Sequence[int]) -> str:
        """What a reply says outside its thoughts, finished or not."""
        shown = [token for token in tokens if token not in self._checkpoint.end_tokens]
        reply = self._checkpoint.decode(shown)
        return reply.rpartition(_END_THINK)[2].partition(_THINK)[0].strip()

    def _render(self, turns: int) -> str:
        tokenizer = self._checkpoint.tokenizer
        if not tokenizer.chat_template:
            return (tokenizer.bos_token or "") + f"{_SLOT}\n\n" * turns
        roles = ("user", "assistant")
        rendered: str = tokenizer.apply_chat_template(
            [{"role": roles[turn % 2], "content": _SLOT} for turn in range(turns)],
            chat_template=_TODAY.sub(_fixed_day, tokenizer.get_chat_template()),
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        return rendered

    def _encode_template(self, text: str) -> list[int]:
        encoded = self._checkpoint.tokenizer(
            text, add_special_tokens=False, split_special_tokens=False
        )
        return list(encoded["input_ids"])


def _fixed_day(call: re.Match[str]) -> str:
    return repr(date(2025, 1, 1).strftime(call[2]))
