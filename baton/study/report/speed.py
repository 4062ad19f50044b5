"""Which method is fastest, on one link or across bandwidths, and which times are a tie."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from baton.record import Record
from baton.study.noninferiority import Array
from baton.study.record.results import BASELINE
from baton.study.report.sample import Sample
from baton.study.statistics import wins_needed
from baton.study.timeline import Conditions

FEWEST_DOCUMENTS = 5
"""A sign test on fewer documents is never significant."""

_SMALLEST_RATIO, _SMALLEST_GAP_S = 1.02, 0.001
_SMALLEST_RATIO_ON_FEW = 1.5
_BANDWIDTHS = np.logspace(3, 12, 9 * 5 + 1)
_EDGE_PRECISION = 1.002


class Range(Record):
    """The bandwidths, in bits per second, at which a method wins. None is an open end."""

    method: str
    low: float | None
    high: float | None


class SignTest(NamedTuple):
    """By how much a method must be faster on a document, and on how many documents."""

    ratio: float
    gap_s: float
    wins: int


def sign_test(documents: int) -> SignTest:
    """Tiny gaps do not count, and on too few documents for the test only a wide gap does."""
    ratio = _SMALLEST_RATIO if documents >= FEWEST_DOCUMENTS else _SMALLEST_RATIO_ON_FEW
    return SignTest(ratio, _SMALLEST_GAP_S, wins_needed(documents))


def is_faster(times: Array, others: Array) -> NDArray[np.bool_]:
    """Whether the first times are the shorter, by a sign test over documents (the last axis)."""
    test = sign_test(times.shape[-1])
    wins = (others > times * test.ratio) & (others > times + test.gap_s)
    return np.asarray(wins.sum(-1) >= test.wins)


def tie_order(sample: Sample, methods: Iterable[str]) -> list[str]:
    """A tie goes to `text`, then to the fewest bytes, then by name: never by a list's order."""
    return sorted(methods, key=lambda m: (m != BASELINE, sample.bytes_per_question[m], m))


def fastest(sample: Sample, methods: Iterable[str], given: Conditions) -> NDArray[np.str_]:
    """The fastest method on each of the given links."""
    labels = tie_order(sample, methods)
    times = np.stack([sample.first_token_times(label, given) for label in labels])
    eligible = np.ones(times.shape[:-1], bool)
    if labels[0] == BASELINE:
        eligible = is_faster(times, times[0])
    leader = np.where(eligible, np.median(times, -1), np.inf).argmin(0)
    best = np.take_along_axis(times, leader[None, ..., None], 0)
    # Where nothing beats text, no method is eligible, and argmax gives the first, which is text.
    return np.asarray(np.array(labels)[(eligible & ~is_faster(best, times)).argmax(0)])


def winning_ranges(sample: Sample, methods: list[str], given: Conditions) -> tuple[Range, ...]:
    """Where each method is the fastest, as the given link's bandwidth alone changes."""

    def edges(low: float, below: str, high: float, above: str) -> Iterator[tuple[float, str]]:
        if below == above:
            return
        middle = (low * high) ** 0.5
        if high / low < _EDGE_PRECISION:
            yield middle, above
            return
        between = str(fastest(sample, methods, given.at(middle)))
        yield from edges(low, below, middle, between)
        yield from edges(middle, between, high, above)

    rates = np.union1d(_BANDWIDTHS, given.down)
    winners = fastest(sample, methods, given.at(rates)).tolist()
    starts: list[tuple[float | None, str]] = [(None, winners[0])]
    for left, right in pairwise(zip(rates.tolist(), winners, strict=True)):
        starts += edges(*left, *right)
    ends = [low for low, _ in starts[1:]] + [None]
    return tuple(
        Range(method=method, low=low, high=high)
        for (low, method), high in zip(starts, ends, strict=True)
    )
