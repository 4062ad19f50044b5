import pytest

from baton.study.judging import Judge, Mark
from baton.study.record.events import Outcome
from baton.study.scorers import mark_with
from baton.study.scores import Scores, score_reply
from baton.study.tasks.document import Question
from baton.study.tasks.task import Task
from baton.text.chat_prompt import Written
from channel import api
from tests.support.recordings import record_trials

ASKED = Question(ask="Who?", answers=["Ines"])
RIGHT = Outcome(answer="a", scores=Scores(score=1))
WRONG = Outcome(answer="b", scores=Scores(score=0))
UNJUDGED = Outcome(answer="c", scores=Scores(), judge_error="it said maybe")


def saying(text):
    return Judge(lambda prompts: [Written(text=text)] * len(prompts))


def test_a_reply_scores_the_share_of_the_facts_that_it_holds():
    facts = ["14 days", "$5", "the admin console", "Okafor"]
    scores = score_reply("Use an admin console within 14 days; it costs €5.", None, facts, "f1")
    assert scores == Scores(score=0.5)
    assert score_reply("Ines, in 14 days", ["Ines"], facts, "contains").contains == 1


@pytest.mark.parametrize(
    "cell",
    [
        '"[""1,000 units"", ""-5 °C""]"',
        "\"['1,000 units', '-5 °C']\"",
        '"1,000 units; -5 °C;"',
        '"1,000 units\r\n-5 °C"',
        '"- 1,000 units\n• -5 °C\n"',
        '"1. 1,000 units\n2) -5 °C"',
    ],
)
def test_facts_are_read_as_people_list_them(tmp_path, cell):
    file = tmp_path / "task.csv"
    file.write_text(f"context,question,Expected Facts\nA text,Why?,{cell}\nA text,How?,\n")
    material = Task(file=file).material(len)
    assert [each.facts for each in material.documents[0].questions] == [
        ("1,000 units", "-5 °C"),
        (),
    ]
    assert not material.unused


@pytest.mark.parametrize(
    ("said", "score"),
    [
        *((each, 1) for each in ("yes", "**Yes**, it does", "Verdict: correct")),
        *((each, 0) for each in ("No.", "Incorrect")),
        *((each, None) for each in ("", "Not sure", "yes or no", "Yesterday", "I think so")),
    ],
)
def test_a_judge_that_says_neither_yes_nor_no_has_failed(said, score):
    (mark,) = saying(said).marks([(ASKED, "Her")])
    assert mark.score == score and (mark.error is None) == (score is not None)


def test_the_judge_is_asked_about_each_fact_of_each_distinct_reply_once():
    heard = []

    def complete(prompts):
        heard.extend(prompts)
        return [Written(text="yes" if 'Fact: "red"' in each.request else "no") for each in prompts]

    judge, asked = Judge(complete), Question(ask="Which?", facts=["red", "round"])
    replies = [(asked, "Scarlet"), (asked, "Scarlet"), (asked, " "), (ASKED, "Ines")]
    assert judge.marks(replies) == judge.marks(replies) == [Mark(0.5), Mark(0.5), Mark(0), Mark(1)]
    assert len(heard) == 2


@pytest.mark.parametrize("result", [1.5, -1, float("nan"), None, "1"])
def test_a_scorer_must_return_a_number_from_0_to_1(result):
    assert "not 0 to 1" in mark_with(lambda *_: result, "", ASKED, "").error


def judged(folder, trials):
    seconds = {"text": 3, "kv": 1, "none": 0.1}
    trials = {label: [(90, seconds[label], each)] * 40 for label, each in trials.items()}
    run = api.load(record_trials(folder, trials))
    run.ledger.start = run.ledger.start.model_copy(update={"judge": "some/judge"})
    return run


@pytest.mark.parametrize(
    ("text", "kv", "finding"),
    [
        ([RIGHT, UNJUDGED], [RIGHT, WRONG], "shown"),
        ([RIGHT, RIGHT], [RIGHT, UNJUDGED], "undecided"),
        ([RIGHT, RIGHT], [WRONG, UNJUDGED], "ruled out"),
    ],
)
def test_the_judges_failures_neither_show_a_method_nor_rule_it_out(tmp_path, text, kv, finding):
    run = judged(tmp_path, {"text": text, "kv": kv})
    verdict = run.verdict()
    assert {each.method: each.finding for each in verdict.ranking}["kv"] == finding
    assert sum(result.judge_failed for result in run.results().values()) == 40
    assert "failed on 40 answers" in " ".join(verdict.sentences)


def test_a_judge_that_passes_whatever_it_is_shown_confirms_nothing(tmp_path):
    verdict = judged(tmp_path, dict.fromkeys(["text", "kv", "none"], (RIGHT, RIGHT))).verdict()
    assert (verdict.recommended, verdict.confident) == ("text", False)
