"""The rows that a group attends to in one layer, laid out so that a new token copies no others."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from baton.kv.cache import Layer
from baton.models.backends.torch_kernels import has_partial_kernels

# A shorter part is cheaper to copy once than to attend to by itself in every pass.
LONG_ROWS = 1024
_SPARE_ROWS = 64


class LayerRows(NamedTuple):
    """A past's long parts, read where they lie, and a buffer of its other rows and the group's own.

    Appending writes only beyond `length`, so an earlier value of this stays as it was.
    """

    long_parts: tuple[tuple[Tensor, Tensor], ...]
    """The keys and values of each, [1, kv_heads, rows, head_dim]."""
    key_buffer: Tensor
    value_buffer: Tensor
    """[1, kv_heads, capacity, head_dim]"""
    bias: Tensor | None
    """[kv_heads, copied]"""
    copied: int
    """How many of the buffer's first rows are the past's."""
    length: int

    @classmethod
    def after(cls, past: Sequence[Layer], like: Tensor, room: int) -> Self:
        """The rows of a past, with room for so many more of the kind of `like`."""
        _, heads, _, head_dim = like.shape
        can_merge = has_partial_kernels(like.device, like.dtype, head_dim)
        long_parts, short = [], []
        for layer in past:
            # The kernels take a row's channels to lie side by side, and not all of them check it.
            is_plain = layer.bias is None and layer.keys.stride(2) == layer.values.stride(2) == 1
            if can_merge and is_plain and layer.rows >= LONG_ROWS:
                long_parts.append((layer.keys[None], layer.values[None]))
            else:
                short.append(layer)
        copied, bias = sum(layer.rows for layer in short), None
        if any(layer.bias is not None for layer in short):
            biases = [
                like.new_zeros(heads, layer.rows) if layer.bias is None else layer.bias
                for layer in short
            ]
            bias = torch.cat(biases, 1).to(like)
        capacity = copied + room + _SPARE_ROWS
        keys = _buffer([layer.keys[None] for layer in short], like, capacity)
        values = _buffer([layer.values[None] for layer in short], like, capacity)
        return cls(tuple(long_parts), keys, values, bias, copied, copied)

    @property
    def keys(self) -> Tensor:
        """Those in the buffer."""
        return self.key_buffer.narrow(2, 0, self.length)

    @property
    def values(self) -> Tensor:
        """Those in the buffer."""
        return self.value_buffer.narrow(2, 0, self.length)

    def appended(self, keys: Tensor, values: Tensor, expected: int) -> Self:
        """With more own rows. A buffer that must grow makes room for `expected` of them in all."""
        key_buffer, value_buffer = self.key_buffer, self.value_buffer
        new, capacity = keys.shape[2], key_buffer.shape[2]
        # Autograd must find the rows of earlier passes as it left them.
        if self.length + new > capacity or key_buffer.requires_grad or value_buffer.requires_grad:
            capacity = self.copied + expected + max(_SPARE_ROWS, (self.length - self.copied) // 4)
            key_buffer = _buffer([self.keys], keys, capacity)
            value_buffer = _buffer([self.values], values, capacity)
        key_buffer.narrow(2, self.length, new).copy_(keys)
        value_buffer.narrow(2, self.length, new).copy_(values)
        length = self.length + new
        return type(self)(self.long_parts, key_buffer, value_buffer, self.bias, self.copied, length)

    def joined(self) -> tuple[Tensor, Tensor]:
        """All the keys and values: the long parts', at the cost of a copy, then the buffer's."""
        if not self.long_parts:
            return self.keys, self.values
        keys, values = zip(*self.long_parts, (self.keys, self.values), strict=True)
        return torch.cat(keys, 2), torch.cat(values, 2)

    def own(self) -> Layer:
        """The group's own rows. They are copied only if a view would keep much else alive."""
        keys, values = (rows[0, :, self.copied :] for rows in (self.keys, self.values))
        if self.key_buffer.shape[2] > 1.25 * keys.shape[1]:
            return Layer(keys.clone(), values.clone())
        return Layer(keys, values)


def _buffer(parts: Sequence[Tensor], like: Tensor, capacity: int) -> Tensor:
    buffer, start = like.new_empty(1, like.shape[1], capacity, like.shape[3]), 0
    for part in parts:
        buffer.narrow(2, start, part.shape[2]).copy_(part)
        start += part.shape[2]
    return buffer
