"""What windowed and recurrent layers hold. No method changes it: a cache carries it as it is."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from baton.lazy import Tensor, torch


class Window(NamedTuple):
    """A sliding-window layer's rows for the latest tokens, oldest first."""

    keys: Tensor
    """[kv_heads, rows, head_dim], after RoPE."""
    values: Tensor

    @property
    def rows(self) -> int:
        """How many rows each head has."""
        return self.keys.shape[1]

    def last(self, rows: int) -> Self:
        """A view of the newest rows, or of all if there are fewer."""
        first = max(self.rows - rows, 0)
        return type(self)(self.keys[:, first:], self.values[:, first:])

    def followed_by(self, later: "Window") -> Self:
        """These rows and then another's."""
        return type(self)(*(torch.cat(pair, 1) for pair in zip(self, later, strict=True)))


class Recurrence(NamedTuple):
    """A gated delta rule's state, which is valid only after exactly the tokens that it has read."""

    inputs: Tensor
    """[channels, kernel - 1]: the latest inputs of its convolution."""
    state: Tensor
    """float32 [heads, key_dim, value_dim]"""


Carried = tuple[Window | Recurrence, ...]
"""For each layer without full attention, its state after a sequence's last token."""


def carried_bytes(carried: Iterable[Window | Recurrence]) -> int:
    """The memory that it takes."""
    return sum(tensor.nbytes for layer in carried for tensor in layer)
