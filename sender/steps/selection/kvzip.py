from __future__ import annotations

import time
from typing import TYPE_CHECKING

from pydantic import Field

from sender.step import Budgeted, Form, Trait

if TYPE_CHECKING:
    from torch import Tensor

    from engine.kv.cache import Cache
    from sender.desk import Desk


class KVzip(Budgeted):
    """Keep the rows that repeating the text draws on most, in one ranking across all heads."""

    name = "kvzip"
    takes = gives = Form.CACHE
    fidelity = "faithful"
    needs = (Trait.UNREAD,)
    spoils = (Trait.SAME_TOKENS, Trait.EVEN_HEADS)

    chunk: int = Field(default=2048, ge=16)
    """The tokens that are repeated at a time."""

    def apply(self, cache: Cache, desk: Desk) -> Cache:
        from engine.compaction.replay import best_overall, replay_scores

        def replay() -> Tensor:
            began = time.perf_counter()
            scores = replay_scores(
                desk.model, desk.receiver_prompt, desk.context(cache), self.chunk
            )
            desk.note(self, scoring_s=time.perf_counter() - began)
            return scores

        scores = desk.shared_about(cache, ("replay scores", self.chunk), replay)
        masks = best_overall(scores, desk.allowance(self.budget))
        kept = cache.with_layers(
            each.where(mask) for each, mask in zip(cache.layers, masks, strict=True)
        )
        desk.note(self, mean_rows=kept.mean_rows, longest_head=int(masks.sum(-1).max()))
        return kept
