"""One method in two runs, on the questions that both asked about the same documents."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from baton.record import Record
from baton.study.record import events
from baton.study.record.ledger import SCORES, Ledger, stack_trials
from baton.study.record.results import Row, recorded_rows
from baton.study.record.transcript import read_events
from baton.study.statistics import Interval, median_interval, pooled_mean
from baton.study.timeline import Conditions

Place = tuple[int, int]
"""A document's number, and a question's within it."""


class Paired(Record):
    """How a method differs from itself in the first run, on the questions that both answered."""

    documents: int
    questions: int
    score_difference: Interval | None
    """This run's score less the first's. None if no shared question has a score."""
    ttft_ratio: Interval | None
    """This run's time to the first token over the first's: the median over documents."""


class RecordedRun:
    """A run's ledger, with its documents and its answers."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.ledger = folder, Ledger()
        self.documents = {
            event.document: event
            for event in self.ledger.follow(read_events(folder))
            if isinstance(event, events.DocumentStarted)
        }
        self.answered: dict[str, dict[Place, Row]] = defaultdict(dict)
        """Each method's rows, without those of the questions that failed."""
        trials = groupby(recorded_rows(folder), itemgetter("method", "document"))
        for (method, document), rows in trials:
            for question, row in enumerate(rows):
                if row["error"] is None:
                    self.answered[method][document - 1, question] = row

    def first_token_times(self, method: str, given: Conditions) -> dict[int, float]:
        """A method's time on each document on which it started an answer."""
        labels = [info.label for info in self.ledger.start.methods]
        trials = self.ledger.finished[labels.index(method)]
        timed = {document: trial for document, trial in trials.items() if trial.first_token}
        times = stack_trials(timed.values()).first_token_times(given).tolist()
        return dict(zip(timed, times, strict=True))


class Pairing:
    """A run set against the first of those that are compared."""

    def __init__(self, run: RecordedRun, first: RecordedRun) -> None:
        self._runs = run, first
        by_digest = len({each.ledger.start.environment.get("baton") for each in self._runs}) == 1
        ours, theirs = (_places(each, by_digest) for each in self._runs)
        self.shared = [(place, theirs[key]) for key, place in ours.items() if key in theirs]
        """Each question that both runs have, by its place in this one and in the first."""

    def paired(self, method: str, metric: str, given: Conditions) -> Paired | None:
        """None if the method answered no shared question in both runs."""
        ours, theirs = (each.answered[method] for each in self._runs)
        both = [(place, other) for place, other in self.shared if place in ours and other in theirs]
        if not both:
            return None
        differences: dict[tuple[int, int], list[float]] = {}
        for place, other in both:
            of_document = differences.setdefault((place[0], other[0]), [])
            score, first_score = ours[place].get(metric), theirs[other].get(metric)
            is_apart = ours[place]["topic"] and metric in SCORES
            if isinstance(score, float) and isinstance(first_score, float) and not is_apart:
                of_document.append(score - first_score)
        times, first_times = (each.first_token_times(method, given) for each in self._runs)
        ratios = [
            times[document] / first_times[other]
            for document, other in differences
            if document in times and first_times.get(other)
        ]
        by_document = differences.values()
        return Paired(
            documents=len(differences),
            questions=len(both),
            score_difference=pooled_mean(list(map(sum, by_document)), list(map(len, by_document))),
            ttft_ratio=median_interval(ratios) if ratios else None,
        )


def _places(run: RecordedRun, by_digest: bool) -> dict[Hashable, Place]:
    """Digests hold within one version of Baton. Without, a document goes by its start and size."""
    identity = run.ledger.start.identity
    digests = identity if by_digest and isinstance(identity, dict) else {}
    places: dict[Hashable, Place] = {}
    seen = Counter[Hashable]()
    for number, document in sorted(run.documents.items()):
        source = digests.get(f"document {number + 1}"), document.excerpt, document.bytes
        for at, question in enumerate(document.questions):
            seen[key := (source, document.metric, question)] += 1
            places[key, seen[key]] = number, at
    return places
