"""An orthonormal transform of a wide vector, as a sequence of rotations of some of its channels.

Rows lie as [channels, tokens] here, so that picking channels copies whole runs of memory.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from baton.lazy import Tensor, torch

_LARGEST_INT8 = 127
# oneDNN compiles a kernel for each new shape, so products are kept to few of them.
_SHAPE_MULTIPLE = 64


@dataclass(frozen=True, eq=False)
class Rotation:
    """Replaces some channels by their principal components, the one of most variance first."""

    channels: Tensor
    matrix: Tensor
    """[components, channels]"""

    @classmethod
    def restored(cls, channels: Tensor, codes: Tensor, device: str, dtype: torch.dtype) -> Self:
        """From `to_int8`'s codes. One Newton-Schulz step undoes most of what rounding skewed."""
        matrix = codes.to(device, torch.float32)
        matrix = matrix.div_(matrix.norm(dim=1, keepdim=True)).to(dtype)
        identity = torch.eye(len(matrix), dtype=dtype, device=device)
        skew = torch.addmm(identity, matrix, matrix.T, beta=-1)
        return cls(channels.to(device, torch.long), torch.addmm(matrix, skew, matrix, alpha=-0.5))


def to_int8(matrix: Tensor) -> Tensor:
    """Rows of length 1 need no scale beside their codes."""
    scales = _LARGEST_INT8 / matrix.abs().amax(1, keepdim=True)
    return (matrix * scales).round().to(torch.int8)


@dataclass(frozen=True, eq=False)
class Cascade:
    """Rotations in the order that they are applied, and the channels by falling variance after."""

    rotations: Sequence[Rotation]
    order: Tensor

    @classmethod
    def load(cls, tensors: Mapping[str, Tensor], device: str, dtype: torch.dtype) -> Self:
        """From an artefact's `order`, and its `channels.N` and `rotation.N`."""
        count = sum(name.startswith("rotation.") for name in tensors)
        rotations = [
            Rotation.restored(tensors[f"channels.{at}"], tensors[f"rotation.{at}"], device, dtype)
            for at in range(count)
        ]
        return cls(rotations, tensors["order"].to(device, torch.long))

    def leading(self, count: int) -> Self:
        """The same transform, less the work that its first `count` components do not need."""
        needed = torch.zeros_like(self.order, dtype=torch.bool)
        needed[self.order[:count]] = True
        kept: list[Rotation] = []
        for rotation in reversed(self.rotations):
            if len(outputs := needed[rotation.channels].nonzero()):
                rows = _rounded_up(int(outputs[-1]) + 1)
                kept.insert(0, Rotation(rotation.channels, rotation.matrix[:rows]))
                needed[rotation.channels] = True
        return type(self)(kept, self.order[:count])

    def apply(self, rows: Tensor) -> Tensor:
        """From [channels, tokens] to [components, tokens]."""
        work = _padded(rows, len(rows))
        for each in self.rotations:
            components = each.matrix @ work.index_select(0, each.channels)
            work.index_copy_(0, each.channels[: len(components)], components)
        return work.index_select(0, self.order)[:, : rows.shape[1]]

    def undo(self, components: Tensor, channels: int) -> Tensor:
        """The inverse of `apply`, with every later component taken as zero."""
        tokens = components.shape[1]
        work = components.new_zeros(channels, _rounded_up(tokens))
        work.index_copy_(0, self.order, _padded(components, len(self.order)))
        for each in reversed(self.rotations):
            used = work.index_select(0, each.channels[: len(each.matrix)])
            work.index_copy_(0, each.channels, each.matrix.T @ used)
        return work[:, :tokens]


def _rounded_up(count: int) -> int:
    return count if count == 1 else count + -count % _SHAPE_MULTIPLE


def _padded(rows: Tensor, length: int) -> Tensor:
    padded = rows.new_zeros(length, _rounded_up(rows.shape[1]))
    padded[: len(rows), : rows.shape[1]] = rows
    return padded
