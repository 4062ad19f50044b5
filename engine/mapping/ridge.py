"""Ridge regression from sums of products, so that memory does not grow with the text."""

import torch
from torch import Tensor


class Regression:
    def __init__(self) -> None:
        self._gram = self._cross = torch.zeros((), dtype=torch.float64)

    def add(self, inputs: Tensor, targets: Tensor) -> None:
        """The products are in the inputs' own floats, and their sums in float64."""
        inputs = torch.nn.functional.pad(inputs, (0, 1), value=1)
        self._gram = (inputs.T @ inputs).cpu().double().add_(self._gram)
        self._cross = (inputs.T @ targets.to(inputs)).cpu().double().add_(self._cross)

    def solve(self, ridge: float) -> tuple[Tensor, Tensor]:
        """Weights and bias. The penalty is `ridge` times the inputs' mean variance."""
        count, sums = self._gram[-1, -1], self._gram[-1, :-1]
        scatter = (self._gram.diagonal()[:-1] - sums**2 / count).mean().clamp_min(1e-9)
        penalty = torch.nn.functional.pad(ridge * scatter.expand(len(sums)), (0, 1))
        solution = torch.linalg.solve(self._gram + penalty.diag(), self._cross).float()
        return solution[:-1], solution[-1]
