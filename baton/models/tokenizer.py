"""Text to tokens and back, for the parts of a prompt that are tokenized one by one."""

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from baton.models.counting import Count, count_in_chunks

# A private character, which merges with nothing that follows it.
_ANCHOR = "\ue000"
_CHARACTERS_PER_TOKEN = 8
_SPARE_TOKENS = 64
_COUNTED_TOKENS = 1_000_000


class TextTokenizer:
    """A transformers tokenizer that takes every text as the middle of a prompt.

    SentencePiece puts a space, `▁`, before whatever it is given. Here it is put before an anchor,
    whose tokens are then dropped.
    """

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer

    def encode(self, text: str) -> list[int]:
        """The tokens of a text. A control token's spelling in it is tokenized as plain text."""
        return self._encode(text, controls=False)

    def encode_template(self, text: str, first: bool = False) -> list[int]:
        """Tokens of a chat template's own text, which is `first` if it starts the prompt."""
        if first:
            return list(self._tokenize(text, controls=True)["input_ids"])
        return self._encode(text, controls=True)

    def token_spans(self, text: str) -> list[tuple[int, int]]:
        """The characters that each token of the text covers."""
        return self._spans(text, *self._anchor, controls=False)

    def template_spans(self, text: str, first: bool = False) -> list[tuple[int, int]]:
        """The same for the tokens that `encode_template` gives."""
        anchor, skipped = ("", 0) if first else self._anchor
        return self._spans(text, anchor, skipped, controls=True)

    def decode(self, tokens: Sequence[int]) -> str:
        """The text, less a last character whose bytes have not all been written."""
        text: str = self.tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return text.rstrip("\N{REPLACEMENT CHARACTER}")

    def count(self, text: str, enough: int = sys.maxsize) -> Count:
        """How many tokens a text has. Far past `enough` of them, the rest is estimated."""
        anchor, skipped = self._anchor

        def encode(chunks: list[str]) -> list[list[int]]:
            batch = self._tokenize([anchor + chunk for chunk in chunks])["input_ids"]
            return [ids[skipped:] for ids in batch]

        return count_in_chunks(encode, text, enough)

    def source_length(self, text: str) -> int:
        """The length that a budget's share is taken of. Only a giant text's is estimated."""
        return self.count(text, _COUNTED_TOKENS).tokens

    def cut(self, text: str, tokens: int) -> str:
        """The longest start of the text that ends on a whole character and fits the count."""
        enough = tokens + _SPARE_TOKENS
        length = enough * _CHARACTERS_PER_TOKEN
        while length < len(text) and len(self.encode(text[:length])) < enough:
            length *= 2
        text = text[:length]
        while len(spans := self.token_spans(text)) > tokens:
            text = text[: min(spans[tokens][0], len(text) - 1)]
        return text

    def cut_to_end(self, text: str, tokens: int) -> str:
        """The longest end of the text that starts on a whole character and fits the count."""
        enough = tokens + _SPARE_TOKENS
        length = enough * _CHARACTERS_PER_TOKEN
        while length < len(text) and len(self.encode(text[-length:])) < enough:
            length *= 2
        text = text[-length:]
        while len(spans := self.token_spans(text)) > tokens:
            text = text[max(spans[-tokens - 1][1], 1) :]
        return text

    def is_control(self, token: int) -> bool:
        """Whether a token is one that no text can become."""
        added = self.tokenizer.added_tokens_decoder.get(token)
        return bool(added and added.special)

    @cached_property
    def vocabulary(self) -> dict[int, str]:
        """Each token's spelling, by its id."""
        return {token: text for text, token in self.tokenizer.get_vocab().items()}

    @cached_property
    def _anchor(self) -> tuple[str, int]:
        """What is put before a text, and how many tokens that makes."""
        alone, anchor, anchored = self._tokenize(["a", _ANCHOR, f"{_ANCHOR}a"])["input_ids"]
        return ("", 0) if anchored == anchor + alone else (_ANCHOR, len(anchor))

    def _spans(self, text: str, anchor: str, skipped: int, controls: bool) -> list[tuple[int, int]]:
        spans = self._tokenize(anchor + text, controls, return_offsets_mapping=True)
        shift = len(anchor)
        return [(start - shift, end - shift) for start, end in spans["offset_mapping"][skipped:]]

    def _encode(self, text: str, controls: bool) -> list[int]:
        anchor, skipped = self._anchor
        return list(self._tokenize(anchor + text, controls)["input_ids"][skipped:])

    def _tokenize(self, text: str | list[str], controls: bool = False, **options: bool) -> Any:
        return self.tokenizer(
            text,
            add_special_tokens=False,
            split_special_tokens=not controls,
            return_attention_mask=False,
            verbose=False,
            **options,
        )
