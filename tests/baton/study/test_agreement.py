import math
from itertools import permutations

import pytest
from hypothesis import given, strategies

from baton.errors import InputError
from baton.study.record.events import Outcome
from baton.study.scores import agreement
from channel import api
from tests.support.recordings import record_trials


def replies(*answers):
    return [Outcome(answer=answer) for answer in answers]


@pytest.mark.parametrize(
    ("reply", "reference", "expected"),
    [
        ("The Eiffel tower.", "eiffel Tower", 1),
        ("1,000", "1000", 1),
        ("in May 2019", "May", 0.5),
        ("3.5", "35", 0),
        ("-5", "5", 0),
        ("C++", "C", 0),
        ("A", "the", 0),
        ("%", "+", 0),
        ("", "Paris", 0),
        ("", "", 1),
    ],
)
def test_agreement_is_the_overlap_of_words(reply, reference, expected):
    assert agreement(reply, reference, "contains") == expected


def test_two_choices_agree_by_their_letters():
    assert agreement("The answer is B", "(B) a red door", "choice") == 1
    assert agreement("The answer is B", "The answer is C", "choice") == 0


@given(strategies.text(), strategies.text())
def test_agreement_is_symmetric_and_between_0_and_1(one, other):
    assert 0 <= agreement(one, other, "f1") == agreement(other, one, "f1") <= 1


def test_agreement_does_not_depend_on_whether_text_came_first(tmp_path):
    said = {"text": replies("red", "May"), "kv": replies("red", "June"), "none": replies("", "")}
    for order in permutations(said):
        run = api.load(record_trials(tmp_path, {label: [(9, 1, said[label])] for label in order}))
        found = {label: result.agreement for label, result in run.results().items()}
        assert found == {"text": 1, "kv": 0.5, "none": 0}
        assert [row["agreement"] for row in run.rows() if row["method"] == "kv"] == [1, 0]


def without_gold(folder, unaided):
    trials = {
        "text": [(900, 3, replies("red", "May"))] * 40,
        "kv": [(900, 2, replies("Red.", "May"))] * 40,
        "summary": [(90, 1, replies("red", "June"))] * 40,
        "none": [(0, 0.1, replies(*unaided))] * 40,
    }
    return api.load(record_trials(folder, trials, unasked=["none"])).verdict()


def test_without_gold_the_verdict_goes_by_agreement_with_none_beside_it(tmp_path):
    verdict = without_gold(tmp_path, ["blue", "1 May 2020"])
    assert (verdict.metric, verdict.recommended, verdict.confident) == ("agreement", "kv", True)
    assert verdict.none_score == 0.25 and "0.25" in " ".join(verdict.sentences)


def test_agreement_shows_nothing_where_the_receiver_says_the_same_with_nothing_sent(tmp_path):
    verdict = without_gold(tmp_path, ["red", "May"])
    assert (verdict.recommended, verdict.confident, verdict.none_score) == ("text", False, 1)


def test_without_gold_or_text_nothing_is_recommended(tmp_path):
    trials = {"text": [(900, 0, "too long")] * 6, "retrieve": [(90, 1, replies("red"))] * 6}
    run = api.load(record_trials(tmp_path, trials))
    assert run.verdict().recommended is None and run.results()["retrieve"].agreement is None


def test_by_kl_the_fastest_method_that_stays_near_the_full_text_wins(tmp_path):
    costs = {"text": (3, 0), "kv near": (2, 0.001), "kv far": (1, 0.5)}
    trials = {
        label: [(900, seconds, [Outcome(answer="a", kl=kl, kl_tokens=2)] * 8)] * 40
        for label, (seconds, kl) in costs.items()
    }
    verdict = api.load(record_trials(tmp_path, trials, fidelity=True)).verdict(metric="kl")
    assert (verdict.recommended, verdict.confident) == ("kv near", True)
    assert verdict.ranking[-1].score == pytest.approx(math.exp(-0.5))
    with pytest.raises(InputError, match="fidelity: true"):
        api.load(record_trials(tmp_path, trials)).verdict(metric="kl")


def test_a_run_without_gold_tries_text_and_none_unasked(run):
    task = {"text": "The key is under the mat.", "questions": ["Where is the key?"]}
    done = run(["kv"], task=task)
    assert [info.label for info in done.ledger.start.methods] == ["kv", "text", "none"]
    assert list(done.results) == ["kv"] and done.results["kv"].agreement == 1
    assert '"agreement": 1' in (done.folder / "results.jsonl").read_text()
    assert api.load(done.folder).verdict().none_score is not None
