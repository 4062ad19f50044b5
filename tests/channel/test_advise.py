"""`baton advise`, from the command to the recommendation."""

import json
import re
import time
from pathlib import Path

import numpy as np
import pytest

from baton.fitting.artefact import Artefact
from baton.fitting.store import artefact_origin, cache_path
from baton.methods.transform import Transform
from baton.models.checkpoint import Checkpoint
from baton.models.spec import ModelSpec
from baton.study.drafting.questions import Drafter
from baton.study.record.ledger import Ledger
from baton.study.report.sample import Sample
from channel.advice.scenario import Request, propose
from channel.runs.pair import Pair
from channel.runs.plan import Plan
from tests.support.chat_server import Refusal, Stream, helpful, scripted
from tests.support.commands import baton, modules_loaded_by
from tests.support.models import SOURCE

FILLER = "Nothing else of note happened on that shift. "

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """A working directory with a task, whose every answer is in its document's last sentence."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BATON_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("channel.advise.write_page", lambda *_, **__: None)
    rows = [
        {
            "context": f"{FILLER * 30}The gate code is {code}.",
            "question": "What is the gate code?",
            "answers": [str(code)],
        }
        for code in range(100, 108)
    ]
    Path("task.jsonl").write_text("\n".join(map(json.dumps, rows)))


@pytest.fixture
def server(monkeypatch):
    """Each method's first token is taken to come at a set time, whatever the machine's load."""
    measured = Sample.first_token_times

    def set_times(sample, method, given):
        seconds = {"text": 1, "summary(budget=128)": 3}.get(method, 0.2)
        return np.full_like(measured(sample, method, given), seconds)

    monkeypatch.setattr(Sample, "first_token_times", set_times)
    with scripted() as running:
        yield running


def advise_at(server, *more):
    return baton(
        "advise", "task.jsonl", "--model=scripted", "--url", server.url, "--out=out", *more
    )


def test_it_finds_the_method_that_works_and_names_those_that_it_dropped(server):
    done = advise_at(server, "--min-quality=50%", "--json")
    assert done.exit_code == 0, done.stderr
    verdict = json.loads(done.stdout)["verdict"]
    assert (verdict["recommended"], verdict["confident"]) == ("retrieve(budget=64)", True)
    dropped = {each["method"]: each for each in verdict["dropped"]}
    assert dropped["summary(budget=128)"]["documents"] == 3
    assert dropped["summary(budget=128)"]["reason"]
    assert "dropped summary(budget=128): " in done.stderr
    assert "a server takes and gives only text" in done.stderr
    assert baton("replay", "out").exit_code == 0

    assert baton("run", "--resume", "--out=out").exit_code == 0
    whole = Ledger.of(Path("out"))
    assert not whole.dropped and whole.trials_done == 8 * len(whole.start.methods)


@pytest.mark.parametrize(("stop", "status"), [("Ctrl-C", 130), ("the limit", 0)])
def test_a_stop_gives_the_answer_so_far_and_a_resume_goes_on(server, monkeypatch, stop, status):
    work, clock = Pair.work, time.monotonic

    def stopping(pair, job):
        work(pair, job)
        if job.number == 1 and stop == "Ctrl-C":
            raise KeyboardInterrupt
        if job.number == 1:
            patch.setattr(time, "monotonic", lambda: clock() + 3600)

    with monkeypatch.context() as patch:
        patch.setattr(Pair, "work", stopping)
        done = advise_at(server, "--minutes=30", "--documents=3")
    assert done.exit_code == status and "baton advise --resume --out out" in done.stderr
    assert "Send text" in done.stdout and "about 2 documents" in done.stdout
    resumed = baton("advise", "--resume", "--out=out", "--set=task.documents=4", "--json")
    assert json.loads(resumed.stdout)["verdict"]["documents"] == 4


def test_a_folder_without_questions_gets_some_even_after_ctrl_c_while_they_are_drafted(monkeypatch):
    def script(heard):
        if len(messages := heard.body["messages"]) == 1:
            return helpful(heard)
        code = re.search(r"gate code is (\d+)", messages[-1]["content"])
        return Stream([f"Question: What is the gate code?\nAnswer: {code[1]}" if code else "None."])

    def interrupt(*_):
        raise KeyboardInterrupt

    Path("notes").mkdir()
    for code in (17, 23):
        Path(f"notes/{code}.md").write_text(f"The gate code is {code}. {FILLER * 2}")
    with scripted(script) as server:
        with monkeypatch.context() as patch:
            patch.setattr(Drafter, "draft", interrupt)
            done = baton(
                "advise", "notes", "--model=scripted", "--url", server.url, "--out=notes/out"
            )
        assert done.exit_code == 130 and "--resume" in done.stderr
        result = json.loads(
            baton("advise", "--resume", "--out=notes/out", "--minutes=9", "--json").stdout
        )
    assert Ledger.of(Path("notes/out")).start.sample.files == 2  # None is the run's own.
    scores = {each["method"]: each["score"] for each in result["methods"]}
    assert (scores["text"], scores["none"], result["verdict"]["documents"]) == (1, 0, 2)
    assert "What is the gate code?,23" in Path("notes/out/questions.csv").read_text()


def test_a_model_that_fails_the_probe_goes_on_with_text_methods(checkpoint):
    model = checkpoint(architecture="cohere", head_dim=16)
    Path("one.json").write_text(json.dumps([{"context": SOURCE, "question": "Who?"}]))
    done = baton("advise", "one.json", "--model", model, "--set=answer_tokens=2", "--out=out")
    assert done.exit_code == 0 and "works with text methods only" in done.stderr, done.output
    assert not any(info.sends_cache for info in Plan("out/scenario.yaml").methods)


def test_with_no_recommendation_it_says_why_and_fails():
    def too_long(heard):
        return helpful(heard) if heard.is_probe else Refusal(400, "too long")

    with scripted(too_long) as server:
        done = advise_at(server, "--documents=1", "--set=methods=[text]")
    assert done.exit_code == 1 and "text failed on every document" in done.stdout


def test_a_local_model_tries_caches_fits_nothing_and_leaves_its_scenario(tiny, monkeypatch):
    questions = [{"context": SOURCE, "question": "Who?", "answers": ["Ingrid"]}]
    Path("one.json").write_text(json.dumps(questions))
    options = ["--model", tiny, "--set=answer_tokens=2", "--set=link.rtt=3ms", "--json"]
    result = json.loads(baton("advise", "one.json", *options).stdout)
    labels = [each["method"] for each in result["methods"] if not each["failed"]]
    assert "kv" in labels and "`transform` was not tried" in result["fit_prospect"]
    assert not list(Path("cache").glob("*.safetensors"))
    monkeypatch.chdir(tiny)
    plan = Plan(result["scenario"])
    assert [info.label for info in plan.methods] == labels
    assert (plan.settings.link.rtt, plan.settings.answer_tokens) == (0.003, 2)


def test_the_fitted_codec_is_tried_only_if_asked_for_or_cached_for_this_model(tiny, checkpoint):
    def methods(model=tiny, **options):
        request = Request(Path("task.jsonl"), str(model), **options)
        return propose(request).settings["methods"]

    assert "transform" not in methods() and "transform" in methods(fit=True)
    models = {"receiver": Checkpoint.load(ModelSpec(name="tiny", folder=str(tiny)))}
    origin = artefact_origin(Transform(), models, ())
    Path("cache").mkdir(exist_ok=True)
    Artefact({}, kind="transform", origin=origin).save(cache_path("transform", origin))
    assert "transform" in methods() and "transform" not in methods(checkpoint(seed=7))
    assert "kv" not in methods(sender=str(checkpoint(seed=7)))


def test_bad_input_is_named_and_leaves_nothing_behind(tiny):
    Path("mine").mkdir()
    Path("mine/scenario.yaml").write_text("mine")
    usual = ["task.jsonl", "--model", tiny]
    for arguments, naming in [
        (["--model", tiny], "name a folder, a glob or a file"),
        (["task.jsonl", "--sender", tiny], "name a model with --model"),
        (["nowhere", "--model", tiny], "error: there is no file"),
        ([*usual, "--link=pigeon"], "error: `link` is 'pigeon'"),
        ([*usual, "--minutes=0"], "--minutes is 0"),
        ([*usual, "--url=nowhere"], "`url` is no web address"),
        ([*usual, "--set=prompt={question}{question}"], "--set prompt"),
        ([*usual, "--set=methods=[wrong_document]", "--documents=1"], "two or more"),
        ([*usual, "--out=mine"], "would be overwritten"),
        ([*usual, "--resume", "--out=mine"], "--resume takes --out"),
    ]:
        done = baton("advise", *arguments)
        assert done.exit_code == 2 and naming in done.stderr, done.stderr
    assert not list(Path().glob("runs/*")) and Path("mine/scenario.yaml").read_text() == "mine"


def test_help_loads_no_model_library(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    assert not {"torch", "transformers", "mlx"} & modules_loaded_by("advise", "--help")


def test_text_answers_first_wherever_it_is_listed_so_that_the_judge_can_go_by_it(server):
    row = {"context": f"{FILLER}The gate code is 17.", "question": "What is the gate code?"}
    Path("task.jsonl").write_text(json.dumps(row))
    ends = dict.fromkeys(("sender", "receiver", "judge"), server.end())
    settings = {**ends, "task": {"file": "../task.jsonl"}, "methods": [{"retrieve": {"budget": 9}}]}
    Path("out").mkdir()
    Path("out/scenario.yaml").write_text(json.dumps(settings))
    Path("out/transcript.jsonl").touch()
    done = baton("advise", "--resume", "--out=out", "--json")
    assert json.loads(done.stdout)["methods"][0]["score"] == 1


def test_what_is_set_is_kept_beside_the_controls():
    request = Request(Path("task.jsonl"), "m", url="http://127.0.0.1/v1")
    settings = propose(request, ["task.questions={draft: 2}", "methods=[gzip]"]).settings
    assert "questions_per_document" not in settings["task"]
    assert settings["methods"] == ["text", "none", "gzip"]


def test_a_key_in_a_named_file_is_warned_of_and_a_stop_repeats_the_options(server):
    row = {"context": f"Use sk-{'Ab1' * 15}.", "question": "What is the gate code?"}
    Path("task.jsonl").write_text(json.dumps(row))
    done = advise_at(server, "--minutes=1e-9", "--min-quality=50%", "--no-text")
    assert "an access token in 1 of 1 document" in done.stderr
    assert "--resume --out out --min-quality 50% --no-text" in done.stderr


def test_the_folder_of_the_documents_cannot_be_the_runs(server):
    Path("notes").mkdir()
    Path("notes/a.md").write_text(FILLER)
    done = baton("advise", "notes", "--model=scripted", "--url", server.url, "--out=notes")
    assert done.exit_code == 2 and "holds the documents" in done.stderr
    assert [each.name for each in Path("notes").iterdir()] == ["a.md"]


def test_a_resume_tries_again_what_failed_and_takes_up_the_method(server):
    def refuses_summaries(heard):
        return Refusal(400, "busy") if "Summarise" in heard.prompt else helpful(heard)

    server.script = refuses_summaries
    done = advise_at(server, "--documents=2", "--set=methods=[summary: {budget: 9}]")
    assert "it failed where text answered" in done.stdout
    server.script = helpful
    result = json.loads(baton("advise", "--resume", "--out=out", "--json").stdout)
    assert [(each["questions"], each["failed"]) for each in result["methods"]] == [(2, 0)] * 3


def test_a_fit_that_would_not_be_tried_is_refused(tiny):
    done = baton("advise", "task.jsonl", "--model", tiny, "--fit", "--link=radio")
    assert done.exit_code == 2 and "--fit has no effect" in done.stderr
