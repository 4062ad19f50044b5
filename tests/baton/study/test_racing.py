"""Dropping beaten methods: what goes, what stays, and that the verdict is no less sure for it."""

import numpy as np

from baton.study.link import Link
from baton.study.report.rule import Decision
from baton.study.report.verdict import Assessment
from baton.study.timeline import Conditions
from tests.support.racing import agrees, is_wrong, just_under_the_bar, mixed_field, race, race_drawn
from tests.support.simulation import LOSSES

HALF, ALL, NOTHING = [1, 1, 1, 0, 0, 0], [1] * 6, [0] * 6


def race_of(documents, **methods):
    """Each method is its time and its scores on each document, whose last row is repeated."""
    methods = {"text": (1, [HALF]), **methods}
    scores = {
        label: np.array((rows + rows[-1:] * documents)[:documents])
        for label, (_, rows) in methods.items()
    }
    return race(scores, {label: [time] * documents for label, (time, _) in methods.items()})


def verdict_of(decision):
    return Assessment(decision.sample.ledger, Link(), decision.given, "score", 0.9).verdict()


def drops(decision):
    return {each.method: (each.documents, each.reason) for each in verdict_of(decision).dropped}


def test_slow_and_ruinous_methods_are_dropped_and_named_and_text_is_then_sure():
    raced = race_of(20, slow=(3, [HALF]), empty=(0.1, [NOTHING])).raced
    assert drops(raced)["slow"] == (3, "it is slower than text")
    documents, reason = drops(raced)["empty"]
    assert documents < 10 and reason == "it keeps only 0% of text's score"
    assert (raced.recommended, raced.confident) == ("text", True)
    said = " ".join(verdict_of(raced).sentences)
    assert "slow was dropped after 3 documents" in said and "partial" not in said


def test_a_method_behind_a_faster_and_better_one_is_dropped_but_still_allowed_for():
    raced, whole, _ = race_of(20, best=(0.1, [ALL]), behind=(0.5, [HALF]))
    assert drops(raced)["behind"][0] == 3 and raced.recommended == whole.recommended == "best"
    assert raced.kept["best"].interval == whole.kept["best"].interval


def test_of_methods_that_tie_in_time_only_one_short_of_the_bar_is_dropped():
    short = [[1, 1, 0, 0, 0, 0]]
    raced = race_of(8, first=(0.1, [HALF]), second=(0.1, [HALF]), short=(0.1, short)).raced
    assert drops(raced) == {"short": (3, "it falls short of the bar, which first reaches as soon")}


def test_a_method_goes_on_from_where_it_was_when_its_rival_fails():
    raced, whole, _ = race_of(40, lucky=(0.1, [ALL] * 4 + [NOTHING]), steady=(0.5, [HALF]))
    assert raced.recommended == whole.recommended == "steady"
    assert list(drops(raced)) == ["lucky"] and len(raced.sample.documents) == 40


def test_text_s_equal_is_kept_while_a_faster_method_is_too_unsteady_to_be_shown():
    unsteady = [[1, 0, 0, 0, 0, 0], [1, 1, 1, 1, 1, 0]] * 20
    raced = race_of(40, unsteady=(0.1, unsteady), equal=(0.5, [HALF])).raced
    assert raced.recommended == "equal" and not drops(raced)


def test_text_is_not_sure_where_a_method_was_dropped_on_other_terms():
    raced = race_of(20, poor=(0.1, [[1, 0, 0, 0, 0, 0]])).raced
    assert raced.confident and list(drops(raced)) == ["poor"]
    lenient = Decision(raced.sample, Conditions.on(Link()), 0.3)
    assert not lenient.confident and lenient.dropped_undecided == ["poor"]


def test_methods_under_the_bar_are_recommended_no_more_often_than_the_verdict_allows():
    rng = np.random.default_rng(0)
    runs = [race_drawn(rng, 36, 5, 0.9, just_under_the_bar(LOSSES, 4)) for _ in range(12)]
    assert sum(is_wrong(each.raced) for each in runs) <= 1
    assert any(each.raced.sample.ledger.dropped for each in runs)


def test_in_a_mixed_field_the_recommendation_is_the_whole_run_s_in_fewer_trials():
    rng = np.random.default_rng(0)
    runs = [race_drawn(rng, 40, 4, 0.7, mixed_field(rng, loss, 6)) for loss in LOSSES * 2]
    assert sum(map(agrees, runs)) >= 9
    assert sum(each.whole.recommended != "text" for each in runs) >= 3
    assert np.mean([each.share_of_trials for each in runs]) < 0.65
