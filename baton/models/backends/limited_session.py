"""Sequences of a model whose cache Baton can hold only up to some length."""

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

from baton.errors import TrialError
from baton.kv.cache import Cache, NativeCache, Part, Past, next_position
from baton.lazy import Tensor
from baton.models.architecture import Limit
from baton.models.backends.base import Backend
from baton.models.backends.session import NativeSession, SharedSession

_tokens: WeakKeyDictionary[Part, list[int]] = WeakKeyDictionary()
"""Those of each part that was prefilled here. One that a method or a codec made has none."""


class LimitedSession(NativeSession):
    """Baton's attention up to the limit. Past it, all is read again on the library's own."""

    def __init__(self, backend: Backend, pasts: Sequence[Past], limit: Limit) -> None:
        super().__init__(backend, pasts)
        self._limit = limit
        is_native = any(isinstance(part, NativeCache) for past in pasts for part in past)
        self._shared = None if is_native else SharedSession(backend, pasts)

    def feed(self, tokens: Mapping[int, Sequence[int]], *, every: bool = False) -> Tensor:
        """Read the tokens on whichever attention they call for."""
        if shared := self._within_limit(tokens):
            return shared.feed(tokens, every=every)
        return super().feed(tokens, every=every)

    def prefill(self, ids: Sequence[int]) -> Cache | NativeCache:
        """A `Cache` within the limit."""
        if not (shared := self._within_limit({0: ids})):
            return super().prefill(ids)
        part = shared.prefill(ids)
        _tokens[part] = list(self._fed[0])
        return part

    def rewind(self, sequence: int, length: int) -> None:
        """Take tokens back, on whichever attention has read them."""
        super().rewind(sequence, length)
        if self._shared:
            self._shared.rewind(sequence, length)

    def export(self) -> Cache | NativeCache:
        """A `Cache` within the limit."""
        return self._shared.export() if self._shared else super().export()

    def _within_limit(self, tokens: Mapping[int, Sequence[int]]) -> SharedSession | None:
        """The shared session, if these tokens fit it. They then count as fed."""
        ends = (next_position(self._pasts[n]) + len(self._fed[n]) + len(tokens[n]) for n in tokens)
        if max(ends) > self._limit.tokens:
            self._shared = None
        if self._shared:
            for number, ids in tokens.items():
                self._fed[number] += ids
        return self._shared

    def _unread(self, past: Past) -> list[int]:
        if not all(part in _tokens for part in past):
            raise TrialError(
                f"a cache and what follows it may take at most {self._limit.tokens:,} tokens on "
                f"this model, because {self._limit.reason}"
            )
        return [token for part in past for token in _tokens[part]]
