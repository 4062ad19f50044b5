"""The one set of documents on which a verdict compares scores, times and bytes."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import numpy as np

from baton.errors import InputError
from baton.study.noninferiority import Array
from baton.study.record.ledger import Ledger, Trial, stack_trials
from baton.study.record.results import BASELINE, FLOOR, cost_of
from baton.study.timeline import Conditions, Timelines

Quality = Literal["score", "contains", "f1", "exact", "agreement", "kl"]


class Sample:
    """The documents that every method has tried and that `text` answered without a failure.

    If `text` answered none, they are those of the method that answered most. A method that was
    dropped on the way has no part in it.
    """

    def __init__(self, ledger: Ledger, metric: Quality) -> None:
        if metric == "kl" and not ledger.start.fidelity:
            raise InputError("this run did not measure `kl`: run it with `fidelity: true`")
        self.ledger = ledger
        self.methods = {info.label: info for info in ledger.start.methods}
        self.trials = {
            label: ledger.finished[number]
            for number, label in enumerate(self.methods)
            if number not in ledger.dropped
        }
        self.tried = set.intersection(*map(set, self.trials.values()))
        answered = {
            label: {each for each in self.tried if not trials[each].counts["failed"]}
            for label, trials in sorted(self.trials.items())
        }
        self.has_baseline = bool(answered.get(BASELINE))
        hand_offs = [label for label in answered if self.methods[label].is_hand_off]
        self.chosen_by = BASELINE
        if not self.has_baseline:
            self.chosen_by = max(hand_offs or answered, key=lambda label: len(answered[label]))
        chosen = answered[self.chosen_by]
        self.documents = sorted(chosen)
        self.left_out = {
            label: sorted(chosen - own) for label, own in answered.items() if chosen - own
        }
        """The methods that failed on some of the documents, with those documents."""
        self.compared = [label for label in answered if chosen and label not in self.left_out]
        self.hand_offs = [label for label in self.compared if label in hand_offs]
        self._timelines: dict[str, Timelines] = {}
        self.metric = metric
        """The one that was asked for, but `agreement` in place of a `score` that there is not."""
        if metric == "score" and not any(t.sums[metric][1] for t in self.trials_of(self.chosen_by)):
            self.metric = "agreement"

    @property
    def measure(self) -> str:
        """What is compared, from 0 to 1. For `kl`, in which less is better, it is exp(−kl)."""
        return "exp(−kl)" if self.metric == "kl" else self.metric

    @property
    def is_relative(self) -> bool:
        """Whether answers are held to the full text's own, so that `text` gets 1 by definition."""
        is_judged_so = self.is_marked and self.ledger.start.judged_against_text
        return is_judged_so or self.metric in ("agreement", "kl")

    @property
    def is_marked(self) -> bool:
        """Whether what is compared comes from a judge or a scorer."""
        start = self.ledger.start
        return self.metric == "score" and bool(start.judge or start.scorer)

    @property
    def floor(self) -> float | None:
        """What the receiver gets with nothing sent, if `none` is among the compared methods."""
        return self.scores.get(FLOOR)

    @property
    def beyond_text(self) -> list[int]:
        """The documents that are left out because `text` failed on them, though not on all."""
        return sorted(self.tried.difference(self.documents)) if self.has_baseline else []

    @cached_property
    def questions(self) -> Array:
        """How many scored questions each document has."""
        return np.array(
            [trial.sums[self.measure][1] for trial in self.trials_of(self.chosen_by)], float
        )

    @cached_property
    def totals(self) -> dict[str, Array]:
        """Each compared method's total score on each document. An unjudged answer adds nothing."""
        if self.is_marked:
            return {m: self._add_marks(m, lambda mark: mark or 0) for m in self.compared}
        return {
            label: np.array([trial.sums[self.measure][0] for trial in self.trials_of(label)], float)
            for label in self.compared
        }

    @cached_property
    def unjudged(self) -> dict[str, Array]:
        """For each method that has any, how many of its answers on each document lack a score."""
        labels = self.compared if self.is_marked else []
        counts = {label: self._add_marks(label, lambda mark: mark is None) for label in labels}
        return {label: each for label, each in counts.items() if each.any()}

    @cached_property
    def scores(self) -> dict[str, float]:
        """Each compared method's mean score. It is empty if no question has one."""
        if not (asked := self.questions.sum()):
            return {}
        return {label: float(totals.sum() / asked) for label, totals in self.totals.items()}

    @cached_property
    def bytes_per_question(self) -> dict[str, float]:
        """The bytes sent both ways, with a blind transfer shared among a document's questions."""
        sizes = {}
        for label in self.compared:
            counts = [trial.counts for trial in self.trials_of(label)]
            sent = sum(each["bytes_down"] + each["bytes_up"] for each in counts)
            sizes[label] = sent / sum(each["questions"] for each in counts)
        return sizes

    @cached_property
    def cost_per_question(self) -> dict[str, float]:
        """What each method's tokens cost for a question. It is empty if the run has no prices."""
        costs = {}
        for label in self.compared:
            trials = self.trials_of(label)
            if (cost := cost_of(self.ledger, trials)) is not None:
                costs[label] = cost / sum(trial.counts["questions"] for trial in trials)
        return costs

    def first_token_times(self, method: str, given: Conditions) -> Array:
        """A method's time on each document, along the last axis."""
        if method not in self._timelines:
            self._timelines[method] = stack_trials(self.trials_of(method))
        return self._timelines[method].first_token_times(given)

    def trials_of(self, method: str) -> list[Trial]:
        """A method's trials on these documents."""
        return [self.trials[method][document] for document in self.documents]

    def _add_marks(self, method: str, worth: Callable[[float | None], float]) -> Array:
        """A total for each document, over the questions on which `chosen_by` has a score."""
        totals = []
        for own, chosen in zip(self.trials_of(method), self.trials_of(self.chosen_by), strict=True):
            pairs = zip(own.marks, chosen.marks, strict=True)
            totals.append(sum(worth(mark) for mark, counted in pairs if counted is not None))
        return np.array(totals, float)
