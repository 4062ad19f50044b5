"""Means with bootstrap intervals. Questions of one document are alike, so documents are drawn."""

import numpy as np
from numpy.typing import ArrayLike

from protocol.framing import Record

_RESAMPLES = 2000
_DRAWS_AT_ONCE = 2_000_000
_PERCENTILES = 2.5, 97.5


class Interval(Record):
    """A mean and its 95% interval. One document gives no interval."""

    mean: float
    low: float | None = None
    high: float | None = None


def pooled_mean(totals: ArrayLike, weights: ArrayLike) -> Interval | None:
    """The sum of the documents' totals over the sum of their weights."""
    counted = np.asarray(weights) > 0
    sums, sizes = np.asarray(totals, float)[counted], np.asarray(weights, float)[counted]
    if not len(sums):
        return None
    mean = float(sums.sum() / sizes.sum())
    if len(sums) == 1:
        return Interval(mean=mean)
    generator, batch = np.random.default_rng(0), max(1, _DRAWS_AT_ONCE // len(sums))
    means = []
    for done in range(0, _RESAMPLES, batch):
        drawn = generator.integers(len(sums), size=(min(batch, _RESAMPLES - done), len(sums)))
        means.append(sums[drawn].sum(1) / sizes[drawn].sum(1))
    low, high = np.percentile(np.concatenate(means), _PERCENTILES)
    return Interval(mean=mean, low=low, high=high)
