"""`snapkv`: SnapKV (Li et al., 2024, https://arxiv.org/abs/2404.14469)."""

import weakref
from collections.abc import Callable
from typing import ClassVar

from pydantic import PositiveInt, field_validator

from baton.kv.attention import attention_weights, causal_attention
from baton.kv.cache import Cache
from baton.lazy import Tensor, functional, torch
from baton.selection.blocks import TokenBlock
from baton.selection.scorer import Scorer
from baton.selection.step import Selection
from baton.steps.context import StepContext
from baton.steps.step import MaybeAware, Trait

_GENERIC_REQUEST = (
    "\n\nQuestion: What are the key facts in the text above? Recall every name, number, date and "
    "place that it gives, and say who did what, when, where, how and why."
)
_GENERIC_TOKENS = 32


class SnapKV(Selection, MaybeAware):
    """Keep the tokens of the KV cache that the question attends to, in each head (SnapKV).

    Unless the step is query-aware, a generic request stands in for the question. In a conversation
    the newest tokens do.
    """

    name = "snapkv"
    wp30 = "B5"
    fidelity = "faithful"
    needs = (Trait.OWN_CACHE, Trait.EVEN_HEADS)
    spoils: ClassVar[tuple[Trait, ...]] = (Trait.SAME_TOKENS,)

    window: PositiveInt = 32
    """How many of the newest tokens are always kept."""
    kernel: PositiveInt = 7
    """The width over which neighbouring tokens' scores are max-pooled. It must be odd."""

    @field_validator("kernel")
    @classmethod
    def _centred(cls, kernel: int) -> int:
        if kernel % 2 == 0:
            raise ValueError("expected an odd number, so that the pool has a centre")
        return kernel

    def scorer(self, keep: int, context: StepContext) -> Scorer:
        """Pooled attention from the observation window."""
        window = min(self.window, keep)
        return _PooledAttention(window, self.kernel, lambda cache: self._probe(cache, context))

    def _probe(self, cache: Cache, context: StepContext) -> list[Tensor]:
        """How a request attends to the cache, with the softmax over the cache's rows alone."""
        lead, ids = list[int](), context.checkpoint.encode(_GENERIC_REQUEST)[:_GENERIC_TOKENS]
        if self.aware:
            lead, ids = context.question_ids()

        def attend() -> list[Tensor]:
            began = context.timer.now()
            queries = context.model.observe(cache.with_prefix, [*lead, *ids]).queries
            received = [
                attention_weights(each[:, len(lead) :], [layer.keys], causal=False).mean((1, 2))
                for each, layer in zip(queries, cache.layers, strict=True)
            ]
            context.note(self, scoring_s=context.timer.now() - began, queries=len(ids))
            return received

        return context.shared(("snapkv", weakref.ref(cache), *lead, *ids), attend)


class _PooledAttention(Scorer):
    """Goes by the newest tokens' queries if it has seen any, and otherwise by a probe's."""

    def __init__(self, window: int, kernel: int, probe: Callable[[Cache], list[Tensor]]) -> None:
        self._window, self._kernel, self._probe = window, kernel, probe
        self._queries: list[Tensor] = []

    def observe(self, block: TokenBlock) -> None:
        earlier = self._queries or [each[:, :0] for each in block.queries]
        pairs = zip(earlier, block.queries, strict=True)
        self._queries = [torch.cat(pair, 1)[:, -self._window :] for pair in pairs]

    def scores(self, cache: Cache) -> list[Tensor]:
        received = [
            causal_attention(queries, cache, at).mean((1, 2))
            for at, queries in enumerate(self._queries)
        ]
        return list(map(self._pooled, received or self._probe(cache)))

    def _pooled(self, scores: Tensor) -> Tensor:
        """Each row scores as its best neighbour does, and the window's rows above all."""
        if scores.shape[1] <= self._window:
            return scores
        older, kernel = scores[:, : -self._window], self._kernel
        older = functional.max_pool1d(older, kernel, stride=1, padding=kernel // 2)
        return functional.pad(older, (0, self._window), value=torch.inf)
