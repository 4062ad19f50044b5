import json
import re
from unittest.mock import patch

import pytest

from baton.errors import InputError
from baton.study import scorers
from channel import api
from channel.runs.plan import Plan
from channel.runs.preflight import cautions
from tests.support.chat_server import Refusal, Stream, scripted
from tests.support.local import write_scenario

TEXT = "The gate code is 4417. The dock number is 12."
METHODS = [{"truncate": {"budget": 8}}, "text"]
PLUGIN = """
import baton

@baton.reply_scorer
def digits(reply, question, source):
    return 1 / len(reply.strip("unkow"))
"""


def fair(heard):
    """The receiver, and a judge that looks for the right answer or the fact in the reply."""
    last = heard.body["messages"][-1]["content"]
    if graded := re.search(r'(?:answer|Fact): "(.*)"\nReply: "(.*)"', last):
        return Stream(["yes" if graded[1].removeprefix("It is ") in graded[2] else "no"])
    asked = re.search(r"What is the (\w+ \w+)\?", last)
    found = asked and re.search(rf"{asked[1]} is (\d+)", last)
    return Stream([found[1] if found else "unknown"])


@pytest.fixture
def server(in_process):
    with scripted(fair) as server:
        yield server


@pytest.fixture
def scenario(server, tmp_path):
    def write(questions, **settings):
        task = {"text": TEXT, "questions": questions}
        ends = {"sender": server.end(), "receiver": server.end()}
        path = tmp_path / "scenario.yaml"
        path.write_text(json.dumps({"task": task, "methods": METHODS, **ends, **settings}))
        return path

    return write


def about(*things, **golds):
    return [
        {"ask": f"What is the {thing}?", **{key: value[at] for key, value in golds.items()}}
        for at, thing in enumerate(things)
    ]


def scores(run):
    return [result.score for result in run.results().values()]


def test_facts_get_a_long_reply_and_score_it(scenario, server, tmp_path):
    run = api.run(scenario(about("dock number", facts=[["12", "quay"]])), out=tmp_path / "run")
    assert scores(run) == [0, 0.5] and run.results()["text"].contains is None
    assert all("short phrase" not in each.prompt for each in server.asked)
    assert run.ledger.start.receiver.style.answer_tokens == 256


def test_a_judge_gives_the_score_and_is_never_told_the_method(scenario, server, tmp_path):
    questions = about("gate code", "dock number", answers=["It is 4417", "It is 12"])
    path = scenario(questions, judge=server.end(model="judge"))
    assert any("The judge's model is on" in each for each in cautions(Plan(path)))
    run = api.run(path, out=tmp_path / "run")
    assert scores(run) == [0.5, 1] and run.results()["text"].contains == 0
    heard = [each.prompt for each in server.asked if each.body["model"] == "judge"]
    assert heard and not re.search("truncate|none|" + TEXT[:9], " ".join(heard))


def test_without_gold_the_judge_goes_by_the_full_texts_answer(scenario, server, tmp_path):
    path = scenario(about("gate code", "dock number"), judge=server.end())
    run = api.run(path, out=tmp_path / "run")
    assert scores(run) == [0.5, 1] and run.verdict().none_score == 0


def test_the_judges_failures_are_counted_and_a_resume_mends_them(scenario, server, tmp_path):
    def refusing(heard):
        return Refusal(400, "too long") if "Reply:" in heard.prompt else fair(heard)

    path = scenario(about("dock number", answers=["It is 12"]), judge=server.end())
    server.script = refusing
    text = api.run(path, out=tmp_path / "run").results()["text"]
    assert (text.score, text.failed, text.judge_failed) == (None, 0, 1)
    assert "too long" in api.load(tmp_path / "run").rows()[0]["judge_error"]
    server.script = fair
    text = api.run(out=tmp_path / "run", resume=True).results()["text"]
    assert (text.score, text.judge_failed) == (1, 0)
    with pytest.raises(InputError, match="the judge's model"):
        api.run(out=tmp_path / "run", resume=True, overrides=["judge.model=another"])


def test_a_local_judge_that_cannot_follow_the_form_fails_and_the_run_goes_on(run, tiny):
    done = run(["text"], judge={"model": str(tiny), "backend": "torch"})
    text = done.results["text"]
    assert (text.score, text.judge_failed, text.failed) == (None, text.questions, 0)
    assert api.load(done.folder).verdict().metric == "agreement"


@pytest.mark.parametrize(
    ("judge", "problem"),
    [
        ({"url": "http://judge.invalid/v1", "api_key_env": "A_API_KEY"}, "plain HTTP"),
        ({"url": "https://judge.invalid/v1", "api_key_env": "HOME"}, "ends in _API_KEY"),
        ({"url": "https://judge.invalid/v1", "model": None}, "needs a `model`"),
    ],
)
def test_a_judge_is_held_to_the_rules_of_other_servers(tmp_path, judge, problem):
    judge = {"backend": "openai", "model": "judge", **judge}
    with pytest.raises(InputError, match=problem):
        Plan(write_scenario(tmp_path, "unused", ["text"], judge=judge))


def test_a_plugins_scorer_gives_the_score_and_its_crash_is_placed(scenario, tmp_path, new_process):
    (plugin := tmp_path / "marks.py").write_text(PLUGIN)
    path = scenario(about("gate code", "dock number"), scorer="digits")
    with new_process(), patch.dict(scorers.registry):
        with pytest.raises(InputError, match="--plugin"):
            Plan(path)
        run = api.run(path, out=tmp_path / "run", plugins=[plugin])
    assert scores(run) == [0.25, 0.375]
    assert "marks.py, line 6: ZeroDivisionError" in run.rows()[1]["judge_error"]
