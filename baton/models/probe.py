"""Holding Baton's attention and cache against the library's own, on a few tokens.

A configuration does not tell all that a model does, so no list of families is trusted. The probe
takes three passes of at most ten tokens.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from baton.errors import InputError
from baton.kv.cache import Cache
from baton.lazy import Tensor, torch
from baton.models.architecture import UnsupportedError
from baton.models.backends.base import Backend
from baton.models.backends.session import SharedSession
from baton.models.checkpoint import Checkpoint

_TEXT = "The gate by the old stone pier was shut, and a gale kept the boats in the bay."
_TOKENS, _PREFILLED = 10, 5
_FAR_POSITION = 1000
# Relative errors. Those of 16-bit floats leave room for rounding that many layers have amplified.
_MOST_ERROR, _MOST_16_BIT_ERROR = 0.01, 0.25


class Probe:
    """One loaded model's check. Nothing is run until it is asked for."""

    def __init__(self, checkpoint: Checkpoint, backend: Backend) -> None:
        self._checkpoint, self._backend = checkpoint, backend
        opening = checkpoint.tokenizer.bos_token_id
        self._ids = ([] if opening is None else [opening]) + checkpoint.encode(_TEXT)
        del self._ids[_TOKENS:]

    @cached_property
    def obstacle(self) -> str | None:
        """Why Baton's attention cannot stand in for the model's own, if it cannot."""
        return self._failure_of(self._check_attention)

    def obstacle_to(self, librarys_cache: Callable[[Cache], Any]) -> str | None:
        """Why the library cannot go on from what this makes of Baton's cache, if it cannot."""

        def check() -> None:
            state, rest = librarys_cache(self._rows), self._ids[_PREFILLED:]
            logits, _ = self._backend.run_native(rest, _PREFILLED, state, len(rest))
            self._compare(logits, "its own cache, filled with Baton's rows,")

        return self._failure_of(check)

    @cached_property
    def _expected(self) -> Tensor:
        logits, _ = self._backend.run_native(self._ids, 0, None, len(self._ids))
        return logits[_PREFILLED:].float()

    @cached_property
    def _rows(self) -> Cache:
        return SharedSession(self._backend, [()]).prefill(self._ids[:_PREFILLED])

    def _failure_of(self, check: Callable[[], None]) -> str | None:
        try:
            with self._backend.clock.timing(False):
                check()
        except InputError as error:
            return str(error)
        except Exception as error:  # A model that Baton has not met may fail in any way.
            return f"Baton's attention cannot run it ({type(error).__name__}: {error})"
        return None

    def _check_attention(self) -> None:
        architecture = self._checkpoint.architecture
        pairs = zip(architecture.layers, self._backend.layers, strict=True)
        for at, (described, run) in enumerate(pairs):
            if described != run:
                raise UnsupportedError(
                    f"its layer {at} is {described}, but on {self._backend.name} it is {run}"
                )
        rows, (count, heads, head_dim) = self._rows, architecture.shape
        shapes = [each.shape for layer in rows.layers for each in (layer.keys, layer.values)]
        if shapes != [(heads, _PREFILLED, head_dim)] * 2 * count:
            raise UnsupportedError(f"its keys and values are not {architecture.shape}")
        # A token that is read alone has the same keys at every position, but for their rotation.
        far = min(_FAR_POSITION, self._checkpoint.cache_window - 1)
        nothing = Cache(tuple(layer.sliced(slice(0)) for layer in rows.layers), far)
        session = SharedSession(self._backend, [(nothing,), (rows,)])
        logits = session.feed({0: self._ids[:1], 1: self._ids[_PREFILLED:]}, every=True)
        self._compare(logits[1:], "Baton's attention")
        self._check_rope(rows, session.export(), far)

    def _compare(self, logits: Tensor, whose: str) -> None:
        if not self._expected.isfinite().all():
            return  # The model overflows by itself, which its trials will report.
        found, expected = (
            each - each.mean(1, keepdim=True) for each in (logits.float(), self._expected)
        )
        # Rounding can send a single token to another expert, which the median overlooks.
        error = float(((found - expected).norm(dim=1) / expected.norm(dim=1)).median())
        if not error <= self._most_error:
            raise UnsupportedError(f"{whose} gives logits {error:.0%} off the library's own")

    def _check_rope(self, near: Cache, far: Cache, by: int) -> None:
        first_keys = (layer.keys[:, :1] for layer in near.layers)
        rotated = self._checkpoint.rope.rotate_layers(first_keys, torch.tensor(by))
        for expected, layer in zip(rotated, far.layers, strict=True):
            if torch.dist(expected, layer.keys.float()) > self._most_error * expected.norm():
                raise UnsupportedError(
                    f"on {self._backend.name} its keys do not turn with their positions as its "
                    "configuration's RoPE would turn them, in halves"
                )

    @property
    def _most_error(self) -> float:
        return _MOST_ERROR if self._backend.dtype == torch.float32 else _MOST_16_BIT_ERROR
