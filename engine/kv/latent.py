"""LatentMAS's latent steps (Zou et al., 2025): a model reads its own last hidden state."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from engine.backends.session import SharedSession
from engine.kv.cache import Cache, Context, next_position
from engine.model import Model

_RIDGE = 1e-5
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Realignment:
    matrix: Tensor | None
    """From the output embeddings' space to the input's."""
    length: float
    """That of the mean input embedding."""

    def __call__(self, hidden: Tensor) -> Tensor:
        vector = hidden.float() if self.matrix is None else hidden.float() @ self.matrix
        return torch.nn.functional.normalize(vector, dim=-1) * self.length


@cache
def realignment(model: Model, with_matrix: bool) -> Realignment:
    inputs, outputs = model.backend.embedding_tables()
    length = float(inputs.norm(dim=1, dtype=torch.float32).mean())
    if not with_matrix:
        return Realignment(None, length)
    gram = _RIDGE * torch.eye(inputs.shape[1], device=inputs.device)
    cross = torch.zeros_like(gram)
    for written, read in zip(
        outputs.split(_ROWS_AT_ONCE), inputs.split(_ROWS_AT_ONCE), strict=True
    ):
        gram.addmm_(written.float().T, written.float())
        cross.addmm_(written.float().T, read.float())
    return Realignment(torch.linalg.solve(gram, cross), length)


def latent_rows(
    model: Model, context: Context, request: Sequence[int], steps: int, realign: Realignment
) -> Cache:
    """The rows of so many steps after a request. The request's own are left out."""
    model.checkpoint.check_fits("the text", next_position(context) + len(request) + steps)
    asked = SharedSession(model.backend, [context])
    _, trace = asked.trace(request)
    thinking = SharedSession(model.backend, [(*context, asked.export())])
    for _ in range(steps):
        _, trace = thinking.trace([0], embeddings=realign(trace.hidden)[None])
    return thinking.export()
