"""The KV cache, as every method and both back ends hold it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from baton.kv.affine import Packed
from baton.kv.carried import Carried, carried_bytes
from baton.kv.softmax import PLAIN_SOFTMAX, Softmax
from baton.lazy import Tensor, torch
from baton.segment import Segment

if TYPE_CHECKING:
    from baton.models.tokenized import TokenizedSource


@dataclass(frozen=True, eq=False)
class Layer:
    """One layer's keys and values. A row is one head's key and value for one token."""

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
        """How many rows its longest head has."""
        return self.keys.shape[1]

    @property
    def nbytes(self) -> int:
        """The memory that its keys and values take."""
        return self.keys.nbytes + self.values.nbytes

    def tracing(self, other: Layer) -> Layer:
        """These rows, with the positions and origins of the first head of `other`."""

        def spread(table: Tensor | None) -> Tensor | None:
            return None if table is None else table[0].expand(len(self.keys), -1)

        return replace(self, positions=spread(other.positions), origins=spread(other.origins))

    @property
    def real(self) -> Tensor:
        """bool [kv_heads, rows]: false for the padding of a head that is shorter than others."""
        if self.bias is None:
            return self.keys.new_ones(self.keys.shape[:2], dtype=torch.bool)
        return self.bias > -torch.inf

    def take(self, rows: Tensor) -> Layer:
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

    def sliced(self, rows: slice) -> Layer:
        """A view of a run of the rows."""
        held = ((name, table) for name, table in vars(self).items() if table is not None)
        return Layer(**{name: table[:, rows] for name, table in held})

    def where(self, kept: Tensor) -> Layer:
        """The rows that a mask [kv_heads, rows] keeps. Heads with fewer are padded."""
        first = (~kept).argsort(stable=True)[:, : max(int(kept.sum(1).max()), 1)]
        bias = self.keys.new_zeros(kept.shape) if self.bias is None else self.bias
        return replace(self, bias=bias.masked_fill(~kept, -torch.inf)).take(first)

    def followed_by(self, later: Layer) -> Layer:
        """This layer with another's rows appended."""
        held = ((name, table) for name, table in vars(self).items() if table is not None)
        return Layer(**{name: torch.cat([table, getattr(later, name)], 1) for name, table in held})


@dataclass(frozen=True, eq=False)
class Cache:
    """A KV cache: rows that a model can attend to. Layers may differ in length."""

    layers: tuple[Layer, ...]
    """The full-attention layers, which are all that a method sees."""
    next_position: int
    """Where the next token goes. After eviction this is not the number of rows."""
    fingerprint: str = ""
    """Of the model that can read it."""
    prefix: Past = ()
    """The rows that these follow, which the receiver computes for itself."""
    tokenized: TokenizedSource | None = None
    """What was read to make it. Only the sender knows it."""
    before: tuple[Segment, ...] = ()
    after: tuple[Segment, ...] = ()
    """The segments that are to stand on either side of it in a payload."""
    carried: Carried = ()
    """The other layers' state after the last token. It stands for the prefix too."""
    softmaxes: tuple[Softmax, ...] = ()
    """Each layer's, unless they are plain. Only the sender knows them."""

    @property
    def with_prefix(self) -> Past:
        """All that a token after it attends to."""
        return (*self.prefix, self)

    def softmax(self, layer: int) -> Softmax:
        """How a layer turns attention logits into weights."""
        return self.softmaxes[layer] if self.softmaxes else PLAIN_SOFTMAX

    def with_layers(self, layers: Iterable[Layer]) -> Self:
        """The same cache with other rows."""
        return replace(self, layers=tuple(layers))

    def numbered(self, first: int) -> Self:
        """Rows just prefilled, with their positions, and with origins counted from `first`."""
        heads, rows, _ = (keys := self.layers[0].keys).shape
        count = torch.arange(rows, device=keys.device).expand(heads, rows)
        tables = {"origins": count + first, "positions": count + self.next_position - rows}
        return self.with_layers(replace(layer, **tables) for layer in self.layers)

    def followed_by(self, later: Cache) -> Self:
        """This cache with another's rows appended, ending where that one ends."""
        layers = map(Layer.followed_by, self.layers, later.layers)
        joined = self.with_layers(layers)
        return replace(joined, next_position=later.next_position, carried=later.carried)

    @property
    def mean_rows(self) -> float:
        """The mean number of rows in a head, padding left out. Budgets cap this."""
        return sum(int(each.real.sum()) / len(each.keys) for each in self.layers) / len(self.layers)

    @property
    def nbytes(self) -> int:
        """The memory that all its layers take."""
        return sum(layer.nbytes for layer in self.layers) + carried_bytes(self.carried)


@dataclass(frozen=True, eq=False)
class PackedLayer:
    """One layer's keys and values, still quantized."""

    keys: Packed
    values: Packed

    @property
    def rows(self) -> int:
        """How many rows each head has."""
        return self.keys.words.shape[1]


@dataclass(frozen=True, eq=False)
class PackedCache:
    """A cache left in its quantized form, for a back end that attends on that."""

    layers: tuple[PackedLayer, ...]
    next_position: int
    carried: Carried = ()

    @property
    def nbytes(self) -> int:
        """The memory that all its layers take."""
        packed = sum(layer.keys.nbytes + layer.values.nbytes for layer in self.layers)
        return packed + carried_bytes(self.carried)


@dataclass(frozen=True, eq=False)
class NativeCache:
    """A library's own state for all the tokens so far, where it is not plain keys and values."""

    state: object
    next_position: int
    nbytes: int = 0


Part = Cache | PackedCache | NativeCache
Past = tuple[Part, ...]
"""What a sequence follows: parts laid end to end, which many sequences share without a copy."""


def next_position(past: Past) -> int:
    """The position of the next token after these parts."""
    return past[-1].next_position if past else 0


def carried_by(past: Past) -> Carried:
    """The windowed and recurrent layers' state after these parts."""
    return past[-1].carried if past and not isinstance(past[-1], NativeCache) else ()
