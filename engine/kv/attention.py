"""How much attention a cache's rows receive."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from engine.kv.cache import Cache, Context
from engine.model import Model


def attention_received(
    model: Model, context: Context, lead: Sequence[int], ids: Sequence[int]
) -> list[Tensor]:
    """For each layer, [kv_heads, rows]: how `ids`, read after `lead`, attend to the last part.

    The softmax is over that part alone, and the mean is over the tokens and each head's group.
    """
    cache = context[-1]
    assert isinstance(cache, Cache)
    received = []
    for layer, queries in zip(cache.layers, model.queries(context, [*lead, *ids]), strict=True):
        heads, _, head_dim = layer.keys.shape
        grouped = queries[:, len(lead) :].float().reshape(heads, -1, head_dim)
        received.append((grouped @ layer.keys.float().mT).softmax(-1).mean(1))
    return received


def pooled(scores: Tensor, kernel: int, window: int) -> Tensor:
    """Each row scores as its best neighbour does, and the last `window` rows above all."""
    rows = scores.shape[1]
    if rows <= window:
        return scores
    older = functional.max_pool1d(scores[:, :-window], kernel, stride=1, padding=kernel // 2)
    return functional.pad(older, (0, window), value=torch.inf)
