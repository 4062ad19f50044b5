"""Runs side by side. Each is paired with the first, on the questions that the two share."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from baton.errors import InputError
from baton.record import Record
from baton.study.link import Link
from baton.study.pairing import Paired, Pairing, RecordedRun
from baton.study.record.results import MethodResult, bytes_per_question
from baton.study.report.sample import Quality
from baton.study.report.verdict import Assessment
from baton.study.statistics import Interval
from baton.study.timeline import Case, Conditions


class Entry(Record):
    """One method in one run, over all its trials."""

    questions: int
    failed: int
    score: Interval | None
    ttft_s: float | None
    bytes_per_question: float
    cost_per_question: float | None
    versus_first: Paired | None
    """None in the first run, and where the two have no answered question in common."""


class MethodRow(Record):
    """A method, with its entry in each run. None is for a run that has not tried it."""

    method: str
    runs: tuple[Entry | None, ...]


class RunSummary(Record):
    """What a run was, and what it recommends."""

    run: str
    sender: str
    receiver: str
    documents: int
    questions: int
    shared_questions: int
    """How many of its questions the first run has too."""
    recommended: str | None
    confident: bool
    headline: str


class Comparison(Record):
    """What `baton compare` prints. docs/commands.md describes each field."""

    metric: Quality
    link: Link
    case: Case
    runs: tuple[RunSummary, ...]
    methods: tuple[MethodRow, ...]


def compare_runs(
    folders: Sequence[Path],
    link: Link | None = None,
    case: Case = "warm",
    metric: Quality = "score",
    min_quality: float = 0.9,
) -> Comparison:
    """The runs in these folders, all on one link: by default, the first run's."""
    if len(folders) < 2:
        raise InputError("name two runs or more to compare")
    runs = list(map(RecordedRun, folders))
    link = link or runs[0].ledger.start.link
    given = Conditions.on(link, case)
    assessments = [Assessment(run.ledger, link, given, metric, min_quality) for run in runs]
    if any(each.metric != metric for each in assessments):  # One has no gold answers.
        metric = "agreement"
        assessments = [Assessment(run.ledger, link, given, metric, min_quality) for run in runs]
    summaries = []
    entries: dict[str, list[Entry | None]] = defaultdict(lambda: [None] * len(runs))
    for at, (run, assessment) in enumerate(zip(runs, assessments, strict=True)):
        pairing = Pairing(run, runs[0])
        summaries.append(_summary(run, assessment, len(pairing.shared)))
        for result in filter(lambda each: each.questions, assessment.results):
            paired = pairing.paired(result.method, metric, given) if at else None
            entries[result.method][at] = _entry(result, metric, paired)
    methods = (MethodRow(method=label, runs=tuple(row)) for label, row in entries.items())
    return Comparison(
        metric=metric, link=link, case=case, runs=tuple(summaries), methods=tuple(methods)
    )


def _summary(run: RecordedRun, assessment: Assessment, shared_questions: int) -> RunSummary:
    start, verdict = run.ledger.start, assessment.verdict()
    return RunSummary(
        run=str(run.folder),
        sender=start.sender_model,
        receiver=start.receiver.model.name,
        documents=len(run.documents),
        questions=sum(len(document.questions) for document in run.documents.values()),
        shared_questions=shared_questions,
        recommended=verdict.recommended,
        confident=verdict.confident,
        headline=verdict.sentences[0],
    )


def _entry(result: MethodResult, metric: str, paired: Paired | None) -> Entry:
    return Entry(
        questions=result.questions,
        failed=result.failed,
        score=result.intervals.get(metric),
        ttft_s=result.ttft_s,
        bytes_per_question=bytes_per_question(result),
        cost_per_question=None if result.cost is None else result.cost / result.questions,
        versus_first=paired,
    )
