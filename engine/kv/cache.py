"""The one cache value, for every method and both back ends."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from engine.kv.affine import Packed


@dataclass(frozen=True, eq=False)
class Layer:
    keys: Tensor
    """[kv_heads, rows, head_dim], after RoPE."""
    values: Tensor
    """[kv_heads, rows, head_dim]"""
    bias: Tensor | None = None
    """[kv_heads, rows], added to the attention logits."""
    positions: Tensor | None = None
    """[kv_heads, rows]: the position that each key is rotated to. Only the sender knows it."""
    origins: Tensor | None = None
    """[kv_heads, rows]: which token of the text each row came from. Only the sender knows it."""

    @property
    def rows(self) -> int:
        return self.keys.shape[1]

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.values.nbytes

    def tracing(self, other: "Layer") -> "Layer":
        """These rows, as standing for the same tokens as the first head of `other`."""

        def spread(table: Tensor | None) -> Tensor | None:
            return None if table is None else table[0].expand(len(self.keys), -1)

        return replace(self, positions=spread(other.positions), origins=spread(other.origins))

    def take(self, rows: Tensor) -> "Layer":
        """The given rows, [kv_heads, kept], of each head."""
        rows = rows.to(self.keys.device)
        heads = rows.new_tensor(range(len(rows)))[:, None]

        def pick(table: Tensor | None) -> Tensor | None:
            return None if table is None else table[heads, rows]

        return Layer(
            self.keys[heads, rows],
            self.values[heads, rows],
            pick(self.bias),
            pick(self.positions),
            pick(self.origins),
        )


@dataclass(frozen=True, eq=False)
class Cache:
    """Rows that a model can attend to. Layers may differ in length."""

    layers: tuple[Layer, ...]
    next_position: int
    """Where the next token goes. After eviction this is not the number of rows."""
    fingerprint: str = ""
    """Of the model that can read it."""
    after_opening: bool = True
    """Whether the receiver puts its prompt's opening rows in front of these."""

    def with_layers(self, layers: Iterable[Layer]) -> Self:
        return replace(self, layers=tuple(layers))

    @property
    def nbytes(self) -> int:
        return sum(layer.nbytes for layer in self.layers)


@dataclass(frozen=True, eq=False)
class PackedLayer:
    keys: Packed
    values: Packed

    @property
    def rows(self) -> int:
        return self.keys.words.shape[1]


@dataclass(frozen=True, eq=False)
class PackedCache:
    """A cache left in its quantized form, for a back end that attends on that."""

    layers: tuple[PackedLayer, ...]
    next_position: int

    @property
    def nbytes(self) -> int:
        return sum(layer.keys.nbytes + layer.values.nbytes for layer in self.layers)


@dataclass(frozen=True, eq=False)
class NativeCache:
    """A library's own state for all the tokens so far, where it is not plain keys and values."""

    state: object
    next_position: int
    nbytes: int = 0


Part = Cache | PackedCache | NativeCache
Context = tuple[Part, ...]
"""What a sequence follows: parts laid end to end, which many sequences share without a copy."""


def next_position(context: Context) -> int:
    return context[-1].next_position if context else 0
