from __future__ import annotations

import time
from typing import TYPE_CHECKING

from pydantic import PositiveInt, field_validator

from sender.step import MaybeAware, Trait
from sender.steps.selection.base import Selection

if TYPE_CHECKING:
    from torch import Tensor

    from engine.eviction.reading import Watcher
    from engine.kv.cache import Cache
    from sender.desk import Desk

_GENERIC_REQUEST = (
    "\n\nQuestion: What are the key facts in the text above? Recall every name, number, date and "
    "place that it gives, and say who did what, when, where, how and why."
)
_GENERIC_TOKENS = 32


class SnapKV(Selection, MaybeAware):
    """Keep, head by head, the rows that a window of queries attends to (Li et al., 2024).

    The queries are the question's if aware, and otherwise those of a generic request. In a
    conversation they are the newest tokens'.
    """

    name = "snapkv"
    wp30 = "B5"
    fidelity = "faithful"
    needs = (Trait.OWN_CACHE, Trait.EVEN_HEADS)
    spoils = (Trait.SAME_TOKENS,)

    window: PositiveInt = 32
    """The newest rows, which are always kept."""
    kernel: PositiveInt = 7

    @field_validator("kernel")
    @classmethod
    def _centred(cls, kernel: int) -> int:
        if kernel % 2 == 0:
            raise ValueError("expected an odd number, so that the pool has a centre")
        return kernel

    def watcher(self, keep: int, desk: Desk) -> Watcher:
        from engine.eviction.watchers import NewestQueries

        return NewestQueries(min(self.window, keep), self.kernel)

    def scores(self, cache: Cache, keep: int, desk: Desk) -> list[Tensor]:
        from engine.kv.attention import attention_received, pooled

        began = time.perf_counter()
        encode = desk.checkpoint.encode
        lead, ids = [], encode(_GENERIC_REQUEST)[:_GENERIC_TOKENS]
        if self.aware:
            lead, ids = desk.receiver_prompt.lead, desk.receiver_prompt.asking(desk.question)

        def observe() -> list[Tensor]:
            received = attention_received(desk.model, desk.context(cache), lead, ids)
            desk.note(self, scoring_s=time.perf_counter() - began, queries=len(ids))
            return received

        received = desk.shared_about(cache, ("attention received", *lead, *ids), observe)
        return [pooled(layer, self.kernel, min(self.window, keep)) for layer in received]
