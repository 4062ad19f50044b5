"""Traces with tool calls, as each API saves them."""

import csv
import json

import pytest

from baton.errors import InputError
from baton.study.tasks.task import Task
from baton.text.source import turns_of
from tests.support import traces

TURNS = [
    ("tools", json.dumps([traces.TOOL])),
    ("system", traces.SYSTEM),
    ("user", traces.ASKED),
    ("assistant", traces.LOOKING),
    ("call", '{"name": "gate_code", "arguments": {"gate": 1, "note": "café"}}'),
    ("call", '{"name": "gate_code", "arguments": {"gate": 2.5, "note": "7"}}'),
    *(("result", each) for each in traces.RESULTS),
    ("assistant", traces.SAID),
]
FORMATS = [traces.openai, traces.anthropic, traces.responses, traces.sharegpt]


def said(path):
    return [turns_of(each.text, each.turns) for each in Task(file=path).load(len)]


def read(tmp_path, *messages):
    (file := tmp_path / "trace.jsonl").write_text("\n".join(map(json.dumps, messages)))
    (turns,) = said(file)
    return turns


@pytest.mark.parametrize("trace", FORMATS)
def test_every_format_gives_the_same_turns_alone_or_in_a_folder(tmp_path, trace):
    (file := tmp_path / "trace.json").write_text(json.dumps(trace(), indent=1))
    assert said(file) == said(tmp_path) == [TURNS]


@pytest.mark.parametrize("empty", ["", " ", None, []])
def test_an_empty_turn_is_left_out(tmp_path, empty):
    said = [("user", "Hi"), ("assistant", empty), ("user", empty), ("assistant", "Hello")]
    messages = ({"role": role, "content": content} for role, content in said)
    assert read(tmp_path, *messages) == [said[0], said[-1]]


def test_a_trace_may_be_a_message_to_a_line(tmp_path):
    assert read(tmp_path, *traces.openai()["messages"]) == TURNS[1:]


def test_a_trace_may_be_a_cell_as_python_prints_it(tmp_path):
    trace = traces.anthropic()
    with (tmp_path / "table.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [[*trace, "question"], [traces.SYSTEM, *[*trace.values()][1:], "?"]]
        )
    assert said(tmp_path / "table.csv") == [TURNS]


def test_faulty_arguments_empty_results_and_errors_are_kept(tmp_path):
    failure = {"type": "tool_result", "content": "No such gate.", "is_error": True}
    assert read(
        tmp_path,
        {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": '{"a'}},
        {"role": "function", "name": "f", "content": ""},
        {"role": "user", "content": [failure]},
        {"role": "tool", "content": {"codes": [7391]}},
    ) == [
        ("call", '{"name": "f", "arguments": "{\\"a"}'),
        ("result", ""),
        ("result", "Error: No such gate."),
        ("result", '{"codes": [7391]}'),
    ]


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        ({"role": "assistant", "tool_calls": [{"function": {}}]}, "with its `name`"),
        ({"role": "tool", "content": [{"type": "image", "source": {}}]}, "has an image"),
        ({"role": "assistant", "text": "Hello"}, "some text in `content`"),
        ({"role": "critic", "content": "No."}, "role: expected"),
    ],
)
def test_a_bad_message_is_refused_with_its_number(tmp_path, message, problem):
    with pytest.raises(InputError, match=rf"trace.jsonl: messages\.1.*{problem}"):
        read(tmp_path, {"role": "user", "content": "Hi"}, message)


@pytest.mark.parametrize(
    "respond", [lambda m: m, lambda m: {"choices": [{"message": m}]}, lambda m: {"output": [m]}]
)
def test_a_logged_request_is_read_with_its_response(tmp_path, respond):
    request = traces.openai()
    logged = {"id": 1, "response": respond(request["messages"].pop()), "request": request}
    assert read(tmp_path, logged) == TURNS and said(tmp_path) == [TURNS]


def test_conversations_may_be_bare_lists_or_a_history_or_a_batch(tmp_path):
    messages = traces.openai()["messages"]
    for value in ([messages], {"history": messages}, {"body": {"messages": messages}}):
        assert read(tmp_path, value) == TURNS[1:]


def test_a_log_has_no_questions_just_because_some_conversations_end_with_the_user(tmp_path):
    done = traces.openai()["messages"]
    unanswered = [*done, {"role": "user", "content": "Thanks!"}]
    for logged, has_questions in [([unanswered, done[1:]], False), ([unanswered], True)]:
        (file := tmp_path / "log.json").write_text(json.dumps([{"messages": m} for m in logged]))
        assert Task(file=file).material(len).has_questions == has_questions
