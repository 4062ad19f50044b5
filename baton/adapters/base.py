"""What an adapter must do: wrap a user's model without altering it, and convert its caches."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from baton.errors import InputError, TrialError
from baton.kv.cache import Cache, Layer
from baton.kv.carried import Recurrence, Window
from baton.lazy import Tensor, torch
from baton.models.architecture import LayerKind
from baton.models.checkpoint import refuse_caches
from baton.models.model import Model
from baton.models.tokenized import common_start

STAMP_VALUES = 64
# As a share of a row's norm. Rounding and a quantized cache stay below it, and another token above.
_MOST_ERROR = 0.45


@dataclass(frozen=True)
class Provenance:
    """What a cache was unpacked from, if anything. It travels with the cache and its copies."""

    fingerprint: str = ""
    blobs: tuple[bytes, ...] = ()
    ids: tuple[int, ...] = ()
    dropped: int = 0
    """How many of those tokens a selection left without a row."""

    def shared_with(self, ids: Sequence[int]) -> int:
        """How many of the first ids are those that were unpacked."""
        return len(common_start([self.ids, ids]))


class Adapter(ABC):
    """One loaded model. It shares the model's weights, and does not keep the model itself alive."""

    def __init__(self, loaded: Any, model: Model) -> None:
        self.model = model
        self._stamp = self._stamp_of(loaded), model.checkpoint.tokenizer.chat_template

    def serves(self, loaded: Any, tokenizer: Any) -> bool:
        """Whether the model and its tokenizer are still as they were, by a quick look at each."""
        if tokenizer is not self.model.checkpoint.tokenizer:
            return False
        return self._stamp == (self._stamp_of(loaded), tokenizer.chat_template)

    @contextmanager
    def running(self) -> Iterator[None]:
        """A block for Baton's own work, which the caller's grad mode and autocast do not reach."""
        device = torch.device(self.model.backend.cache_device).type
        try:
            with (
                torch.inference_mode(False),
                torch.no_grad(),
                torch.autocast(device, enabled=False),
            ):
                yield
        except TrialError as error:
            raise InputError(str(error)) from error

    def read(self, cache: Any, ids: Sequence[int], start: int) -> tuple[Cache | None, Provenance]:
        """The library's cache of the first `ids` as Baton's, unless it is empty or None.

        Its rows from `start` on are checked against the ids. If it has none there, all are.
        """
        checkpoint = self.model.checkpoint
        layers = [] if cache is None else self._layers_of(cache)
        if not layers:
            return None, Provenance()
        kinds, (count, heads, head_dim) = checkpoint.architecture.layers, checkpoint.shape
        other_model = InputError(f"the cache is of another model than {checkpoint.name}")
        if len(layers) != len(kinds):
            raise other_model
        full = self._full_layers(layers)
        provenance = getattr(full[0], "baton_provenance", Provenance())
        dropped = provenance.dropped
        rows = [
            each for at, layer in enumerate(full) if (each := self._rows_of(layer, at, dropped))
        ]
        if not rows:
            return None, Provenance()
        is_shaped = [each.keys.shape for each in rows] == [(heads, rows[0].rows, head_dim)] * count
        if not is_shaped or provenance.fingerprint not in ("", checkpoint.fingerprint):
            raise other_model
        end, unpacked = rows[0].rows + dropped, provenance.shared_with(ids)
        if end > len(ids):
            raise InputError(
                f"the cache holds {end:,} tokens, but `ids` has only {len(ids):,}. "
                "Generating extends a cache, so give all of its ids, or give no cache"
            )
        if dropped and min(end, unpacked) < len(provenance.ids):
            raise InputError(
                "a selection has dropped some of the cache's rows, so it cannot be cut back or "
                f"given other ids within the {len(provenance.ids):,} tokens that were unpacked"
            )
        carried = tuple(
            self._checked_state(layer, kind, end)
            for layer, kind in zip(layers, kinds, strict=True)
            if kind.kind != "full"
        )
        held = Cache(tuple(rows), end, carried=carried)
        first = max(start, unpacked) if start < end else unpacked
        if first < end:
            self._check_tokens(held, ids[first:end])
        return held, provenance

    def write(self, rows: Cache, ids: Sequence[int], blobs: tuple[bytes, ...]) -> Any:
        """The library's own cache of the rows that these blobs gave."""
        dropped = len(ids) - rows.layers[0].rows
        cache = self._new_cache(rows, dropped)
        provenance = Provenance(self.model.checkpoint.fingerprint, blobs, tuple(ids), dropped)
        self._full_layers(self._layers_of(cache))[0].baton_provenance = provenance
        return cache

    def require_cache(self) -> None:
        """Refuse a model unless its library goes on from Baton's rows as from its own."""
        refuse_caches(self.model.checkpoint.name, self._obstacle)

    @cached_property
    def _obstacle(self) -> str | None:
        model = self.model
        return model.cache_obstacle or model.probe.obstacle_to(partial(self._new_cache, dropped=0))

    def _full_layers(self, layers: list[Any]) -> list[Any]:
        kinds = self.model.checkpoint.architecture.layers
        return [layer for layer, kind in zip(layers, kinds, strict=True) if kind.kind == "full"]

    def _checked_state(self, layer: Any, kind: LayerKind, end: int) -> Window | Recurrence:
        checkpoint = self.model.checkpoint
        state, tokens = self._state_of(layer, kind)
        if tokens not in (None, end):
            raise InputError(
                f"the cache's {kind.kind} layers have read {tokens:,} tokens and its others "
                f"{end:,}. Such a cache cannot be cut back: give it whole, or give no cache"
            )
        expected = checkpoint.architecture.recurrence
        if isinstance(state, Window):
            state, (_, heads, head_dim) = state.last(kind.window - 1), checkpoint.shape
            expected = ((heads, min(end, kind.window - 1), head_dim),) * 2
        if tuple(each.shape for each in state) != expected:
            raise InputError(f"the cache is of another model than {checkpoint.name}")
        return state

    def _check_tokens(self, cache: Cache, ids: Sequence[int]) -> None:
        """Hold a cache's last tokens against these, as far back as its first layer keeps them.

        What that layer keeps of a token depends on nothing else, so is quick to work out.
        """
        is_full = self.model.checkpoint.architecture.layers[0].kind == "full"
        layer = cache.layers[0] if is_full else cache.carried[0]
        kept = layer.inputs.T[None] if isinstance(layer, Recurrence) else layer.values
        held = kept[:, -len(ids) :].transpose(0, 1).flatten(1)
        first = cache.next_position - len(held)
        distinct, places = torch.tensor(ids[-len(held) :]).unique(return_inverse=True)
        expected = self.first_values(distinct.tolist()).to(held)
        errors = (held - expected[places]).norm(dim=1)
        alike = errors <= _MOST_ERROR * expected.norm(dim=1)[places]
        if len(wrong := alike.logical_not().nonzero()):
            raise InputError(
                f"the cache is not this model's for these ids: they differ at token "
                f"{first + int(wrong[0]):,}. Give the ids that were read into it, with no "
                "padding, or give no cache"
            )

    @abstractmethod
    def for_fitting(self) -> Model:
        """The model on torch, where gradients can flow into a cache."""

    @abstractmethod
    def _stamp_of(self, loaded: Any) -> Hashable:
        """A value that changes when the weights are trained, cast or moved."""

    @abstractmethod
    def _layers_of(self, cache: Any) -> list[Any]:
        """The library's object for each layer of its cache."""

    @abstractmethod
    def _rows_of(self, layer: Any, index: int, dropped: int) -> Layer | None:
        """What one with full attention holds, without a copy where that can be."""

    @abstractmethod
    def _state_of(self, layer: Any, kind: LayerKind) -> tuple[Window | Recurrence, int | None]:
        """What a windowed or recurrent one holds, and after how many tokens if it counts them."""

    @abstractmethod
    def _new_cache(self, rows: Cache, dropped: int) -> Any:
        """After a selection, the full layers' positions are `dropped` past their rows."""

    @abstractmethod
    def first_values(self, ids: Sequence[int]) -> Tensor:
        """[tokens, width]: the first layer's values or, if it is recurrent, its inputs."""


def require_class(layer: Any, classes: Sequence[type], expected: str) -> None:
    """Refuse a layer of a library's cache that is not exactly of one of these classes."""
    if type(layer) not in classes:
        raise InputError(f"the cache has a {type(layer).__name__}: expected {expected}")


def require_one_sequence(batch: int) -> None:
    """Refuse the cache of a batch."""
    if batch != 1:
        raise InputError(f"the cache holds a batch of {batch} sequences: expected one")
