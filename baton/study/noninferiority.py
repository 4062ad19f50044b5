"""Whether methods keep a share of the baseline's score. docs/verdict.md explains the test.

`method - share * baseline >= 0` is tested through an interval for `method / baseline`, which is
1 less what the method loses plus what it gains, document by document. Each of the two gets Korn
and Graubard's interval for a clustered proportion, which stays wide when nothing was lost.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from baton.study.statistics import ALPHA, Interval

Array = NDArray[np.float64]
Finding = Literal["shown", "undecided", "ruled out"]

_GROWTH = np.geomspace(1.05, 10_000, 200)
_DOCUMENTS_FOR_CORRELATION = 30


@dataclass(frozen=True)
class _Proportion:
    """The part of the baseline's points that was lost, or of its missed points that was gained."""

    value: float
    size: float
    """The effective sample size: how many independent questions would be as precise."""
    documents: int
    """How many documents had any such points."""
    residuals: Array

    def margins(self, size: Array, alpha: float) -> tuple[Array, Array]:
        """How far below and above the value its one-sided Clopper-Pearson bounds lie."""
        from scipy.special import betaincinv

        hits, misses = self.value * size, (1 - self.value) * size
        low = betaincinv(hits, misses + 1, alpha) if self.value > 0 else 0 * size
        high = betaincinv(hits + 1, misses, 1 - alpha) if self.value < 1 else 1 + 0 * size
        return self.value - low, high - self.value


class ShareKept:
    """One method's score as a share of the baseline's, from each document's total scores.

    `alpha` is the error allowed to this method, and `largest_size` caps the effective sample size
    of its losses. The baseline must have scored.
    """

    def __init__(
        self, method: Array, baseline: Array, questions: Array, alpha: float, largest_size: float
    ) -> None:
        missed = np.maximum(questions - baseline, 0)
        self._alpha, self._largest_size = alpha, largest_size
        self._headroom = float(missed.sum() / baseline.sum())
        self._lost = _proportion(np.maximum(baseline - method, 0), baseline, baseline, alpha)
        self._gained = _proportion(np.maximum(method - baseline, 0), missed, baseline, alpha)
        self._mean = float(method.sum() / baseline.sum())
        low, high = self._bounds(np.ones(1))
        self.interval = Interval(mean=self._mean, low=low[0], high=high[0])

    def finding(self, share: float) -> Finding:
        """Whether the interval lies above the share, below it or across it."""
        assert self.interval.low is not None and self.interval.high is not None
        if self.interval.low >= share:
            return "shown"
        return "ruled out" if self.interval.high < share else "undecided"

    def growth_to_settle(self, share: float) -> float | None:
        """How many times larger a sample like this one must be to decide, if any can."""
        low, high = self._bounds(_GROWTH)
        enough = _GROWTH[(low >= share) | (high < share)]
        return float(enough[0]) if len(enough) else None

    def would_be_shown(self, share: float, growth: float) -> bool:
        """Whether a sample like this one, and so many times as large, would show the share."""
        low, _ = self._bounds(np.full(1, growth))
        return bool(low[0] >= share)

    def _bounds(self, growth: Array) -> tuple[Array, Array]:
        effective = growth * min(self._lost.size, self._largest_size), growth * self._gained.size
        documents = growth * self._lost.documents, growth * self._gained.documents
        # Losses and gains pull apart. On few documents, take it that they do so in full.
        few = documents[0] < _DOCUMENTS_FOR_CORRELATION
        correlation = np.where(few, -1, _correlation(self._lost.residuals, self._gained.residuals))
        below, _ = self._margins(*effective, correlation, self._alpha)
        _, above = self._margins(*effective, correlation, ALPHA)
        # However many questions they have, few documents cannot rule out that one fails whole.
        below_by_documents, _ = self._margins(*documents, correlation, ALPHA)
        low = self._mean - np.maximum(below, below_by_documents)
        return np.maximum(low, 0), np.minimum(self._mean + above, 1 + self._headroom)

    def _margins(
        self, lost_size: Array, gained_size: Array, correlation: Array, alpha: float
    ) -> tuple[Array, Array]:
        """The margins of losses and gains, joined by the method of variance estimates recovery."""
        less_lost, more_lost = self._lost.margins(lost_size, alpha)
        less_gained, more_gained = self._gained.margins(gained_size, alpha)

        def joined(loss: Array, gain: Array) -> Array:
            gain = gain * self._headroom
            margin: Array = np.sqrt(loss**2 + gain**2 - 2 * correlation * loss * gain)
            return margin

        return joined(more_lost, less_gained), joined(less_lost, more_gained)


def shares_kept(
    methods: dict[str, Array], baseline: Array, questions: Array, share: float, dropped: int = 0
) -> dict[str, ShareKept]:
    """Each method's interval, allowing for one of them being picked because it looks good.

    The `dropped` methods could have been picked too, so they count among the candidates.

    A method that lost nothing may have been lucky, and its own scores cannot tell how its losses
    would cluster. So each is held to the worst clustering among those that lose little.
    """
    losses = [np.maximum(baseline - scores, 0) for scores in methods.values()]
    small = [lost for lost in losses if 0 < lost.sum() <= (1 - share) * baseline.sum()]
    largest_size = min((_clustered_size(lost, baseline) for lost in small), default=math.inf)
    return {
        label: ShareKept(
            scores, baseline, questions, ALPHA / (len(methods) + dropped), largest_size
        )
        for label, scores in methods.items()
    }


def _clustered_size(lost: Array, baseline: Array) -> float:
    """Kish's effective number of documents, over how much of a document one loss takes."""
    documents = baseline.sum() ** 2 / (baseline @ baseline)
    return float(documents * (lost @ baseline) / (lost @ lost))


def _correlation(lost: Array, gained: Array) -> float:
    """A positive one would narrow the interval, and is not relied on."""
    spread = np.linalg.norm(lost) * np.linalg.norm(gained)
    return min(float(lost @ gained / spread), 0) if spread else 0


def _proportion(parts: Array, wholes: Array, baseline: Array, alpha: float) -> _Proportion:
    from scipy.special import ndtri, stdtrit

    if not (whole := wholes.sum()):
        return _Proportion(0, 1, 1, np.zeros_like(parts))
    value = min(float(parts.sum() / whole), 1)
    # Linearised as a ratio to the baseline, since that is how it enters the share.
    residuals = (parts - parts.sum() / baseline.sum() * baseline) / whole
    documents, with_points = len(parts), int(np.count_nonzero(wholes))
    size = max(whole, with_points)
    if documents == 1:
        size = 1
    elif 0 < value < 1 and (squares := residuals @ residuals):
        variance = squares * documents / (documents - 1)
        for_few_documents = (ndtri(alpha) / stdtrit(documents - 1, alpha)) ** 2
        size = min(size, value * (1 - value) / variance * for_few_documents)
    return _Proportion(value, float(size), with_points, residuals)
