from itertools import permutations, product

import numpy as np
import pytest

from baton.study.link import Link
from baton.study.report.verdict import headline
from channel import api
from tests.support.recordings import record_trials
from tests.support.simulation import LOSSES, equal_is_confirmed, wrongly_recommended

HALF = [1, 0] * 5


@pytest.fixture
def judge(tmp_path):
    def verdict(trials, link=None, unasked=()):
        return api.load(record_trials(tmp_path, trials, unasked)).verdict(link)

    return verdict


@pytest.mark.parametrize("losses", [*((loss,) for loss in LOSSES), LOSSES], ids="+".join)
def test_a_method_just_under_the_bar_is_recommended_in_at_most_one_run_in_twenty(losses):
    rng = np.random.default_rng(0)
    sizes = [(5, (1,)), (5, (20,)), (30, (20,)), (40, (10,)), (60, (1, 20)), (200, (3,))]
    wrong = [
        wrongly_recommended(rng, *size, mean, 0.89, losses, fractional)
        for size, mean, fractional, _ in product(sizes, (0.2, 0.44, 0.95), (False, True), range(4))
    ]
    assert np.mean(wrong) <= 0.05


def test_the_luckiest_of_twelve_methods_that_fail_whole_documents_is_not_taken_for_texts_equal():
    rng = np.random.default_rng(0)
    wrong = [wrongly_recommended(rng, 32, (10,), 0.8, 0.89, ["documents"]) for _ in range(150)]
    assert np.mean(wrong) <= 0.05  # In a quarter of these runs, some method loses nothing.


@pytest.mark.parametrize(("rivals_keep", "loss"), [(0.89, "questions"), *product([0.7], LOSSES)])
def test_texts_equal_is_confirmed_by_400_questions_on_40_documents(rivals_keep, loss):
    rng = np.random.default_rng(0)
    assert np.mean([equal_is_confirmed(rng, rivals_keep, loss) for _ in range(50)]) >= 0.8


def test_five_equal_answers_prove_nothing_and_the_questions_asked_for_settle_it(judge, tmp_path):
    def run(documents):
        return judge({"text": [(900, 2, [1])] * documents, "kv": [(9000, 1, [1])] * documents})

    few = run(5)
    assert (few.recommended, few.confident, few.most_promising) == ("text", False, "kv")
    assert few.sample_too_small and f"{few.more_questions} more questions" in few.sentences[0]
    assert headline(api.load(tmp_path).ledger) == few.sentences[0]
    enough = run(5 + few.more_questions)
    assert (enough.recommended, enough.confident) == ("kv", True)
    assert not run(few.more_questions).confident


@pytest.mark.parametrize(
    ("seconds", "scores", "confident"), [(3, HALF, True), (1, [0] * 10, True), (2, HALF, False)]
)
def test_text_is_a_confident_choice_once_every_other_is_slower_or_ruled_out(
    judge, seconds, scores, confident
):
    verdict = judge({"text": [(900, 2, HALF)] * 8, "summary": [(90, seconds, scores)] * 8})
    assert (verdict.recommended, verdict.confident) == ("text", confident)


def test_score_time_and_bytes_are_compared_on_the_documents_that_text_answered(judge):
    text = [(90, 1, [1])] * 5 + [(40_000, 0, "too long")] * 6
    verdict = judge({"text": text, "truncate": [(90, 0.8, [1])] * 5 + [(300, 5, [0])] * 6})
    assert (verdict.fastest, verdict.smallest, verdict.documents) == ("truncate", "text", 5)
    assert [(each.score, each.bytes_per_question) for each in verdict.ranking] == [(1, 90)] * 2
    assert "leaving out 6 on which text failed" in " ".join(verdict.sentences)


