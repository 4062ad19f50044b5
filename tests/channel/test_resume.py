"""Resuming and rerunning: nothing stale or foreign is mixed in, and nothing is lost."""

import json
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from baton.errors import InputError
from baton.fitting.artefact import Artefact
from baton.plugins import plugin_digest
from baton.steps.step import Step, known_steps
from baton.study.record.ledger import Ledger
from channel import api
from channel.cli import main
from channel.cluster.worker import WorkerInputs
from channel.runs.folder import RunFolder
from channel.runs.pair import RunConfig
from channel.runs.plan import Plan
from channel.runs.recorder import Recorder
from channel.runs.rerun import rerun
from channel.tui.display import Display
from receiver.service import Receiver
from tests.support.local import LocalRun, write_scenario
from tests.support.models import SOURCE

FIXTURES = Path(__file__).parents[1] / "fixtures"
ROWS = [
    {"context": text, "question": "Who?", "answers": ["Ingrid"]} for text in SOURCE.split(". ")[:3]
]
PLUGIN = """
from protocol.messages import Text
from baton import Step
import {name}_helper

class Shout(Step):
    name = "{name}"

    def apply(self, value, desk):
        return Text(text={name}_helper.louder(value.text))
"""

pytestmark = pytest.mark.usefixtures("in_process")


def write_task(file, rows=ROWS):
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def stop_after_first_trial(out):
    transcript = out / "transcript.jsonl"
    lines = transcript.read_bytes().splitlines(keepends=True)
    first = next(at for at, line in enumerate(lines) if b'"trial_finished"' in line)
    transcript.write_bytes(b"".join(lines[: first + 1]))


def record(out):
    return [(out / name).read_bytes() for name in ("transcript.jsonl", "results.jsonl")]


def assert_refused(out, naming, **options):
    before = record(out)
    with pytest.raises(InputError, match=naming) as refusal:
        api.run(out=out, resume=True, **options)
    assert record(out) == before
    return str(refusal.value)


@pytest.fixture
def baton():
    endings = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    handlers = {each: signal.getsignal(each) for each in endings}
    yield lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)))
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def start(tmp_path, tiny):
    """Starts a run whose ends each have a model folder of their own, and stops it early."""

    def started(methods=("text", "none"), whole=False, plugins=(), **settings):
        ends = {
            role: {"model": shutil.copytree(tiny, tmp_path / role)}
            for role in ("sender", "receiver")
        }
        write_task(tmp_path / "task.jsonl")
        scenario = write_scenario(tmp_path, tiny, methods, task="task.jsonl", **ends, **settings)
        out = api.run(scenario, out=tmp_path / "out", plugins=plugins).folder
        if not whole:
            stop_after_first_trial(out)
        return out

    return started


@pytest.fixture
def retrain(checkpoint, tmp_path):
    return lambda role: shutil.copy(checkpoint(seed=7) / "model.safetensors", tmp_path / role)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """A plugin with a file beside it, whose step is named after its own file."""
    monkeypatch.setattr(Step, "registry", dict(known_steps()))
    name = f"shout_{abs(hash(tmp_path))}"
    (tmp_path / f"{name}_helper.py").write_text("louder = str.upper\n")
    (file := tmp_path / f"{name}.py").write_text(PLUGIN.format(name=name))
    return file


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(("role", "other"), [("sender", "receiver"), ("receiver", "sender")])
def test_other_weights_in_the_same_folder_are_refused(start, retrain, role, other, whole):
    out = start(whole=whole)
    retrain(role)
    assert other not in assert_refused(out, f"the {role}'s model .its weights").split(": ", 1)[1]


def test_another_chat_template_is_refused(start, tmp_path):
    out, template = start(), tmp_path / "receiver" / "chat_template.jinja"
    template.write_text(template.read_text().replace("{{ bos_token }}", ""))
    assert_refused(out, "the receiver's chat template changed")


@pytest.mark.parametrize(
    ("field", "name"), [("dtype", "dtype"), ("device", "device"), ("backend", "back end")]
)
def test_a_machine_that_runs_the_model_otherwise_is_refused(start, monkeypatch, field, name):
    out, describe = start(), Receiver.describe
    monkeypatch.setattr(
        Receiver, "describe", lambda *a, **k: describe(*a, **k).model_copy(update={field: "other"})
    )
    assert_refused(out, rf"the receiver's {name} changed from \w+ to other")


