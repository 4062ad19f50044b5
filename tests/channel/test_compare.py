"""Runs side by side."""

import json

import pytest

from baton.study.comparison import compare_runs
from baton.study.record import events
from baton.study.record.transcript import event_line, read_events
from baton.study.tasks.document import Question
from tests.support.commands import baton, modules_loaded_by
from tests.support.recordings import record_trials


@pytest.fixture
def recorded(tmp_path):
    """Records trials on documents that are told apart by their names, and have two questions."""

    def record(name, documents, asks=("Who?", "When?"), **trials):
        (folder := tmp_path / name).mkdir()
        stream = list(read_events(record_trials(folder, trials)))
        for at, event in enumerate(stream):
            if isinstance(event, events.DocumentStarted):
                questions = [Question(ask=ask, answers=["a"]) for ask in asks]
                own = {"excerpt": documents[event.document], "questions": tuple(questions)}
                stream[at] = event.model_copy(update=own)
        (folder / "transcript.jsonl").write_bytes(b"".join(map(event_line, stream)))
        return folder

    return record


def test_only_shared_questions_are_paired_whatever_their_order(recorded):
    first = recorded("first", "abc", text=[(0, 1, [1, 0]), (0, 2, [0, 0]), (0, 9, [1, 1])])
    second = recorded(
        "second",
        "xba",
        asks=("Why?", "Who?"),
        text=[(0, 50, [0, 0]), (0, 4, [0, 1]), (0, 2, [0, 1])],
        kv=[(0, 1, [1, 1])] * 3,
    )
    comparison = compare_runs([first, second])
    assert [run.shared_questions for run in comparison.runs] == [6, 2]
    text, kv = comparison.methods
    assert [entry.score.mean for entry in text.runs] == pytest.approx([3 / 6, 2 / 6])
    paired = text.runs[1].versus_first
    assert (paired.documents, paired.questions, paired.score_difference.mean) == (2, 2, 0.5)
    assert paired.ttft_ratio.mean == pytest.approx(2, rel=0.01)
    assert kv.runs[0] is None and kv.runs[1].versus_first is None


def test_a_failed_question_is_not_paired(recorded):
    first = recorded("first", "ab", ("Who?",), text=[(0, 1, [1]), (0, 1, [1])])
    second = recorded("second", "ab", ("Who?",), text=[(0, 1, "too long"), (0, 1, [1])])
    entry = compare_runs([first, second]).methods[0].runs[1]
    assert entry.failed == 1 and entry.versus_first.questions == 1
    assert entry.versus_first.score_difference.mean == 0


def test_the_command_gives_every_run_on_one_link_and_says_what_is_not_paired(recorded):
    trials = [(10**6, 1, [1, 0])] * 2
    runs = recorded("[red]1", "ab", text=trials), recorded("2", "cd", text=trials)
    shown = baton("compare", *runs).stdout
    assert "[red]1" in shown and "It shares no question with run 1" in shown
    slow = json.loads(baton("compare", *runs, "--link", "1 Mbit/s, 0ms", "--json").stdout)
    assert [each["ttft_s"] for each in slow["methods"][0]["runs"]] == pytest.approx([9, 9])
    assert "torch" not in modules_loaded_by("compare", *runs, "--json")


def test_bad_input_is_named(recorded, tmp_path):
    run = recorded("run", "a", text=[(0, 1, [1, 0])])
    for arguments, naming in [
        ([run], "two runs or more"),
        ([run, tmp_path], "is not a run"),
        ([run, run, "--link", "pigeon"], "--link is pigeon"),
        ([run, run, "--link", "10 Mbit/s, 40"], "expected a time with its unit"),
    ]:
        done = baton("compare", *arguments)
        assert done.exit_code == 2 and naming in done.stderr
