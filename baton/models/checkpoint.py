"""What can be known of a model without loading its weights."""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from baton.errors import InputError, TooLongError, TrialError
from baton.kv.rope import Rope
from baton.lazy import Tensor, transformers
from baton.models.architecture import Architecture, UnsupportedError, describe
from baton.models.architecture import Shape as Shape
from baton.models.fingerprint import Fingerprints, Weights
from baton.models.identity import model_fingerprints
from baton.models.model_files import check_json_files, read_json
from baton.models.spec import ModelSpec
from baton.models.stored_weights import stored_weights
from baton.models.tokenizer import TextTokenizer

TEXT_ONLY = "works with text methods only"
"""What the refusal of a model's cache methods says, by which it is known from another process."""

_BLANK_VOCABULARY = 16


class Checkpoint(TextTokenizer):
    """A model's configuration and tokenizer, and what follows from them."""

    def __init__(
        self,
        name: str,
        tokenizer: Any,
        config: Any,
        end_tokens: Iterable[int] = (),
        weights: Callable[[], Weights] = dict,
    ) -> None:
        """`end_tokens` are those of its settings for generation."""
        super().__init__(tokenizer)
        self.name, self.config = name, config
        self._end_tokens, self._weights = end_tokens, weights

    @classmethod
    def load(cls, spec: ModelSpec) -> Self:
        """From a model's folder. Its weights are read only if the fingerprint is asked for."""
        folder = Path(spec.folder)
        try:
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # The tokenizers library raises no narrower kind.
            check_json_files(folder)
            raise InputError(f"{spec.name} cannot be loaded: {error}") from error
        # Without its files, transformers makes a tokenizer of little but control tokens.
        if tokenizer.vocab_size < _BLANK_VOCABULARY:
            raise InputError(f"{spec.name} has no tokenizer: put its tokenizer.json in {folder}")
        file = folder / "generation_config.json"
        ends = listed_ids(read_json(file).get("eos_token_id")) if file.is_file() else []
        return cls(spec.name, tokenizer, config, ends, partial(stored_weights, folder))

    @cached_property
    def window(self) -> int:
        """The most positions that the model can read."""
        return getattr(self.config.get_text_config(), "max_position_embeddings", 0) or sys.maxsize

    def check_fits(self, what: str, tokens: int, exact: bool = True) -> None:
        """Fail the trial if so many tokens are more than the window."""
        if tokens > self.window:
            needed = f"{tokens:,}" if exact else f"about {round(tokens, -3):,}"
            raise TooLongError(
                f"{what} needs {needed} tokens, but {self.name} holds at most {self.window:,}"
            )

    @cached_property
    def end_tokens(self) -> frozenset[int]:
        """Every token that the tokenizer or any of the model's configurations ends a text with."""
        owners = (self.tokenizer, self.config, self.config.get_text_config())
        named = (listed_ids(getattr(owner, "eos_token_id", None)) for owner in owners)
        return frozenset(self._end_tokens).union(*named)

    @cached_property
    def cache_obstacle(self) -> str | None:
        """Why its configuration rules out cache methods, if it does. The probe may, too."""
        try:
            describe(self.config)
        except UnsupportedError as error:
            return str(error)
        return None

    def require_cache(self) -> None:
        """Refuse a model whose configuration rules out cache methods."""
        refuse_caches(self.name, self.cache_obstacle)

    @cached_property
    def architecture(self) -> Architecture:
        """What each layer holds."""
        self.require_cache()
        return describe(self.config)

    @property
    def shape(self) -> Shape:
        """The dimensions of the full-attention layers' rows."""
        return self.architecture.shape

    @cached_property
    def rope(self) -> Rope:
        """The rotation that gives those rows' keys their positions."""
        full = (at for at, layer in enumerate(self.architecture.layers) if layer.kind == "full")
        return Rope.from_config(self.config.get_text_config(), self.shape.head_dim, full)

    @property
    def cache_window(self) -> int:
        """The most positions that a cache method can use."""
        return min(self.window, self.architecture.limit.tokens)

    def check_cache_fits(self, what: str, tokens: int) -> None:
        """Fail the trial if so many tokens are more than the `cache_window`."""
        self.check_fits(what, tokens)
        if tokens > (limit := self.architecture.limit).tokens:
            raise TrialError(
                f"{what} needs {tokens:,} tokens, but cache methods take at most "
                f"{limit.tokens:,} on {self.name}, because {limit.reason}"
            )

    def has_weight(self, name: str) -> bool:
        """Whether the model has a tensor of this name."""
        return name in self._weights()

    def weight(self, name: str) -> Tensor:
        """One of the model's tensors, by its name in transformers."""
        return self._weights()[name]()

    @cached_property
    def vocabulary_digest(self) -> str:
        """A digest of every token's spelling and id."""
        vocabulary = sorted(self.tokenizer.get_vocab().items())
        return hashlib.sha256(json.dumps(vocabulary).encode()).hexdigest()

    @cached_property
    def fingerprints(self) -> Fingerprints:
        """Digests of the configuration, vocabulary and weights, however those are stored."""
        architecture = None if self.cache_obstacle else self.architecture
        return model_fingerprints(
            self.config, architecture, self.vocabulary_digest, self._weights()
        )

    @property
    def fingerprint(self) -> str:
        """What a cache is marked with, so that no other model reads it."""
        return self.fingerprints.exact

    @cached_property
    def template_digest(self) -> str:
        """A digest of the chat template, which the fingerprint leaves out."""
        template = self.tokenizer.get_chat_template() if self.tokenizer.chat_template else ""
        return hashlib.sha256(template.encode()).hexdigest()[:16]


def refuse_caches(model: str, obstacle: str | None) -> None:
    """Refuse cache methods on a model that has an obstacle to them."""
    if obstacle:
        raise InputError(f"{model} {TEXT_ONLY}, because {obstacle}")


def check_cache_pair(sender: Checkpoint, receiver: Checkpoint) -> None:
    """Refuse a pair unless both have caches, and every id that both have is the same token."""
    sender.require_cache()
    receiver.require_cache()
    if sender is receiver:
        return
    ours, theirs = sender.vocabulary, receiver.vocabulary
    if differing := [token for token in ours.keys() & theirs if ours[token] != theirs[token]]:
        token = min(differing)
        raise InputError(
            f"{sender.name} cannot make a cache for {receiver.name}: their tokenizers differ "
            f"(token {token} is {ours[token]!r} to one and {theirs[token]!r} to the other)"
        )


def check_shared_tokens(sender: Checkpoint, receiver: Checkpoint, ids: Iterable[int]) -> None:
    """Fail the trial if the sender is to read one of the receiver's tokens that it lacks."""
    if sender is receiver:
        return
    for token in ids:
        if token not in sender.vocabulary and token in receiver.vocabulary:
            raise TrialError(
                f"{sender.name} cannot make this cache for {receiver.name}: its tokenizer lacks "
                f"the token {receiver.vocabulary[token]!r}"
            )


def check_fingerprint(of_cache: str, reader: str, of_reader: str) -> None:
    """Fail the trial if a cache was made by another model than its reader."""
    if of_cache != of_reader:
        raise TrialError(
            f"the fingerprints differ: the cache is of model {of_cache:.16}, and {reader} is "
            f"{of_reader}; put a mapping step such as linear_map in the chain"
        )


def listed_ids(ids: int | Iterable[int] | None) -> list[int]:
    """A setting such as `eos_token_id`, which may give one token, several or none."""
    return [ids] if isinstance(ids, int) else list(ids or ())