@pytest.mark.parametrize("documents", [1, 40])
@pytest.mark.parametrize(("text_s", "winner"), [(1, "text"), (3, "gzip")])
def test_methods_that_do_the_same_work_tie_in_any_order(judge, documents, text_s, winner):
    rng, seconds = np.random.default_rng(0), {"text": text_s, "zstd": 1, "gzip": 1}
    for order in permutations(seconds):
        noise = rng.uniform(0.9, 1.1, (3, documents))
        verdict = judge(
            {
                label: [(500, seconds[label] * each, HALF) for each in row]
                for label, row in zip(order, noise, strict=True)
            }
        )
        assert verdict.fastest == winner and "zstd" in verdict.tied_with_fastest
        assert verdict.recommended == (winner if documents > 1 else "text")


def test_the_first_of_two_caches_to_beat_text_is_named_however_near_they_are(judge):
    sizes = {"text": (100, 2), "kv a": (1_010_000, 0.9), "kv b": (1_000_000, 0.9)}
    verdict = judge({label: [(*cost, HALF)] * 40 for label, cost in sizes.items()})
    assert verdict.crossover_method == "kv b"
    assert verdict.crossover_bandwidth == pytest.approx(8e6 / 1.1, rel=0.05)


def test_the_ranges_agree_with_the_verdict_on_every_link(judge):
    sizes = {"text": (9000, 1), "kv small": (2000, 2), "kv large": (10**7, 0.2)}
    trials = {label: [(*cost, HALF)] * 40 for label, cost in sizes.items()}
    verdict = judge(trials)
    ranges = verdict.recommended_by_bandwidth
    assert [each.method for each in ranges] == ["kv small", "text", "kv large"]
    assert (verdict.crossover_method, verdict.crossover_until) == ("kv small", ranges[0].high)
    for each in ranges:
        for rate in ((each.low or 1e3) * 1.01, (each.high or 1e12) / 1.01):
            assert judge(trials, Link(bandwidth=rate)).recommended == each.method


def test_where_text_always_failed_the_cause_is_given_and_the_rest_are_ranked(judge):
    verdict = judge(
        {
            "text": [(900, 0, "the document needs 9,000 tokens")] * 2,
            "truncate": [(90, 1, [0])] * 2,
            "retrieve": [(90, 2, [1])] * 2,
        }
    )
    assert (verdict.recommended, verdict.confident) == ("retrieve", False)
    assert verdict.reference == "retrieve" and "needs 9,000 tokens" in verdict.sentences[0]
    assert [each.method for each in verdict.ranking] == ["retrieve", "truncate"]


def test_without_text_a_faster_method_is_held_to_the_best(judge):
    scores = {"evidence": (3, [1]), "retrieve": (2, [1]), "truncate": (1, [0])}
    trials = {label: [(90, *each)] * 60 for label, each in scores.items()}
    verdict = judge({"text": [(900, 0, "too long")] * 60, **trials})
    assert verdict.reference == "evidence"
    assert (verdict.recommended, verdict.confident) == ("retrieve", True)


def test_the_documents_that_text_failed_on_are_ranked_apart(judge):
    verdict = judge(
        {
            "text": [(90, 1, [1])] * 2 + [(900, 0, "too long")] * 3,
            "truncate": [(90, 1, [1])] * 2 + [(90, 1, [0])] * 3,
            "retrieve": [(90, 1, [0])] * 2 + [(90, 1, [1])] * 3,
        }
    )
    assert [each.method for each in verdict.ranking] == ["text", "truncate", "retrieve"]
    beyond = [(each.method, each.score) for each in verdict.ranking_beyond_text]
    assert (verdict.documents_beyond_text, beyond) == (3, [("retrieve", 1), ("truncate", 0)])


def test_a_method_that_fails_where_text_answers_is_left_out_and_that_is_said(judge):
    flaky = [(90, 1, [1])] * 39 + [(90, 1, "out of memory")]
    verdict = judge({"text": [(900, 2, [1])] * 40, "kv": flaky})
    assert (verdict.recommended, verdict.left_out, verdict.documents) == ("text", ("kv",), 40)
    said = "kv is left out, since it failed on 1 document that text answered: out of memory"
    assert said in verdict.sentences


def test_text_is_the_baseline_when_it_ran_only_for_kl(judge):
    trials = {"text": [(900, 2, HALF)] * 40, "kv": [(9000, 1, HALF)] * 40}
    assert judge(trials, unasked=["text"]).recommended == "kv"
