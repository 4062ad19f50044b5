from __future__ import annotations

import time
from typing import TYPE_CHECKING, Literal

from sender.step import Budgeted, Form, Trait

if TYPE_CHECKING:
    from engine.compaction.matching import Study
    from engine.kv.cache import Cache
    from sender.desk import Desk


class AttentionMatching(Budgeted):
    """Keep the keys that a repeat of the text attends to, and refit their biases and values.

    Departures: heads' budgets follow this text's replay, not a table measured once for the model;
    and both regressions have a slight ridge towards the plain rows.
    """

    name = "attention_matching"
    takes = gives = Form.CACHE
    fidelity = "adapted"
    needs = (Trait.UNREAD,)
    spoils = (Trait.SAME_TOKENS, Trait.EVEN_HEADS)

    heads: Literal["replay", "uniform"] = "replay"
    """How the budget is shared among heads."""

    def apply(self, cache: Cache, desk: Desk) -> Cache:
        from engine.compaction.matching import Study

        def study() -> Study:
            began = time.perf_counter()
            made = Study.of(desk.model, desk.receiver_prompt, desk.context(cache))
            desk.note(self, scoring_s=time.perf_counter() - began)
            return made

        studied = desk.shared_about(cache, "reference queries", study)
        kept = studied.compact(cache, desk.allowance(self.budget), even=self.heads == "uniform")
        desk.note(self, mean_rows=kept.mean_rows)
        return kept
