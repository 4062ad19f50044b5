"""The verdict's rule: recommend the fastest method that is shown to keep the quality."""

import math
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from baton.study.noninferiority import Array, ShareKept, shares_kept
from baton.study.record.results import BASELINE, FLOOR
from baton.study.report import speed
from baton.study.report.sample import Sample
from baton.study.statistics import Interval, median_interval
from baton.study.timeline import Conditions


class Shortfall(NamedTuple):
    """About how much more data would decide a method."""

    questions: int
    documents: int


class Decision:
    """What the rule makes of a sample, on one link, when `share` of text's score must be kept."""

    def __init__(self, sample: Sample, given: Conditions, share: float) -> None:
        self.sample, self.given, self.share = sample, given, share
        self._ranges: dict[frozenset[str], tuple[speed.Range, ...]] = {}
        scores = sample.scores
        self.ranking = sorted(
            (label for label in sample.hand_offs if label in scores),
            key=lambda label: (-scores[label], label),
        )
        """The hand-offs from the highest score to the lowest."""
        stand_in = self.ranking[0] if self.ranking else BASELINE
        self.reference = BASELINE if sample.has_baseline else stand_in
        """The method whose score the others are held to: text, or without it the best."""
        full = scores.get(self.reference, 0)
        self.passing = [m for m in scores if full and scores[m] >= share * full - 1e-9]
        """The methods whose measured score reaches the share, controls included."""
        self.contenders = [label for label in self.passing if label in sample.hand_offs]
        needs_floor = sample.is_relative or (sample.is_marked and bool(sample.ledger.start.judge))
        self.floor_passes = needs_floor and FLOOR in self.passing and share > 0
        """Whether the receiver answers as from the full text with nothing sent. The questions then
        say nothing of what a method keeps, so none is tested."""
        self.kept: dict[str, ShareKept] = {}
        if full and not self.floor_passes:
            others = {m: sample.totals[m] for m in sample.hand_offs if m != self.reference}
            held_to, dropped = sample.totals[self.reference], len(sample.ledger.dropped)
            self.kept = shares_kept(others, held_to, sample.questions, share, dropped)
        self.findings = {label: kept.finding(share) for label, kept in self.kept.items()}
        self._excuse_unjudged()
        self.shown = [label for label, found in self.findings.items() if found == "shown"]
        """The methods that are shown to keep the share. The reference needs no showing."""
        if sample.has_baseline or full:
            self.shown.append(self.reference)

    @cached_property
    def recommended(self) -> str | None:
        """The fastest method that is shown to keep the share. None if there is no reference."""
        return self._fastest(self.shown)

    @cached_property
    def confident(self) -> bool:
        """Whether the recommendation rests on evidence, and is no fallback for want of any."""
        if self.recommended is None or self.floor_passes:
            return False
        if self.recommended != self.reference:
            return True
        return self.can_settle and not (self.undecided or self.dropped_undecided)

    @property
    def can_settle(self) -> bool:
        """Whether the sample could show, on some link, that nothing beats the reference."""
        enough = len(self.sample.documents) >= speed.FEWEST_DOCUMENTS
        return enough and bool(self.contenders) and not self.floor_passes

    @cached_property
    def dropped_undecided(self) -> list[str]:
        """The dropped methods that their own trials do not put out of the running on this link."""
        ledger = self.sample.ledger
        labels = {number: ledger.start.methods[number].label for number in ledger.dropped}
        return [
            label
            for number, label in labels.items()
            if label in (then := self.as_far_as(number)).findings
            and then.findings[label] != "ruled out"
            and not then.is_faster(then.reference, label)
        ]

    def as_far_as(self, method: int) -> "Decision":
        """The decision on the documents that the method with this number has tried."""
        sample, documents = self.sample, self.sample.ledger.finished[method].keys()
        if method not in sample.ledger.dropped and documents == sample.tried:
            return self
        view = sample.ledger.on_documents(sorted(sample.tried.intersection(documents)))
        return Decision(Sample(view, sample.metric), self.given, self.share)

    @cached_property
    def undecided(self) -> list[str]:
        """The methods that more questions might put in the recommended one's place."""
        if (chosen := self.recommended) is None:
            return []
        unsettled = [label for label, found in self.findings.items() if found == "undecided"]
        if chosen == self.reference:
            return [label for label in unsettled if not self.is_faster(chosen, label)]
        return [label for label in unsettled if self.is_faster(label, chosen)]

    @cached_property
    def most_promising(self) -> str | None:
        """The fastest undecided method whose score reaches the share, or else the best-scoring."""
        reaching = [label for label in self.undecided if label in self.contenders]
        best = next((label for label in self.ranking if label in self.undecided), None)
        return self._fastest(reaching) or best

    @cached_property
    def shortfall(self) -> Shortfall | None:
        """What would settle the most promising method, if its scores go on as they are."""
        return self.shortfall_of(self.most_promising) if self.most_promising else None

    def shortfall_of(self, method: str) -> Shortfall | None:
        """What would settle an undecided method, or None if it is too near the bar."""
        if (growth := self.kept[method].growth_to_settle(self.share)) is None:
            return None
        questions = self.sample.questions[self.sample.questions > 0]
        documents = math.ceil((growth - 1) * len(questions))
        return Shortfall(math.ceil(documents * questions.mean()), documents)

    @cached_property
    def fastest(self) -> str | None:
        """The fastest method whose measured score reaches the share, shown or not."""
        return self._fastest(self.contenders)

    @cached_property
    def smallest(self) -> str | None:
        """The method of fewest bytes whose measured score reaches the share, shown or not."""
        sizes = self.sample.bytes_per_question
        return min(self.contenders, key=lambda m: (sizes[m], m != BASELINE, m), default=None)

    @cached_property
    def cheapest(self) -> str | None:
        """The method of least cost whose measured score reaches the share, shown or not."""
        return self.cheapest_of(self.contenders)

    def cheapest_of(self, methods: list[str]) -> str | None:
        """The one whose tokens cost least, or None if the run has no prices."""
        costs = self.sample.cost_per_question
        priced = [label for label in methods if label in costs]
        return min(priced, key=lambda m: (costs[m], m != BASELINE, m), default=None)

    @cached_property
    def crossover(self) -> speed.Range | None:
        """The lowest range of bandwidths in which caches that reach the share beat text.

        Its method is the first of them to do so.
        """
        caches = [label for label in self.contenders if self.sample.methods[label].sends_cache]
        if not caches or not self.sample.has_baseline:
            return None
        ranges = self.ranges([BASELINE, *caches])
        for wins, neighbours in groupby(ranges, lambda each: each.method != BASELINE):
            if wins:
                run = list(neighbours)
                return run[0].model_copy(update={"high": run[-1].high})
        return None

    @cached_property
    def beyond_text(self) -> "Decision | None":
        """The same rule on the documents that `text` failed on, where it answered others."""
        sample = self.sample
        if not sample.beyond_text:
            return None
        rest = Sample(sample.ledger.on_documents(sample.beyond_text), sample.metric)
        return Decision(rest, self.given, self.share)

    def ranges(self, methods: list[str]) -> tuple[speed.Range, ...]:
        """The bandwidths at which each of these methods is the fastest of them."""
        key = frozenset(methods)
        if methods and key not in self._ranges:
            self._ranges[key] = speed.winning_ranges(self.sample, methods, self.given)
        return self._ranges.get(key, ())

    def ties(self, method: str, among: list[str]) -> list[str]:
        """The other methods whose times cannot be told apart from this one's."""
        return [
            other
            for other in among
            if other != method
            and not (self.is_faster(method, other) or self.is_faster(other, method))
        ]

    def is_faster(self, method: str, other: str) -> bool:
        """Whether the first method is shown to give its first token sooner."""
        return bool(speed.is_faster(self._times[method], self._times[other]))

    def time(self, method: str) -> Interval:
        """A method's median time to the first token, with its interval."""
        return median_interval(self._times[method])

    @cached_property
    def _times(self) -> dict[str, Array]:
        return {m: self.sample.first_token_times(m, self.given) for m in self.sample.compared}

    def _excuse_unjudged(self) -> None:
        """The judge's failures count as wrong answers in showing a method, but rule none out."""
        sample = self.sample
        for label, unjudged in sample.unjudged.items():
            if self.findings.get(label) == "ruled out":
                at_best = {label: sample.totals[label] + unjudged}
                held_to = sample.totals[self.reference]
                kept = shares_kept(at_best, held_to, sample.questions, self.share)[label]
                if kept.finding(self.share) != "ruled out":
                    self.findings[label] = "undecided"

    def _fastest(self, methods: list[str]) -> str | None:
        return str(speed.fastest(self.sample, methods, self.given)) if methods else None
