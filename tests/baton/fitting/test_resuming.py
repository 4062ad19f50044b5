"""A fit goes on after an interruption, and is not done twice."""

import threading
from pathlib import Path

import pytest

from baton.fitting.artefact import Artefact
from channel.runs.plan import Plan
from sender.fitting.fitter import fit_missing
from tests.support.local import write_scenario
from tests.support.models import SOURCE

CALIBRATION = {"text": " ".join(reversed(SOURCE.split())) * 12}


@pytest.fixture
def other(checkpoint):
    return {"model": checkpoint(seed=1, num_hidden_layers=2, num_key_value_heads=1)}


@pytest.mark.parametrize("name", ["c2c", "distilled_map"])
def test_an_interrupted_fit_goes_on_and_ends_as_an_undisturbed_one(
    tmp_path, tiny, other, monkeypatch, name
):
    scenario = write_scenario(
        tmp_path, tiny, [{name: {"fit_steps": 6}}], sender=other, calibration=CALIBRATION
    )
    command, said = Plan(scenario).fit_command(), []
    monkeypatch.setattr("baton.fitting.checkpoint._SAVE_INTERVAL_S", 0)

    def fitted(folder, report):
        monkeypatch.setenv("BATON_CACHE", str(tmp_path / folder))
        fit_missing(command, report)
        (file,) = filter(Path.is_file, (tmp_path / folder).iterdir())
        return Artefact.load(file).digest

    def interrupt(progress):
        if "step 4" in progress.status:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fitted("stopped", interrupt)
    assert fitted("stopped", said.append) == fitted("calm", lambda _: None)
    assert [each.status.partition(" of")[0] for each in said] == [
        f"training: step {n}" for n in (4, 5, 6)
    ]


def test_two_runs_that_need_one_artefact_fit_it_once(tmp_path, tiny, monkeypatch):
    monkeypatch.setenv("BATON_CACHE", str(tmp_path / "cache"))
    command = Plan(
        write_scenario(tmp_path, tiny, ["linear_map"], calibration=CALIBRATION)
    ).fit_command()
    waiting, results = threading.Event(), []
    second = threading.Thread(
        target=lambda: results.append(fit_missing(command, lambda _: waiting.set()))
    )

    def start_the_second(progress):
        if not second.ident:
            second.start()
            assert waiting.wait(30)

    results.append(fit_missing(command, start_the_second))
    second.join()
    assert sorted(each.artefacts[0].cached for each in results) == [False, True]
