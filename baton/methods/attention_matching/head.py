"""One key-value head's rows, and how its reference queries attend to them."""

from typing import NamedTuple

from baton.kv.attention import weights_at_once
from baton.kv.softmax import Softmax
from baton.lazy import Tensor, torch

_FEWEST_QUERIES_AT_ONCE = 64


class Attended(NamedTuple):
    """What each query gets from a head."""

    peaks: Tensor
    """[queries, 1]: its largest logit."""
    masses: Tensor
    """[queries, 1]: the sum of its logits' exponentials, relative to the largest."""
    outputs: Tensor
    """[queries, head_dim]"""


class Head(NamedTuple):
    """Rows in float32, for scaled queries [queries, head_dim]."""

    keys: Tensor
    values: Tensor
    softmax: Softmax
    """Only its cap counts. Sinks keep their share as long as the rows keep their mass."""
    bias: Tensor | None = None

    def take(self, rows: Tensor | slice) -> "Head":
        """Some of the rows."""
        bias = None if self.bias is None else self.bias[rows]
        return Head(self.keys[rows], self.values[rows], self.softmax, bias)

    def logits(self, queries: Tensor) -> Tensor:
        """[queries, rows]"""
        logits = self.softmax.capped(queries @ self.keys.T)
        return logits if self.bias is None else logits.add_(self.bias)

    def shares(self, queries: Tensor, peaks: Tensor) -> Tensor:
        """[queries, rows]: each row's attention mass, relative to the queries' largest logits."""
        return self.logits(queries).sub_(peaks).exp_()

    def masses(self, queries: Tensor, peaks: Tensor) -> Tensor:
        """[queries, 1]: the sum of the rows' shares."""
        masses = torch.empty_like(peaks)
        for some in self._parts(queries):
            masses[some, 0] = self.shares(queries[some], peaks[some]).sum(-1)
        return masses

    def attend(self, queries: Tensor, squares: Tensor | None = None) -> Attended:
        """Softmax attention. Each row's sum of squared weights is added to `squares`, if given."""
        # Small results that were made in the loop would pin its large buffers in the heap.
        found = Attended(
            *(queries.new_empty(len(queries), n) for n in (1, 1, self.values.shape[1]))
        )
        for some in self._parts(queries):
            logits = self.logits(queries[some])
            weights = logits.softmax(-1)
            found.peaks[some, 0], found.masses[some, 0] = logits.amax(-1), 1 / weights.amax(-1)
            found.outputs[some] = weights @ self.values
            if squares is not None:
                squares += weights.square_().sum(0)
        return found

    def _parts(self, queries: Tensor) -> list[slice]:
        size = max(weights_at_once(queries) // len(self.keys), _FEWEST_QUERIES_AT_ONCE)
        return [slice(start, start + size) for start in range(0, len(queries), size)]
