"""How much attention a cache's rows receive."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from engine.cache import Cache, Context
from engine.model import Model


def attention_received(model: Model, context: Context, ids: Sequence[int]) -> list[Tensor]:
    """For each layer, [kv_heads, rows] of the context's last part.

    The softmax is over the whole context, and the mean is over these tokens and each head's group.
    """
    parts = [part for part in context if isinstance(part, Cache)]
    received = []
    for index, queries in enumerate(model.queries(context, ids)):
        keys = torch.cat([part.layers[index].keys for part in parts], 1).float()
        grouped = queries.float().reshape(len(keys), -1, keys.shape[2])
        weights = (grouped @ keys.mT).softmax(-1).mean(1)
        received.append(weights[:, -parts[-1].layers[index].rows :])
    return received


def pooled(scores: Tensor, kernel: int, window: int) -> Tensor:
    """Each row scores as its best neighbour does, and the last `window` rows above all."""
    rows = scores.shape[1]
    if rows <= window:
        return scores
    older = functional.max_pool1d(scores[:, :-window], kernel, stride=1, padding=kernel // 2)
    return functional.pad(older, (0, window), value=torch.inf)
