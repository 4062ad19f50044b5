"""A run's results: one row for each answer, and one summary for each method."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from baton.observations import Stop
from baton.record import Record
from baton.study.price import Tokens, total_cost
from baton.study.record import events
from baton.study.record.ledger import BASELINE as BASELINE
from baton.study.record.ledger import SCORES, Ledger, Trial, stack_trials
from baton.study.record.transcript import read_events
from baton.study.statistics import Interval, pooled_mean
from baton.study.timeline import Conditions

FLOOR = "none"
"""The control that shows what the receiver says with nothing sent."""
MEANS = (*SCORES, "agreement", "topic", "kl")
_COUNTS = (
    "questions",
    "failed",
    "judge_failed",
    "cut_off",
    "bytes_down",
    "bytes_up",
    "encryption_bytes",
    "lookups",
    "fetched_bytes",
    "receiver_tokens_in",
    "receiver_tokens_out",
    "sender_tokens_in",
    "sender_tokens_out",
)


class Standing(Record):
    """A method's totals and means over its finished trials."""

    method: str
    wp30: str
    fidelity: str
    questions: int
    failed: int
    judge_failed: int
    """Answers that the judge or the scorer failed on, which `score` leaves out."""
    cut_off: int
    exact: float | None
    f1: float | None
    contains: float | None
    score: float | None
    agreement: float | None
    """With the full text's answers, on the questions that both answered."""
    topic: float | None
    kl: float | None
    bytes_down: int
    bytes_up: int
    encryption_bytes: int
    lookups: int
    fetched_bytes: int
    source_tokens: int
    receiver_tokens_in: int
    receiver_tokens_out: int
    sender_tokens_in: int
    sender_tokens_out: int
    cost: float | None
    """Of those tokens, or None if neither end has a price."""
    ttft_s: float | None
    wall_ttft_s: float | None
    artefact_bytes: int
    fit_s: float
    dropped: bool
    """Whether it was dropped as beaten, so that its figures are of fewer documents."""


class MethodResult(Standing):
    """A method's standing, with the intervals of its scores."""

    intervals: dict[str, Interval]
    versus_text: dict[str, Interval]
    """Paired differences from `text`, on the documents that both finished without a failure."""
    measures: dict[str, Interval]
    """What its steps measured of themselves, as means over documents."""


class Row(TypedDict):
    """One method's answer to one question, as in results.jsonl and the CSV."""

    document: int
    """Counted from 1, as on the screen."""
    method: str
    question: str
    answers: tuple[str, ...] | None
    answer: str | None
    exact: float | None
    f1: float | None
    contains: float | None
    score: float | None
    kl: float | None
    survived: bool | None
    tokens: int
    stop: Stop | None
    error: str | None
    topic: bool
    title: str
    agreement: float | None
    facts: tuple[str, ...]
    judge_error: str | None


def standing(ledger: Ledger, method: int, given: Conditions) -> Standing:
    """The totals and means of the method with this number, so far."""
    info, by_document = ledger.start.methods[method], ledger.finished[method]
    trials = [by_document[document] for document in sorted(by_document)]
    artefacts = [ledger.artefacts[recipe] for recipe in info.recipes if recipe in ledger.artefacts]
    firsts = [trial.first_token for trial in trials if trial.first_token]
    walls = [first.wall_s - first.reading_s for first in firsts]
    return Standing.model_validate(
        {
            **{name: sum(trial.counts[name] for trial in trials) for name in _COUNTS},
            **{name: _mean([trial.sums[name] for trial in trials]) for name in MEANS},
            "method": info.label,
            "wp30": info.wp30,
            "fidelity": info.fidelity,
            "source_tokens": sum(trial.source_tokens * trial.transfers for trial in trials),
            "cost": cost_of(ledger, trials),
            "ttft_s": _median_first_token_time(trials, given),
            "wall_ttft_s": float(np.median(walls)) if walls else None,
            "artefact_bytes": sum(artefact.bytes for artefact in artefacts),
            "fit_s": sum(artefact.fit_s for artefact in artefacts),
            "dropped": method in ledger.dropped,
        }
    )


