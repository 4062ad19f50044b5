"""What to send: a run's verdict, as fields and as sentences."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from baton.record import Record
from baton.study.link import Link
from baton.study.noninferiority import Finding
from baton.study.record.ledger import Ledger
from baton.study.record.results import MethodResult, summarise
from baton.study.report import recommendation, wording
from baton.study.report.provenance import provenance
from baton.study.report.rule import Decision
from baton.study.report.sample import Quality, Sample
from baton.study.report.speed import Range
from baton.study.statistics import Interval
from baton.study.timeline import Conditions
from baton.study.units import format_count


class Candidate(Record):
    """A method's figures on the documents that the verdict compares."""

    method: str
    score: float
    kept: Interval | None
    """Its score as a share of the reference's."""
    finding: Finding | None
    ttft_s: Interval
    bytes_per_question: float
    cost_per_question: float | None


class Dropped(Record):
    """A method that was given no more documents, and is not among those compared."""

    method: str
    documents: int
    """How many it had tried."""
    reason: str


class Verdict(Record):
    """The answer of a run. docs/verdict.md describes each field."""

    recommended: str | None
    confident: bool
    metric: Quality
    reference: str | None
    none_score: float | None
    most_promising: str | None
    more_questions: int | None
    more_documents: int | None
    fastest: str | None
    fastest_ttft_s: Interval | None
    tied_with_fastest: tuple[str, ...]
    smallest: str | None
    cheapest: str | None
    cheapest_shown: str | None
    crossover_method: str | None
    crossover_bandwidth: float | None
    crossover_until: float | None
    recommended_by_bandwidth: tuple[Range, ...]
    fastest_by_bandwidth: tuple[Range, ...]
    sample_too_small: bool
    documents: int
    ranking: tuple[Candidate, ...]
    documents_beyond_text: int
    ranking_beyond_text: tuple[Candidate, ...]
    left_out: tuple[str, ...]
    dropped: tuple[Dropped, ...]
    sentences: tuple[str, ...]


@dataclass(frozen=True)
class Assessment:
    """A run's results, seen from one link and one demand on quality."""

    ledger: Ledger
    link: Link
    given: Conditions
    asked_metric: Quality
    min_quality: float

    @property
    def metric(self) -> Quality:
        """What the methods are compared by, which is `agreement` where there is no `score`."""
        return self.decision.sample.metric

    @cached_property
    def decision(self) -> Decision:
        """What the rule makes of the run."""
        return Decision(Sample(self.ledger, self.asked_metric), self.given, self.min_quality)

    @cached_property
    def results(self) -> list[MethodResult]:
        """The summary of each method that was asked for, over all its trials."""
        return summarise(self.ledger, self.given)

    @cached_property
    def compared(self) -> list[MethodResult]:
        """The summaries on the verdict's documents alone, with those that ran unasked."""
        documents = self.decision.sample.documents
        all_asked_for = all(info.asked_for for info in self.ledger.start.methods)
        is_level = all(len(each) == len(documents) for each in self.ledger.finished)
        if all_asked_for and is_level and not self.ledger.dropped:
            return self.results
        results = summarise(self.ledger.on_documents(documents), self.given, unasked=True)
        return [result for result in results if result.method in self.decision.sample.trials]

    def verdict(self) -> Verdict:
        """The recommendation, and all that it rests on."""
        decision = self.decision
        fastest, more, crossover = decision.fastest, decision.shortfall, decision.crossover
        named_are_shown = {fastest, decision.smallest} <= set(decision.shown)
        has_test = fastest is not None and not decision.floor_passes
        beyond_text = decision.beyond_text
        return Verdict(
            recommended=decision.recommended,
            confident=decision.confident,
            metric=self.metric,
            reference=decision.reference if decision.shown else None,
            none_score=decision.sample.floor,
            most_promising=decision.most_promising,
            more_questions=more.questions if more else None,
            more_documents=more.documents if more else None,
            fastest=fastest,
            fastest_ttft_s=decision.time(fastest) if fastest else None,
            tied_with_fastest=tuple(decision.ties(fastest, decision.contenders)) if fastest else (),
            smallest=decision.smallest,
            cheapest=decision.cheapest,
            cheapest_shown=decision.cheapest_of(decision.shown),
            crossover_method=crossover.method if crossover else None,
            crossover_bandwidth=(crossover.low or 0) if crossover else None,
            crossover_until=crossover.high if crossover else None,
            recommended_by_bandwidth=decision.ranges(decision.shown),
            fastest_by_bandwidth=decision.ranges(decision.contenders),
            sample_too_small=has_test and not (decision.confident and named_are_shown),
            documents=len(decision.sample.documents),
            ranking=_ranking(decision),
            documents_beyond_text=len(decision.sample.beyond_text),
            ranking_beyond_text=_ranking(beyond_text) if beyond_text else (),
            left_out=tuple(decision.sample.left_out),
            dropped=tuple(self._dropped()),
            sentences=tuple(self._sentences()),
        )

    def _dropped(self) -> Iterator[Dropped]:
        ledger = self.ledger
        for number, reason in sorted(ledger.dropped.items()):
            label, documents = ledger.start.methods[number].label, len(ledger.finished[number])
            yield Dropped(method=label, documents=documents, reason=reason)

    def _sentences(self) -> list[str]:
        decision, ledger = self.decision, self.ledger
        sentences = [recommendation.headline(decision), *wording.details(decision, self.link)]
        sentences += provenance(ledger)
        if ledger.trials_done < ledger.trials_due:
            due = format_count(ledger.trials_due, "trial")
            sentences.append(f"The run is partial: it has done {ledger.trials_done:,} of {due}.")
        return sentences


def _ranking(decision: Decision) -> tuple[Candidate, ...]:
    return tuple(
        Candidate(
            method=method,
            score=decision.sample.scores[method],
            kept=decision.kept[method].interval if method in decision.kept else None,
            finding=decision.findings.get(method),
            ttft_s=decision.time(method),
            bytes_per_question=decision.sample.bytes_per_question[method],
            cost_per_question=decision.sample.cost_per_question.get(method),
        )
        for method in decision.ranking
    )


def headline(ledger: Ledger) -> str:
    """What to send on the run's own link and how sure that is, for the end of a run."""
    decision = Decision(Sample(ledger, "score"), Conditions.on(ledger.start.link), 0.9)
    return recommendation.headline(decision)
