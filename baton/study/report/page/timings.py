"""Trials' messages as columns of numbers, which the page feeds to its trace of the timeline."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, dropwhile
from typing import Any

import numpy as np

from baton.study.record.ledger import Trial
from baton.study.tcp import Numbers
from baton.study.timeline import CASES, Case, Hop, work_due

_DECIMALS = 7
"""Of a second. It is far finer than anything is measured, and halves the page's size."""


def first_question(trials: Sequence[Trial]) -> dict[str, Any]:
    """What each trial's first question waited for."""
    return _columns([trial.hops for trial in trials], map(receiver_s, trials), CASES)


def later_question(trials: Sequence[Trial], share_to_repeat: float) -> dict[str, Any]:
    """An estimate for a later question, which is never timed.

    It waits only for what follows the receiver's first message. `share_to_repeat` is how much of
    the receiver's work on the first question is done again.
    """
    hops = [list(dropwhile(lambda hop: hop.down, trial.hops)) for trial in trials]
    return _columns(hops, (receiver_s(each) * share_to_repeat for each in trials), ["prepared"])


def receiver_s(trial: Trial) -> float:
    """From a trial's last message to its first token."""
    return trial.first_token.receiver_s if trial.first_token else 0


def _columns(
    trials: Sequence[Sequence[Hop]], first_token_s: Iterable[float], cases: Iterable[Case]
) -> dict[str, Any]:
    hops = [hop for trial in trials for hop in trial]
    return {
        "ends": list(accumulate(map(len, trials))),
        "down": [int(hop.down) for hop in hops],
        "bytes": [hop.bytes for hop in hops],
        "taking": _seconds(hop.taking_s for hop in hops),
        "first_token": _seconds(first_token_s),
        "work": {case: _work(trials, case) for case in cases},
    }


def _work(trials: Sequence[Sequence[Hop]], case: Case) -> dict[str, list[float]]:
    due = [work_due(hops, case) for hops in trials]
    return {
        "ahead": _seconds(ahead_s for ahead_s, _ in due),
        "making": _seconds(each for _, making in due for each in making),
    }


def _seconds(values: Iterable[Numbers]) -> list[float]:
    return np.fromiter(values, float).round(_DECIMALS).tolist()
