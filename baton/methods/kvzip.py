"""`kvzip`: KVzip (Kim et al., 2025, https://arxiv.org/abs/2505.23416)."""

import weakref

from pydantic import Field

from baton.kv.cache import Cache
from baton.lazy import Tensor, torch
from baton.selection.allocation import Quotas, quotas_by_rank
from baton.selection.replay import CHUNK_TOKENS, replay_scores
from baton.selection.step import Reading, Selection
from baton.steps.context import StepContext
from baton.steps.step import Trait


class KVzip(Selection):
    """Keep the parts of the KV cache that the model needs most to repeat the text (KVzip)."""

    name = "kvzip"
    fidelity = "faithful"
    needs = (Trait.UNREAD,)
    spoils = (Trait.SAME_TOKENS, Trait.EVEN_HEADS)
    evicts_while_reading = False

    chunk: int = Field(default=CHUNK_TOKENS, ge=16)
    """How many tokens the model repeats at a time."""

    def scores(self, cache: Cache, keep: int, context: StepContext) -> list[Tensor]:
        """The most attention that each row gets while the model repeats the text."""

        def replay() -> list[Tensor]:
            began = context.timer.now()
            scores = replay_scores(context.model, context.sender_prompt, cache, self.chunk)
            context.note(self, scoring_s=context.timer.now() - began)
            return list(scores)

        return context.shared(("kvzip", weakref.ref(cache), self.chunk), replay)

    def quotas(self, cache: Cache, scores: list[Tensor], keep: int) -> Quotas:
        """As many for each head as it has among the best of all."""
        return quotas_by_rank(torch.stack(scores), keep)

    def apply(self, read: Reading | Cache, context: StepContext) -> Cache:
        """Select, and note the length of the longest head."""
        kept = super().apply(read, context)
        context.note(self, longest_head=max(layer.rows for layer in kept.layers))
        return kept
