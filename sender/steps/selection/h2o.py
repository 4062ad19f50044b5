from __future__ import annotations

from typing import TYPE_CHECKING

from sender.budget import Portion
from sender.step import MaybeAware, Trait
from sender.steps.selection.base import Rule

if TYPE_CHECKING:
    from engine.eviction.reading import Watcher
    from sender.desk import Desk


class HeavyHitters(Rule, MaybeAware):
    """Keep, head by head, the newest rows and those with the most attention so far (H2O).

    Departures: a head's group of queries is summed, and eviction follows a block and not a token.
    """

    name = "h2o"
    fidelity = "adapted"
    needs = (Trait.UNREAD,)
    spoils = (Trait.SAME_TOKENS,)

    recent: Portion = Portion.parse("50%")
    """The newest rows, which are always kept: a count, or a share of the budget."""

    def watcher(self, keep: int, desk: Desk) -> Watcher:
        from engine.eviction.watchers import AttentionSums

        return AttentionSums(self.recent.of(keep))
