"""Simulated runs that drop their beaten methods, beside the same runs done in full."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from baton.study.record import events
from baton.study.record.ledger import Ledger, Trial
from baton.study.report.rule import Decision
from baton.study.report.sample import Sample
from baton.study.timeline import Conditions
from channel.runs.race import Race
from tests.support.recordings import run_started
from tests.support.simulation import method_scores, text_scores

SHARE = 0.9


class Raced(NamedTuple):
    raced: Decision
    whole: Decision
    share_of_trials: float


def race(scores, seconds):
    """Both decisions, from each method's scores by document and question, and times by document."""
    documents = len(scores["text"])

    def trial(label, document):
        own = scores[label][document]
        first = events.FirstToken(receiver_s=seconds[label][document], wall_s=0)
        sums = {"score": (own.sum(), len(own))}
        return Trial(0, Counter(questions=len(own)), first_token=first, sums=sums)

    raced, whole, labels = Ledger(), Ledger(), list(scores)
    for ledger in (raced, whole):
        ledger.add(run_started(labels, documents))
    whole.finished = [{at: trial(label, at) for at in range(documents)} for label in labels]
    for document, methods in Race(SHARE).trials(raced, raced.add):
        for method in methods:
            raced.add_trial(method, document, whole.finished[method][document])
    given = Conditions.on(raced.start.link)
    decisions = (Decision(Sample(each, "score"), given, SHARE) for each in (raced, whole))
    return Raced(*decisions, raced.trials_done / whole.trials_done)


def race_drawn(rng, documents, questions, mean, methods):
    """Each of `methods` is the share that it truly keeps, how it loses the rest, and its time.

    Text takes 1 on a typical document. Times vary by document, and by a tenth from trial to trial.
    """
    text, lengths = (
        text_scores(rng, documents, questions, mean, False),
        rng.lognormal(size=documents),
    )
    scores, typical = {"text": text}, {"text": 1}
    for number, (keeps, loss, time) in enumerate(methods):
        scores[f"method {number}"] = method_scores(rng, text, mean, keeps, loss)
        typical[f"method {number}"] = time
    noise = dict(zip(typical, rng.lognormal(0, 0.1, (len(typical), documents)), strict=True))
    return race(scores, {label: time * lengths * noise[label] for label, time in typical.items()})


def is_wrong(decision):
    """Whether it recommends a method, in a run where every one truly keeps less than the bar."""
    return decision.recommended != "text"


def agrees(result):
    """Whether the race recommends what the whole run does, or something that ties with it."""
    ours, theirs = result.raced.recommended, result.whole.recommended
    return ours == theirs or ours in result.whole.ties(theirs, result.whole.shown)


def just_under_the_bar(losses, count=8):
    """Methods that each keep 89%, and are each faster than the one before."""
    return [(0.89, losses[at % len(losses)], 0.7 ** (at + 1)) for at in range(count)]


def mixed_field(rng, loss, count=8):
    """Methods of any quality and speed, some of them slower than text."""
    keeps = rng.choice([0.3, 0.6, 0.8, 0.89, 0.95, 1, 1.3], count)
    times = np.exp(rng.uniform(np.log(0.1), np.log(4), count))
    losses = ["independent" if each > 1 else "questions" if each == 1 else loss for each in keeps]
    return list(zip(keeps, losses, times, strict=True))
