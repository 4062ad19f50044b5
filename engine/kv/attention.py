"""How much attention a cache's rows receive."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from engine.kv.cache import Cache, Context
from engine.model import Model


def attention_weights(queries: Tensor, keys: Sequence[Tensor], causal: bool = True) -> Tensor:
    """[kv_heads, group, tokens, rows], for scaled queries and keys laid end to end.

    If `causal`, the last keys are the queries' own.
    """
    joined, tokens = torch.cat(list(keys), 1).float(), queries.shape[1]
    heads, rows, head_dim = joined.shape
    logits = queries.float().reshape(heads, -1, head_dim) @ joined.mT
    logits = logits.unflatten(1, (-1, tokens))
    if causal:
        logits[..., rows - tokens :] += logits.new_full((tokens, tokens), -torch.inf).triu(1)
    return logits.softmax(-1)


def keys_of(context: Context, layer: int) -> list[Tensor]:
    return [part.layers[layer].keys for part in context if isinstance(part, Cache)]


def attention_received(
    model: Model, context: Context, lead: Sequence[int], ids: Sequence[int]
) -> list[Tensor]:
    """For each layer, [kv_heads, rows]: how `ids`, read after `lead`, attend to the last part.

    The softmax is over that part alone, and the mean is over the tokens and each head's group.
    """
    return [
        attention_weights(queries[:, len(lead) :], keys_of(context[-1:], at), False).mean((1, 2))
        for at, queries in enumerate(model.observe(context, [*lead, *ids]).queries)
    ]


def pooled(scores: Tensor, kernel: int, window: int) -> Tensor:
    """Each row scores as its best neighbour does, and the last `window` rows above all."""
    rows = scores.shape[1]
    if rows <= window:
        return scores
    older = functional.max_pool1d(scores[:, :-window], kernel, stride=1, padding=kernel // 2)
    return functional.pad(older, (0, window), value=torch.inf)
