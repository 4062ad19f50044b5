"""Turning the parts of blobs back into one cache, on the reader's own model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from baton.coding.codec import CodecContext
from baton.coding.decoder import CacheDecoder
from baton.coding.pieces import CacheLayout
from baton.errors import DecodeError, InputError
from baton.handoff.artefacts import Artefacts
from baton.handoff.blob import Blob, Part
from baton.kv.cache import Cache, Layer
from baton.kv.carried import Carried
from baton.kv.rows import moved
from baton.lazy import Tensor, torch
from baton.models.model import Model


def decode_blobs(
    blobs: Sequence[Blob], names: Sequence[str], model: Model, artefacts: Artefacts
) -> Cache:
    """The rows of a blob and its increments, laid end to end as a library's cache holds them."""
    parts = [part for blob in blobs for part in blob.parts]
    digests = {part.artefact for part in parts}
    needed = {digest: artefacts.for_decoding(digest) for digest in digests if digest}
    rows = sum(part.prefilled + part.rows for part in parts)
    filler = _Filler(model, CodecContext.for_decoding(model, needed), rows)
    for blob, name in zip(blobs, names, strict=True):
        try:
            for part in blob.parts:
                filler.add(part)
        except DecodeError as error:
            raise InputError(f"{name} cannot be decoded: {error}") from error
    return filler.cache


class _Filler:
    """Room for all the rows, which parts are decoded into. Joining them would copy each again."""

    def __init__(self, model: Model, context: CodecContext, rows: int) -> None:
        self._model, self._context = model, context
        layers, heads, head_dim = model.checkpoint.shape
        shape = heads, rows, head_dim
        empty = partial(torch.empty, shape, dtype=context.dtype, device=context.device)
        self._layers = [Layer(empty(), empty()) for _ in range(layers)]
        self._rows = self._next_position = 0
        self._carried: Carried = ()

    @property
    def cache(self) -> Cache:
        """A view of the rows so far."""
        layers = tuple(layer.sliced(slice(self._rows)) for layer in self._layers)
        return Cache(layers, self._next_position, carried=self._carried)

    def add(self, part: Part) -> None:
        """Prefill a part's sinks, and decode its other rows."""
        end = self._next_position + len(part.ids)
        if sinks := tuple(part.ids[: part.prefilled]):
            model = self._model
            *_, read = model.extend((self.cache,), sinks) if self._rows else model.prefix(sinks)
            assert isinstance(read, Cache)
            _copy(read.layers, self._take(len(sinks), read.next_position))
            self._carried = read.carried
        if part.rows:
            if not part.rows <= part.next_position <= end:
                raise DecodeError(
                    f"its rows end at position {part.next_position:,}, of {end:,} tokens"
                )
            self._decode(part, self._take(part.rows, part.next_position))
        if gap := end - self._next_position:  # The method renumbered its rows.
            _copy(moved(self.cache, gap, self._context.rope).layers, self.cache.layers)
            self._next_position = end

    def _take(self, rows: int, next_position: int) -> list[Layer]:
        span = slice(self._rows, self._rows + rows)
        self._rows, self._next_position = span.stop, next_position
        return [layer.sliced(span) for layer in self._layers]

    def _decode(self, part: Part, places: list[Layer]) -> None:
        checkpoint = self._model.checkpoint
        layout = CacheLayout(
            fingerprint=checkpoint.fingerprint,
            codec=part.codec,
            settings=dict(part.settings),
            dtype=part.dtype,
            heads=checkpoint.shape.heads,
            head_dim=checkpoint.shape.head_dim,
            rows=(part.rows,) * checkpoint.shape.layers,
            next_position=part.next_position,
            carried=len(checkpoint.architecture.carried),
        )
        in_place = _InPlace(**vars(self._context), places=iter(places))
        decoder = CacheDecoder(layout, in_place, self._carried)
        if len(part.pieces) != decoder.pieces:
            raise DecodeError(
                f"it has {len(part.pieces)} pieces, where its rows make {decoder.pieces}"
            )
        *_, cache = (decoder.add(bytearray(piece)) for piece in part.pieces)
        assert isinstance(cache, Cache)
        _copy(cache.layers, places)
        self._carried = cache.carried


@dataclass(frozen=True, kw_only=True)
class _InPlace(CodecContext):
    """Has a codec put each layer in turn where it is to stay."""

    places: Iterator[Layer]

    def layer(self, keys: Tensor, values: Tensor) -> Layer:
        place = next(self.places)
        _copy([Layer(keys, values)], [place])
        return place

    def empty_layer(self, shape: tuple[int, int, int]) -> Layer:
        return next(self.places)


def _copy(layers: Iterable[Layer], places: Iterable[Layer]) -> None:
    for layer, place in zip(layers, places, strict=True):
        if layer is not place:
            place.keys.copy_(layer.keys)
            place.values.copy_(layer.values)
