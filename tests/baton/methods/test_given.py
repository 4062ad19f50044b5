"""A ready-made hand-off from a column."""

import json

import pytest

from baton.errors import InputError
from baton.methods.controls import WholeText
from tests.support.local import LocalRun, write_scenario
from tests.support.models import QUESTIONS, SOURCE

BRIEFS = ["Ingrid had the watch.", "Use 7391."]


def task(tmp_path, *briefs):
    rows = [
        {"context": SOURCE, "Planner's brief": brief, **question}
        for question, brief in zip(QUESTIONS, briefs, strict=True)
    ]
    (file := tmp_path / "task.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return {"file": file}


def given(**settings):
    return {"given": {"column": "planner's brief", **settings}}


def test_it_reaches_the_receiver_by_the_link_alone_and_no_other_method(run, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(WholeText, "apply", lambda _, text, context: seen.append(context) or text)
    methods = [given(), ["text", "text"], [given(), "zstd"]]
    done = run(methods, task=task(tmp_path, "", BRIEFS[0]))
    assert [message.text for message in done.received("text")] == [SOURCE, BRIEFS[0], SOURCE]
    assert done.received("compressed")[0].text_carried() == BRIEFS[0]
    assert [context.given for context in seen] == [{}, {}]
    assert BRIEFS[0] not in repr(done.agents["receiver"].commands)


def test_each_question_may_have_its_own_which_is_sent_once_it_is_asked(run, tmp_path):
    done = run([given(aware=True)], task=task(tmp_path, *BRIEFS))
    assert [message.text for message in done.received("text")] == [SOURCE, *BRIEFS]
    assert QUESTIONS[0]["ask"] not in repr(done.agents["sender"].commands)


@pytest.mark.parametrize(
    ("briefs", "method", "problem"),
    [
        (BRIEFS, given(), "line 2: an earlier row .* `aware: true`"),
        ([BRIEFS[0], " "], given(aware=True), "line 2: there is no hand-off"),
        (BRIEFS, "given", "line 1: there is no hand-off in a column `given`"),
        (BRIEFS, given(column="ask", aware=True), "is read as the task's"),
        (BRIEFS, ["text", given()], "cannot follow"),
    ],
)
def test_a_missing_or_doubtful_one_is_refused_before_the_run(
    run, tmp_path, briefs, method, problem
):
    with pytest.raises(InputError, match=problem):
        run([method], task=task(tmp_path, *briefs))


def test_a_run_is_not_resumed_with_another(tmp_path, tiny, in_process):
    scenario = write_scenario(tmp_path, tiny, [given()], task=task(tmp_path, BRIEFS[0], ""))
    LocalRun(scenario, tmp_path / "run")
    task(tmp_path, BRIEFS[1], "")
    with pytest.raises(InputError, match=r"hand-off of given.* for document 1 changed"):
        LocalRun(scenario, tmp_path / "run", resume=True)
