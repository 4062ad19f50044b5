"""Windowed and recurrent layers' state as pieces, one for each layer, whatever the codec.

A window is sent in 16-bit floats, less the rows that the reader has already. A recurrent state is
sent whole, in the 32-bit floats that models keep it in.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from baton.coding.pieces import Cursor, Piece
from baton.kv.cache import Cache, next_position
from baton.kv.carried import Carried, Recurrence, Window
from baton.lazy import torch
from baton.models.architecture import Architecture, LayerKind


def new_state(cache: Cache) -> Carried:
    """What a reader that has the cache's prefix lacks."""
    tokens = cache.next_position - next_position(cache.prefix)
    return tuple(each.last(tokens) if isinstance(each, Window) else each for each in cache.carried)


def encode(carried: Carried, dtype: torch.dtype) -> Iterator[Piece]:
    """Each layer's two tensors."""
    for layer in carried:
        if isinstance(layer, Window):
            yield layer.keys.to(dtype), layer.values.to(dtype)
        else:
            yield layer.state.float(), layer.inputs.to(dtype)


def encoded_bytes(carried: Carried) -> int:
    """What all the pieces take."""
    wide = sum(layer.state.numel() for layer in carried if isinstance(layer, Recurrence))
    return 2 * (wide + sum(tensor.numel() for layer in carried for tensor in layer))


def largest_piece(architecture: Architecture) -> int:
    """No piece takes more bytes than this."""
    _, heads, head_dim = architecture.shape
    window = max((layer.window for layer in architecture.carried), default=0)
    return 4 * (window * heads * head_dim + sum(map(math.prod, architecture.recurrence)))


def decode(
    piece: Cursor, layer: LayerKind, architecture: Architecture, dtype: torch.dtype
) -> Window | Recurrence:
    """One layer's state. A window has as many rows as its piece holds."""
    if layer.kind == "recurrent":
        inputs_shape, state_shape = architecture.recurrence
        state = piece.take(torch.float32, *state_shape)
        return Recurrence(piece.take(dtype, *inputs_shape), state)
    _, heads, head_dim = architecture.shape
    rows = min(piece.remaining // (2 * heads * head_dim * dtype.itemsize), layer.window - 1)
    return Window(*piece.take(dtype, 2, heads, rows, head_dim))