def test_a_changed_setting_method_document_or_question_is_named(start, tmp_path):
    out = start(link="lte")
    assert_refused(out, "`link.rtt` changed from 0.05 to 0.04\\.", overrides=["link.rtt=40ms"])
    assert_refused(out, ": the method none was removed; [^;]*none", overrides=["methods.1=kv"])
    changed = [ROWS[0], ROWS[1] | {"context": "Another."}, ROWS[2] | {"answers": ["Nobody"]}]
    write_task(tmp_path / "task.jsonl", changed)
    assert_refused(out, ": document 2 changed; the questions on document 3 changed\\.")


def test_a_step_whose_code_has_changed_is_named(start, monkeypatch):
    out = start()
    monkeypatch.setattr(known_steps()["none"], "version", lambda *_: "edited")
    assert_refused(out, ": the code of the step none changed\\.")


def test_another_artefact_is_refused_and_another_model_is_not_fitted_first(
    start, retrain, tmp_path, monkeypatch
):
    monkeypatch.setenv("BATON_CACHE", str(cache := tmp_path / "cache"))
    calibration = {"generate": "needles", "tokens": 200}
    out = start([{"linear_map": {"fit_tokens": 99}}], calibration=calibration)
    (path,) = cache.glob("*.safetensors")
    fitted = Artefact.load(path)
    replace(fitted, tensors={name: each * 2 for name, each in fitted.tensors.items()}).save(path)
    assert_refused(out, "the artefact linear_map")
    retrain("sender")
    assert_refused(out, "the sender's model")
    assert list(cache.glob("*.safetensors")) == [path]


def test_a_model_that_was_only_moved_is_the_same_model(start, tmp_path):
    out, moved = start(), (tmp_path / "receiver").rename(tmp_path / "moved")
    assert len(api.run(out=out, resume=True, overrides=[f"receiver.model={moved}"]).rows()) == 6


def test_a_worker_with_another_model_is_refused_before_its_trials_are_recorded(start, tmp_path):
    ledger = Ledger.of(start())
    agents = ledger.agents.agents
    other = agents | {"sender": agents["sender"].model_copy(update={"fingerprint": "other"})}
    folder = RunFolder(tmp_path / "cluster", resume=False, record_all=False)
    recorder = Recorder(folder, Display())
    for event in (ledger.start, ledger.agents, ledger.agents):
        recorder.emit(event)
    with pytest.raises(InputError, match="from one worker to another, the sender's model"):
        recorder.emit(ledger.agents.model_copy(update={"agents": other}))
    folder.close(discard=False)


def test_a_complete_run_says_that_nothing_is_left(start, baton):
    out = start(whole=True)
    rows, done = api.load(out).rows(), baton("run", "--resume", "--out", out)
    assert done.exit_code == 0 and "every trial is done already" in done.stderr
    assert api.load(out).rows() == rows and Ledger.of(out).end.status == "done"


def test_a_run_of_0_2_0_is_refused_for_what_it_did_not_record(tmp_path):
    old = shutil.copytree(FIXTURES / "release-0.2.0", tmp_path / "old")
    assert_refused(old / "run", "0.2.0 recorded neither", scenario=old / "released.yaml")


def test_a_last_event_without_its_line_feed_is_kept(start):
    transcript = start() / "transcript.jsonl"
    transcript.write_bytes(transcript.read_bytes().removesuffix(b"\n"))
    api.run(out=transcript.parent, resume=True)
    assert len(api.load(transcript.parent).rows()) == 6
    assert len((transcript.parent / "results.jsonl").read_text().splitlines()) == 6


def test_the_results_hold_no_row_twice_at_any_moment_of_a_resume(start, tmp_path):
    out, moments = start(fidelity=True), []

    class Scorer(Display):
        def show(self, event):
            if event.event == "trial_finished":
                rows = map(json.loads, (out / "results.jsonl").read_text().splitlines())
                moments.append([(row["document"], row["method"]) for row in rows])

    # The first document's `text` is done again, as the reference for `kl`.
    LocalRun(tmp_path / "scenario.yaml", out, resume=True, display=Scorer())
    assert len(moments) == 6 and all(len(rows) == len(set(rows)) for rows in moments)


