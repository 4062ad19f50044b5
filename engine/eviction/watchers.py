"""Watchers that go by attention: SnapKV's and H2O's."""

from collections.abc import Callable

import torch
from torch import Tensor

from engine.eviction.reading import Block, Watcher, by_row, by_token, grown
from engine.kv.attention import attention_weights, keys_of, pooled
from engine.kv.cache import Cache


class Stateless(Watcher):
    """For a rule that needs only the cache."""

    def __init__(self, rule: Callable[[Cache], list[Tensor]]) -> None:
        self._rule = rule

    def scores(self, cache: Cache) -> list[Tensor]:
        return self._rule(cache)


class NewestQueries(Watcher):
    """Scores rows by the attention of the newest `window` tokens, which are themselves kept."""

    def __init__(self, window: int, kernel: int) -> None:
        self._window, self._kernel = window, kernel
        self._queries: list[Tensor] = []

    def watch(self, block: Block) -> None:
        earlier = self._queries or [each[:, :0] for each in block.queries]
        pairs = zip(earlier, block.queries, strict=True)
        self._queries = [torch.cat(pair, 1)[:, -self._window :] for pair in pairs]
        self._opening = block.opening

    def scores(self, cache: Cache) -> list[Tensor]:
        scores = []
        for at, (layer, queries) in enumerate(zip(cache.layers, self._queries, strict=True)):
            weights = attention_weights(queries, keys_of((*self._opening, cache), at))
            received = weights[..., -layer.rows :].mean((1, 2))
            scores.append(pooled(received, self._kernel, self._window))
        return scores


class AttentionSums(Watcher):
    """Scores rows by all the attention that they have had, and keeps the `newest`."""

    def __init__(self, newest: int) -> None:
        self._newest = newest
        self._sums: Tensor | None = None

    def watch(self, block: Block) -> None:
        received = [block.attention(at).sum((1, 2)) for at in range(len(block.queries))]
        latest = by_token(block.cache, received, block.span.stop)
        self._sums = grown(self._sums, latest) + latest

    def scores(self, cache: Cache) -> list[Tensor]:
        assert self._sums is not None
        return [protected(sums, 0, self._newest) for sums in by_row(cache, self._sums)]


def protected(scores: Tensor, first: int, newest: int) -> Tensor:
    """The scores, with the first and the newest rows above all others."""
    rows = torch.arange(scores.shape[-1], device=scores.device)
    return scores.masked_fill((rows < first) | (rows >= len(rows) - newest), torch.inf)
