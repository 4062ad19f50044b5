from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import NonNegativeInt, PositiveInt

from sender.budget import Portion
from sender.step import FittedStep, MaybeAware, Trait
from sender.steps.selection.base import Rule

if TYPE_CHECKING:
    from engine.eviction.reading import Watcher
    from engine.fitting.artefact import Artefact
    from engine.fitting.workshop import Workshop
    from sender.desk import Desk

_USUAL_SINKS = 4


class Temporal(Rule, MaybeAware, FittedStep):
    """Keep sinks, a floor of the newest rows, and what a 49-parameter network picks between them.

    After TemporalKV. `unit: token` is the post's form, and `floor: 0` its network alone.
    """

    name = "temporal"
    fidelity = "inspired"
    needs = (Trait.UNREAD,)
    fitted_on = ("sender",)
    receiver_needs_artefact = False

    unit: Literal["sentence", "token"] = "sentence"
    floor: Portion = Portion.parse("12.5%")
    """A count of rows, or a share of the budget."""
    sinks: NonNegativeInt | None = None
    """By default 4, or none without a floor."""
    fit_tokens: PositiveInt = 16384

    @property
    def recipe(self) -> str:
        return f"temporal(unit={self.unit}, fit_tokens={self.fit_tokens})"

    def fit(self, workshop: Workshop) -> Artefact:
        from engine.eviction.temporal.fit import fit_scorer
        from engine.eviction.temporal.scorer import shipped

        if workshop.conversations or "fit_tokens" in self.model_fields_set:
            return fit_scorer(workshop, self.unit, self.fit_tokens)
        return shipped(self.unit)

    def watcher(self, keep: int, desk: Desk) -> Watcher:
        from engine.eviction.temporal.scorer import Scorer, network
        from engine.fitting.training import restored

        tensors = desk.artefacts[self.recipe].tensors
        desk.note(self, weights="fitted here" if "losses" in tensors else "shipped")
        floor = self.floor.of(keep)
        sinks = _USUAL_SINKS * bool(self.floor.amount) if self.sinks is None else self.sinks
        sinks = min(sinks, keep - max(floor, 1))
        return Scorer(restored(network, tensors, "cpu"), self.unit, keep, sinks, floor)
