"""A run that is resumed with more methods or documents does only what is new."""

import json

import pytest

from baton.errors import InputError
from baton.study.record.transcript import read_events
from channel import api
from channel.runs.rerun import rerun
from tests.support.local import write_scenario
from tests.support.models import SOURCE

A, B, C = (
    {"context": text, "question": "Who?", "answers": ["Ingrid"]} for text in SOURCE.split(". ")[:3]
)
SHORT = {"truncate": {"budget": 3}}
CHOICE = {"choices": ["Ingrid", "Nobody"], "answers": ["A"]}

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def grow(tmp_path, tiny):
    """Writes the scenario, and starts its run or resumes it."""

    def run(methods, rows, name="out", **settings):
        (tmp_path / "task.jsonl").write_text("\n".join(map(json.dumps, rows)))
        scenario = write_scenario(tmp_path, tiny, methods, task="task.jsonl", **settings)
        return api.run(scenario, out=tmp_path / name, resume=(tmp_path / name).exists())

    return run


def latest_trials(run):
    labels, trials = [info.label for info in run.ledger.start.methods], []
    for event in read_events(run.folder):
        if event.event == "run_started":
            trials = []
        elif event.event == "trial_finished":
            trials.append((event.document, labels[event.method]))
    return sorted(trials)


def answers(run):
    return sorted((row["method"], row["answer"], row["agreement"]) for row in run.rows())


def test_only_what_is_new_is_run_wherever_it_is_listed_and_the_results_are_a_whole_run_s(grow):
    before = grow(["none"], [A, B]).rows()  # `text` runs unasked, after `none`.
    grown = grow(["kv", "none"], [C, A, B])
    assert latest_trials(grown) == [(0, "kv"), (1, "kv"), (2, "kv"), (2, "none"), (2, "text")]
    assert all(row in grown.rows() for row in before)
    assert answers(grown) == answers(grow(["kv", "none"], [C, A, B], "whole"))
    assert len((grown.folder / "results.jsonl").read_text().splitlines()) == 6
    assert api.load(grown.folder).verdict().documents == 3
    assert rerun(grown.folder, []).reproduced


def test_a_run_without_gold_keeps_its_control_when_it_gains_gold(grow):
    unscored = {"context": A["context"], "question": "Who?"}
    grow(["text"], [unscored])
    assert latest_trials(grow(["text"], [B, unscored])) == [(1, "none"), (1, "text")]


def test_what_would_make_old_trials_wrong_is_refused_though_something_was_added(grow):
    transcript = grow(["text", SHORT], [A, B]).folder / "transcript.jsonl"
    before = transcript.read_bytes()
    for naming, methods, rows, settings in [
        ("document 2 was removed", ["text", SHORT, "none"], [A], {}),
        (r"truncate\(budget=3\) was removed", ["text"], [A, B, C], {}),
        ("questions on document 1 changed", ["text", SHORT], [C, A | {"question": "Eh?"}, B], {}),
        ("`answer_tokens` changed from 4 to 5", ["text", SHORT], [A, B, C], {"answer_tokens": 5}),
        ("`prompt` changed .*letter", ["text", SHORT], [A, B, C | CHOICE], {}),
    ]:
        with pytest.raises(InputError, match=naming):
            grow(methods, rows, **settings)
        assert transcript.read_bytes() == before


def test_calibration_text_may_come_with_the_first_method_that_is_fitted(grow):
    grow(["text"], [A])
    fitted = ["text", {"linear_map": {"fit_tokens": 99}}]
    grown = grow(fitted, [A], calibration={"generate": "needles", "tokens": 200})
    assert latest_trials(grown) == [(0, "linear_map(fit_tokens=99)")]
    with pytest.raises(InputError, match="the calibration text changed"):
        grow(fitted, [A], calibration={"generate": "needles", "tokens": 300})


def test_files_that_a_folder_gains_displace_none_of_its_sample(tmp_path, tiny):
    (folder := tmp_path / "notes").mkdir()

    def run(files, documents):
        for number in range(files):
            (folder / f"{number}.txt").write_text(f"Note {number}.")
        task = {"file": "notes", "documents": documents, "questions": ["Which?"]}
        scenario = write_scenario(tmp_path, tiny, ["none"], task=task)
        return api.run(scenario, out=tmp_path / "out", resume=(tmp_path / "out").exists())

    titles = [row["title"] for row in run(files=2, documents=2).rows()]
    grown = run(files=30, documents=3)
    assert [row["title"] for row in grown.rows()][:2] == titles
    assert latest_trials(grown) == [(2, "none"), (2, "text")]


def test_a_file_that_a_folder_has_lost_is_named_and_no_other(tmp_path, tiny):
    (folder := tmp_path / "notes").mkdir()
    for number in range(3):
        (folder / f"{number}.txt").write_text(f"Note {number}.")
    task = {"file": "notes", "questions": ["Which?"]}
    scenario = write_scenario(tmp_path, tiny, ["text"], task=task)
    first = api.run(scenario, out=tmp_path / "out").rows()[0]["title"]
    (folder / first).unlink()
    with pytest.raises(InputError, match=rf"resumed: {first} is no longer among the documents\."):
        api.run(scenario, out=tmp_path / "out", resume=True)
