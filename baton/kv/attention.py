"""Attention weights, worked out from queries and a cache's keys."""

from collections.abc import Sequence

from baton.kv.cache import Cache, Past
from baton.kv.softmax import PLAIN_SOFTMAX, Softmax
from baton.lazy import Tensor, torch


def attention_weights(
    queries: Tensor, keys: Sequence[Tensor], causal: bool = True, softmax: Softmax = PLAIN_SOFTMAX
) -> Tensor:
    """[kv_heads, group, tokens, rows], for scaled queries and keys laid end to end.

    If `causal`, the last keys are the queries' own.
    """
    joined = (torch.cat(list(keys), 1) if len(keys) > 1 else keys[0]).float()
    tokens = queries.shape[1]
    heads, rows, head_dim = joined.shape
    logits = queries.float().reshape(heads, -1, head_dim) @ joined.mT
    logits = softmax.capped(logits.unflatten(1, (-1, tokens)))
    if causal:
        logits[..., rows - tokens :] += logits.new_full((tokens, tokens), -torch.inf).triu(1)
    return softmax.weights(logits)


def keys_of(past: Past, layer: int) -> list[Tensor]:
    """One layer's keys in each part."""
    return [part.layers[layer].keys for part in past if isinstance(part, Cache)]


def causal_attention(queries: Tensor, cache: Cache, layer: int) -> Tensor:
    """[kv_heads, group, tokens, rows]: the weights that a cache's newest tokens put on its rows."""
    softmax = cache.softmax(layer)
    weights = attention_weights(queries, keys_of(cache.with_prefix, layer), softmax=softmax)
    return weights[..., -cache.layers[layer].rows :]


def weights_at_once(like: Tensor) -> int:
    """How many attention weights to hold at a time: what suits a CPU's cache, or busies a GPU."""
    return 2**19 if like.is_cpu else 2**26