def summarise(
    ledger: Ledger, given: Conditions | None = None, *, unasked: bool = False
) -> list[MethodResult]:
    """Each method's summary, for the run's own link and a warm sender unless others are given.

    `unasked` includes `text` and `none` where they only ran for the others to be compared with.
    """
    given = given or Conditions.on(ledger.start.link)
    labels = [info.label for info in ledger.start.methods]
    baseline = ledger.finished[labels.index(BASELINE)] if BASELINE in labels else {}
    results = []
    for method, info in enumerate(ledger.start.methods):
        trials = sorted(ledger.finished[method].items())
        pairs = [
            (trial.sums, baseline[document].sums)
            for document, trial in trials
            if trial.succeeded and document in baseline and baseline[document].succeeded
        ]
        own = {name: [trial.sums[name] for _, trial in trials] for name in MEANS}
        paired = {
            name: [(a[name][0] - b[name][0], a[name][1]) for a, b in pairs]
            for name in (*SCORES, "agreement")
        }
        if info.asked_for or unasked:
            totals = standing(ledger, method, given).model_dump()
            results.append(
                MethodResult(
                    **totals,
                    intervals=_intervals(own),
                    versus_text=_intervals(paired),
                    measures=_measures([trial.measures for _, trial in trials]),
                )
            )
    return results


def cost_of(ledger: Ledger, trials: Sequence[Trial]) -> float | None:
    """What these trials' tokens cost, at the run's prices."""
    used = {
        role: Tokens(
            read=sum(trial.counts[f"{role}_tokens_in"] for trial in trials),
            written=sum(trial.counts[f"{role}_tokens_out"] for trial in trials),
        )
        for role in ledger.start.prices
    }
    return total_cost(ledger.start.prices, used)


def bytes_per_question(result: Standing) -> float:
    """The bytes sent both ways, with a blind transfer shared among its document's questions."""
    return (result.bytes_down + result.bytes_up) / max(result.questions - result.failed, 1)


def _median_first_token_time(trials: Iterable[Trial], given: Conditions) -> float | None:
    answered = [trial for trial in trials if trial.first_token]
    due = [trial for trial in answered if not trial.timed or trial.timed[0] is not given]
    for trial, time in zip(due, stack_trials(due).first_token_times(given).tolist(), strict=True):
        trial.timed = given, time
    times = [trial.timed[1] for trial in answered if trial.timed]
    return float(np.median(times)) if times else None


def _mean(sums: list[tuple[float, int]]) -> float | None:
    weight = sum(weight for _, weight in sums)
    return sum(total for total, _ in sums) / weight if weight else None


def _intervals(sums: dict[str, list[tuple[float, int]]]) -> dict[str, Interval]:
    found = {name: pooled_mean(*zip(*pairs, strict=True)) for name, pairs in sums.items() if pairs}
    return {name: interval for name, interval in found.items() if interval}


def _measures(by_trial: list[dict[str, float]]) -> dict[str, Interval]:
    names = sorted({name for measures in by_trial for name in measures})
    return _intervals({n: [(each[n], 1) for each in by_trial if n in each] for n in names})


def result_rows(ledger: Ledger, finished: events.TrialFinished) -> Iterator[Row]:
    """The rows of a trial of the ledger's latest document."""
    assert ledger.document is not None
    return _rows(ledger, ledger.document, finished)


def _rows(
    ledger: Ledger, document: events.DocumentStarted, finished: events.TrialFinished
) -> Iterator[Row]:
    method, outcomes = ledger.start.methods[finished.method], finished.outcomes
    if not method.asked_for:
        return
    agreements = ledger.full_text.agreements(document, [outcome.answer for outcome in outcomes])
    for question, outcome, agreement in zip(document.questions, outcomes, agreements, strict=True):
        scores = outcome.scores
        yield Row(
            document=finished.document + 1,
            method=method.label,
            question=question.ask,
            answers=question.answers,
            answer=outcome.answer,
            exact=scores.exact if scores else None,
            f1=scores.f1 if scores else None,
            contains=scores.contains if scores else None,
            score=scores.score if scores else None,
            kl=outcome.kl,
            survived=outcome.survived,
            tokens=outcome.tokens,
            stop=outcome.stop,
            error=outcome.error,
            topic=question.topic,
            title=document.title,
            agreement=agreement,
            facts=question.facts,
            judge_error=outcome.judge_error,
        )


def recorded_rows(run: Path) -> list[Row]:
    """Every row of a run. Where a trial was done again, only the last try counts."""
    ledger = Ledger()
    trials = {
        (event.document, event.method): (ledger.document, event)
        for event in ledger.follow(read_events(run))
        if isinstance(event, events.TrialFinished) and ledger.document
    }
    # Only now, since the full text's answers may be recorded after those compared with them.
    current = sorted(key for key in trials if key[0] in ledger.finished[key[1]])
    return [row for key in current for row in _rows(ledger, *trials[key])]
