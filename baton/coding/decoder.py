"""Decoding a cache piece by piece, whichever codec made it."""

from typing import Any

from pydantic import ValidationError

from baton.coding import carried, ragged
from baton.coding.codec import Codec, CodecContext
from baton.coding.pieces import CacheLayout, Cursor
from baton.coding.raw import RawCodec
from baton.errors import DecodeError, first_fault
from baton.kv.cache import Cache, PackedCache, PackedLayer
from baton.kv.carried import Carried, Recurrence, Window
from baton.steps.step import known_steps


class CacheDecoder:
    """A cache on its way in. Nothing in the layout or the pieces is trusted."""

    def __init__(self, layout: CacheLayout, context: CodecContext, earlier: Carried = ()) -> None:
        """`earlier` is the reader's own state of the carried layers, before these rows."""
        self._codec = _codec_for(layout)
        self._layout, self._context, self._earlier = layout, context, earlier
        self._layers: list[Any] = []
        self._carried: list[Window | Recurrence] = []
        self.pieces = self._codec.count_pieces(layout.rows) + layout.carried
        """How many there are in all."""
        self.decoded = 0
        """How many have been added."""

    def add(self, data: bytearray) -> Cache | PackedCache | None:
        """Decode the next piece. Returns the cache once it is complete."""
        piece, layout = Cursor(data), self._layout
        if self.decoded >= self.pieces - layout.carried:
            self._carried.append(self._decode_carried(piece))
        elif layout.head_rows:
            ragged.decode(self._codec, self.decoded, piece, layout, self._context, self._layers)
        else:
            self._codec.decode(self.decoded, piece, layout, self._context, self._layers)
        self.decoded += 1
        if piece.remaining:
            raise DecodeError("a piece of the cache is too long for the shape in its header")
        if self.decoded < self.pieces:
            return None
        layers, state = tuple(self._layers), tuple(self._carried)
        if isinstance(layers[0], PackedLayer):
            return PackedCache(layers, layout.next_position, state)
        return Cache(layers, layout.next_position, layout.fingerprint, carried=state)

    def _decode_carried(self, piece: Cursor) -> Window | Recurrence:
        layout, context, at = self._layout, self._context, len(self._carried)
        assert context.architecture
        layer = context.architecture.carried[at]
        state = carried.decode(piece, layer, context.architecture, layout.torch_dtype)
        if isinstance(state, Recurrence):
            inputs = state.inputs.to(context.device, context.dtype)
            return Recurrence(inputs, state.state.to(context.device))
        new = Window(*(each.to(context.device, context.dtype) for each in state))
        rows = min(layout.next_position, layer.window - 1)
        if new.rows < rows and self._earlier:
            new = Window(*self._earlier[at]).followed_by(new)
        if new.rows < rows:
            raise DecodeError(f"a sliding window has {new.rows:,} of its {rows:,} rows")
        return new.last(rows)


def _codec_for(layout: CacheLayout) -> Codec:
    codec = RawCodec if layout.codec == RawCodec.name else known_steps().get(layout.codec)
    if codec is None or not issubclass(codec, Codec):
        raise DecodeError(f"the cache is in an unknown codec, {layout.codec!r:.40}")
    try:
        return codec.for_decoding(layout.settings)
    except ValidationError as error:
        raise DecodeError(f"the cache's codec is misset: {first_fault(error)}") from error
    except KeyError as error:
        raise DecodeError(f"the cache's codec is misset: {error} is missing") from error
