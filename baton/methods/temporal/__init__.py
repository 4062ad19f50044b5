"""`temporal`: a small learned scorer for conversations, after Brandon Miller's post on TemporalKV.

The post has no paper, code or weights.
"""

from collections.abc import Sequence

from pydantic import NonNegativeInt, PositiveInt

from baton.fitting.artefact import Artefact
from baton.fitting.context import FitContext
from baton.fitting.training import restored
from baton.methods.temporal.features import Unit
from baton.methods.temporal.fit import fit_scorer
from baton.methods.temporal.scorer import NetworkScorer, network, shipped
from baton.selection.scorer import Scorer
from baton.selection.step import Selection
from baton.steps.budget import Portion
from baton.steps.context import StepContext
from baton.steps.step import FittedStep, MaybeAware, Trait
from baton.text.source import Text

_USUAL_SINKS, _USUAL_TOKENS = 4, 16384


class Temporal(Selection, MaybeAware, FittedStep):
    """Keep a KV cache's first and newest tokens, and what a tiny network picks from between them.

    After TemporalKV. `unit: token` is the post's form, and `floor: 0` its network alone.
    """

    name = "temporal"
    fidelity = "inspired"
    needs = (Trait.UNREAD,)
    receiver_needs_artefact = False

    unit: Unit = "sentence"
    """What is scored, and kept or evicted as a whole."""
    floor: Portion = Portion.parse("12.5%")
    """The newest tokens, which are always kept: a count, or a share of the budget."""
    sinks: NonNegativeInt | None = None
    """How many of the first tokens are kept as attention sinks: by default 4, or none if `floor` is
    0."""
    fit_tokens: PositiveInt | None = None
    """How many tokens of the calibration's conversations the fit reads: by default 16,384. With
    neither this nor such conversations, the shipped weights are used."""

    @property
    def recipe(self) -> str:
        """One network serves every budget."""
        tokens = f", fit_tokens={self.fit_tokens}" if self.fit_tokens else ""
        return f"temporal(unit={self.unit}{tokens})"

    def needs_fitting(self, calibration: Sequence[Text]) -> bool:
        """Only on conversations, or if asked to. Otherwise the shipped weights are used."""
        return bool(self.fit_tokens) or any(text.turns for text in calibration)

    def fit(self, context: FitContext) -> Artefact:
        """Train the network."""
        return fit_scorer(context, self.unit, self.fit_tokens or _USUAL_TOKENS)

    def scorer(self, keep: int, context: StepContext) -> Scorer:
        """The network, between the sinks and the floor."""
        fitted = context.artefacts.get(self.recipe)
        context.note(self, weights="fitted here" if fitted else "shipped")
        weights = restored(network, fitted.tensors if fitted else shipped(self.unit), "cpu")
        floor, sinks = self.floor.of(keep), self.sinks
        if sinks is None:
            sinks = _USUAL_SINKS if self.floor.amount else 0
        return NetworkScorer(weights, self.unit, keep, min(sinks, keep - max(floor, 1)), floor)