def test_a_run_s_folder_is_enough_to_resume_it_from_anywhere(baton, tiny, tmp_path, monkeypatch):
    for folder in ("scenarios", "work", "elsewhere"):
        (tmp_path / folder).mkdir()
    write_scenario(tmp_path / "scenarios", "no/such-model", ["none"])
    write_task(tmp_path / "work" / "task.jsonl")
    shutil.copytree(tiny, tmp_path / "work" / "model")
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr("channel.runs.folder._SMALL_PAYLOAD_BYTES", 0)
    sets = ["model=model", "task={file: task.jsonl}", "methods=[text]", "link=lte"]
    options = [f"--set={each}" for each in sets]
    done = baton("run", "../scenarios/scenario.yaml", "--out=out", "--record=all", *options)
    assert done.exit_code == 0, done.stderr
    rows = api.load("out").rows()
    monkeypatch.chdir(tmp_path / "elsewhere")
    for _ in range(2):
        stop_after_first_trial(out := Path("../work/out"))
        assert baton("run", "--resume", "--out", out).exit_code == 0
        assert api.load(out).rows() == rows
    assert rerun(out, []).same == 3


def test_a_run_needs_a_scenario_unless_it_is_resumed(baton, tmp_path):
    for arguments in ([], ["--resume"], ["--out", tmp_path]):
        done = baton("run", *arguments)
        assert done.exit_code == 2 and "name a scenario" in done.stderr
    assert "is not a run" in baton("run", "--resume", "--out", tmp_path).stderr


def test_one_s_own_plugins_are_loaded_again_unless_they_have_changed(start, plugin):
    out = start([plugin.stem], plugins=[plugin])
    assert len(api.run(out=out, resume=True).rows()) == 3
    plugin.with_stem(f"{plugin.stem}_helper").write_text("louder = str.title\n")
    assert_refused(out, f"the plugin .*{plugin.name}.* has changed")
    assert_refused(out, f"the plugin {plugin.name} changed", plugins=[plugin])


def test_a_transcript_from_elsewhere_does_not_choose_what_code_is_run(start, plugin, tmp_path):
    theirs = shutil.copytree(start([plugin.stem], plugins=[plugin]), tmp_path / "theirs")
    assert_refused(theirs, "if you trust them, name them with --plugin")
    assert len(api.run(out=theirs, resume=True, plugins=[plugin]).rows()) == 3


def test_a_rerun_that_compares_nothing_fails(start, baton, monkeypatch):
    monkeypatch.setattr("channel.runs.folder._SMALL_PAYLOAD_BYTES", 0)
    done = baton("replay", start(["text"], whole=True), "--rerun")
    assert done.exit_code == 1 and "Nothing was compared" in done.stdout


def test_a_rerun_on_other_weights_says_so_even_if_the_answers_are_the_same(start, baton, retrain):
    out = start(["sender_alone"], whole=True)
    assert baton("replay", out, "--rerun").exit_code == 0
    retrain("receiver")
    done = baton("replay", out, "--rerun")
    assert done.exit_code == 1 and "same answer" in done.stdout
    assert "not as recorded: the receiver's model" in done.stdout


@pytest.mark.parametrize("progress", [False, True])
def test_python_gives_the_cautions_with_the_progress(tiny, tmp_path, capsys, progress):
    scenario = write_scenario(tmp_path, tiny, ["none"], fit_with=str(tiny))
    api.run(scenario, out=tmp_path / "out", progress=progress)
    assert ("`fit_with` is not used" in capsys.readouterr().err) == progress


def test_a_worker_gets_a_plugin_with_the_files_that_it_imports(start, plugin, monkeypatch):
    run = Ledger.of(start([plugin.stem], plugins=[plugin])).start
    plan = Plan(run.invocation.scenario, plugins=[plugin])
    config = RunConfig(run, plan.sender_setup({}), plan.receiver_setup({}))
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(get=bytes))
    (arrived,) = WorkerInputs.of(config, put=bytes).unpack().sender.plugins
    assert Path(arrived).parent != plugin.parent and plugin_digest(arrived) == plugin_digest(plugin)
