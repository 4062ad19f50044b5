"""Predicting a token's leading coefficients from those of similar tokens that came before it.

As with motion vectors in video, the encoder searches and the decoder only follows. A *reference*
is 16 bits: which of the latest decoded tokens, and its weight. No token id is needed.
"""

from __future__ import annotations

import math

from baton.lazy import Tensor, functional, torch

REFERENCES = 4
"""For each token."""

_SLOTS = 4096
_WEIGHT_LEVELS, _WEIGHT_STEP, _LEAST_LEVEL = 16, 1 / 12, -3
_REFERENCE_BITS = 16
_COMPARED_COMPONENTS = 512
_CANDIDATES = 12
_RIDGE = 0.02


class History:
    """The latest tokens as the decoder has them, each less the mean of its run, in a ring."""

    def __init__(self, tokens: int, width: int, device: str = "cpu") -> None:
        self.width = width
        self.rows = torch.zeros(min(tokens, _SLOTS), width, device=device)

    def forget(self, start: int, end: int) -> None:
        """Clear the slots that a block is about to take, which the encoder may have tried out."""
        self.rows.index_fill_(0, self._slots(start, end - start), 0)

    def remember(self, start: int, decoded: Tensor) -> None:
        """Keep a run of tokens."""
        self.rows.index_copy_(0, self._slots(start, len(decoded)), decoded - decoded.mean(0))

    def predict(self, references: Tensor) -> Tensor:
        """[tokens, width], from [tokens, REFERENCES]."""
        slots = references // _WEIGHT_LEVELS % len(self.rows)
        levels = (references - _LEAST_LEVEL) % _WEIGHT_LEVELS + _LEAST_LEVEL
        weights = levels * _WEIGHT_STEP
        return functional.embedding_bag(slots, self.rows, mode="sum", per_sample_weights=weights)

    def _slots(self, start: int, count: int) -> Tensor:
        return torch.arange(start, start + count, device=self.rows.device) % _SLOTS


def choose_references(history: History, start: int, run: Tensor, scales: Tensor) -> Tensor:
    """For the tokens of a run, the references that save most bits, or zeros where none pay.

    After `scales`, which whiten the components, squared error is about twice the cost in nats.
    """
    if start < _CANDIDATES:
        return run.new_zeros(len(run), REFERENCES, dtype=torch.long)
    compared = min(_COMPARED_COMPONENTS, history.width)
    scales = scales[:compared]
    earlier = history.rows[:start, :compared] * scales
    targets = (run[:, :compared] - run[:, :compared].mean(0)) * scales
    likeness = (targets @ earlier.T).div_(earlier.norm(dim=1).add_(1e-6))
    slots = likeness.topk(_CANDIDATES).indices
    weights, _ = _least_squares(earlier[slots], targets)
    slots = slots.gather(1, weights.abs().topk(REFERENCES).indices)
    weights, saved = _least_squares(earlier[slots], targets)
    levels = (weights / _WEIGHT_STEP).round().long()
    levels = levels.clamp(_LEAST_LEVEL, _LEAST_LEVEL + _WEIGHT_LEVELS - 1)
    pays = saved / (2 * math.log(2)) > _REFERENCE_BITS * levels.count_nonzero(1) / 2
    references = slots * _WEIGHT_LEVELS + levels % _WEIGHT_LEVELS
    return references.where(pays[:, None] & (levels != 0), 0)


def _least_squares(candidates: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each token's weights for its [candidates, components], and the squared error they save."""
    gram, cross = candidates @ candidates.mT, (candidates @ targets[..., None])[..., 0]
    gram.diagonal(dim1=1, dim2=2).mul_(1 + _RIDGE).add_(1e-3)
    weights, _ = torch.linalg.solve_ex(gram, cross)  # `solve` would wait for a GPU, to check it.
    return weights, (weights * cross).sum(1)
