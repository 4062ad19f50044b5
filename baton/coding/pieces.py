"""A coded cache is a layout and a few pieces of bytes, each of which is decoded as it arrives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from baton.errors import DecodeError
from baton.lazy import Tensor, torch
from baton.record import Record

Piece = Sequence[Tensor]
"""Arrays that are stored end to end, and decoded together."""

Half = Literal["float16", "bfloat16"]


class CacheLayout(Record):
    """All that a decoder must know of a cache before its pieces. It holds no tokens and no text."""

    fingerprint: str
    codec: str
    settings: dict[str, int | float | str] = Field(default_factory=dict)
    dtype: Half
    heads: PositiveInt
    head_dim: PositiveInt
    rows: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    """One count for each layer: that of its longest head."""
    head_rows: tuple[tuple[NonNegativeInt, ...], ...] = ()
    """By layer and head, where rows have a bias or heads differ in length."""
    biased: bool = False
    """Whether each piece starts with its rows' biases."""
    next_position: PositiveInt
    carried: NonNegativeInt = 0
    """How many pieces follow the codec's own: one for each windowed or recurrent layer."""

    @property
    def torch_dtype(self) -> torch.dtype:
        """The type of every float in the pieces."""
        return getattr(torch, self.dtype)


def piece_bytes(piece: Piece) -> memoryview:
    """A copy of the arrays, little-endian and end to end."""
    joined = torch.empty(sum(array.nbytes for array in piece), dtype=torch.uint8)
    for array, place in zip(piece, joined.split([array.nbytes for array in piece]), strict=True):
        place.copy_(array.contiguous().flatten().view(torch.uint8))
    return joined.numpy().data


class Cursor:
    """Reads a piece's arrays back, and refuses a piece that is too short."""

    def __init__(self, data: bytearray) -> None:
        self._data = data
        self._at = 0

    def take(self, dtype: torch.dtype, *shape: int) -> Tensor:
        """The next array. It shares the piece's memory where it can."""
        size = math.prod(shape) * dtype.itemsize
        if size > self.remaining:
            raise DecodeError("a piece of the cache is too short for the shape in its header")
        if size == 0:
            return torch.empty(shape, dtype=dtype)
        data = torch.frombuffer(self._data, dtype=torch.uint8, count=size, offset=self._at)
        aligned = data.clone() if self._at % dtype.itemsize else data
        self._at += size
        array = aligned.view(dtype).reshape(shape)
        if array.is_floating_point() and not math.isfinite(array.sum(dtype=torch.float32)):
            raise DecodeError("a piece of the cache holds a number that is not finite")
        return array

    @property
    def remaining(self) -> int:
        """The bytes that have not been taken."""
        return len(self._data) - self._at
