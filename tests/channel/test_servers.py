"""Whole runs with an OpenAI-compatible server at either end."""

import json
import threading
import time
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

from baton.errors import InputError
from channel import api
from channel.cli import main
from channel.runs.dry_run import forecast
from channel.runs.plan import Plan
from channel.runs.rerun import rerun
from tests.support.chat_server import Refusal, Stream, helpful, scripted
from tests.support.local import LocalRun

KEY = "sk-made-up-for-this-test"
PRICE = {"input": 2, "output": 10}
FACTS = {"gate code": "4417", "berth number": "62", "crane limit": "380", "night rate": "95"}
TEXT = " ".join(f"The {name} is {value}. Gulls circle above it." for name, value in FACTS.items())
QUESTIONS = [{"ask": f"What is the {name}?", "answers": [value]} for name, value in FACTS.items()]
RETRIEVE = {"retrieve": {"budget": 10}}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("baton.servers.retries._FIRST_WAIT_S", 0.001)
    with scripted() as running:
        yield running


@pytest.fixture
def write(tmp_path, server):
    """Writes a scenario with the scripted server at each end that is not given."""

    def written(methods, **settings):
        task = {"text": TEXT, "questions": QUESTIONS}
        scenario = {"sender": server.end(), "receiver": server.end(), "task": task, **settings}
        path = tmp_path / "served.yaml"
        path.write_text(json.dumps({**scenario, "methods": methods}, default=str, indent=1))
        return path

    return written


@pytest.fixture
def served(write, tmp_path, in_process):
    return lambda methods, **settings: LocalRun(write(methods, **settings), tmp_path / "out")


def test_every_text_method_runs_with_a_server_at_both_ends(served):
    budgeted = {"summary": 12, "evidence": 64, "references": 64, "truncate": 8, "retrieve": 10}
    methods = [{name: {"budget": budget}} for name, budget in budgeted.items()]
    done = served([*methods, "text", "zstd", "gzip", "none", "sender_alone"])
    scores = {label.partition("(")[0]: each.contains for label, each in done.results.items()}
    whole = dict.fromkeys(["text", "zstd", "gzip", "evidence", "references", "retrieve"], 1)
    assert scores == {**whole, "sender_alone": 1, "summary": 0.25, "truncate": 0.25, "none": 0}
    assert done.results["sender_alone"].receiver_tokens_in == 0


def test_a_local_model_works_opposite_a_server(served, tiny, classifier):
    local = {"model": tiny, "backend": "torch"}
    methods = [{"summary": {"budget": 4}}, {"llmlingua": {"budget": 9, "checkpoint": classifier}}]
    done = served(methods, sender=local)
    assert [each.failed for each in done.results.values()] == [0, 0]
    assert done.results["summary(budget=4)"].sender_tokens_out == 4


def test_a_server_works_opposite_a_local_model(served, tiny):
    done = served([{"summary": {"budget": 12}}], receiver={"model": tiny, "backend": "torch"})
    assert [each.text for each in done.received("summary")] == ["The gate code is 4417."]
    assert not done.ledger.first_error


def test_neither_end_is_charged_for_failed_attempts(served, server, monkeypatch):
    def every_other_fails(heard):
        return helpful(heard) if heard.is_probe or len(server.asked) % 2 == 0 else Refusal(503)

    monkeypatch.setattr(time, "perf_counter", lambda: float(len(server.asked)))
    server.script = every_other_fails
    task = {"text": TEXT, "questions": QUESTIONS[:1]}
    done = served([{"summary": {"budget": 12}}], task=task)
    trial = done.ledger.finished[0][0]
    assert (trial.hops[0].blind_s, trial.first_token.receiver_s) == (1, 1)
    assert trial.first_token.wall_s == 2


def test_a_conversation_reaches_both_servers_as_turns(served, server, tmp_path):
    said = [("user", "The gate code is 4417."), ("assistant", "Noted.")]
    messages = [{"role": role, "content": text} for role, text in said]
    row = {"messages": messages, "question": QUESTIONS[0]["ask"], "answers": ["4417"]}
    (tmp_path / "chat.jsonl").write_text(json.dumps(row))
    server.script = lambda heard: Stream(["4417"])
    done = served([{"summary": {"budget": 8}}, "text"], task={"file": "chat.jsonl"})
    roles = [[message["role"] for message in each.body["messages"]] for each in server.asked]
    assert roles == [["user", "assistant", "user"], ["user", "assistant", "user"], ["user"]]
    assert done.results["text"].exact == 1


def test_a_named_tokenizer_counts_the_budget(served, server, tiny):
    from tokenizers import Tokenizer

    done = served([{"truncate": {"budget": 8}}], receiver=server.end(tokenizer=tiny))
    counter = Tokenizer.from_file(str(tiny / "tokenizer.json"))
    assert len(counter.encode(done.received("text")[-1].text, add_special_tokens=False)) == 8


def test_the_cost_is_the_servers_own_bill_and_the_cheapest_is_named(served, server):
    ends = {role: server.end(price=PRICE) for role in ("sender", "receiver")}
    done = served(["text", RETRIEVE, {"summary": {"budget": 12}}], **ends)
    results = done.results.values()
    read, written = sum(each.tokens for each in server.asked), 3 * len(QUESTIONS) + 5
    assert sum(each.receiver_tokens_in + each.sender_tokens_in for each in results) == read
    assert sum(each.cost for each in results) == pytest.approx((2 * read + 10 * written) / 1e6)
    verdict = api.load(done.folder).verdict()
    assert verdict.cheapest == "retrieve(budget=10)"
    assert "The cheapest method that reaches the bar is retrieve" in verdict.sentences[0]
    assert CliRunner().invoke(main, ["report", str(done.folder)]).exit_code == 0


def test_a_local_receiver_counts_text_but_not_a_cache(run):
    done = run(["text", "kv", "none"], receiver={"price": {"input": 1e6, "output": 0}})
    text, kv, none = done.results.values()
    assert kv.receiver_tokens_in == none.receiver_tokens_in > 0
    assert text.receiver_tokens_in == kv.receiver_tokens_in + text.source_tokens * text.questions
    assert text.cost == text.receiver_tokens_in
    assert run(["none"]).results["none"].cost is None


def test_a_dry_run_estimates_the_cost_and_contacts_nobody(write, server):
    ends = {role: server.end(price=PRICE) for role in ("sender", "receiver")}
    scenario = write([RETRIEVE, {"summary": {"budget": 12}}], **ends)
    expected = forecast(Plan(scenario))
    retrieve, summary, text = expected.methods
    assert 0 < retrieve.cost < text.cost and summary.sender_tokens_out == 12
    assert expected.cost == pytest.approx(retrieve.cost + summary.cost + text.cost)
    shown = CliRunner().invoke(main, ["run", str(scenario), "--dry-run"]).output
    assert "cost: about 0.00" in shown and f"127.0.0.1:{server.server_port}, which will" in shown
    assert not server.heard


def test_untimed_questions_go_together_up_to_the_setting(served, server):
    together, lock, under_way, most = threading.Barrier(2, timeout=10), threading.Lock(), [], []

    def in_pairs(heard):
        is_untimed = heard.prompt.startswith("The")
        with lock:
            under_way.append(heard)
            most.append((is_untimed, len(under_way)))
        if is_untimed:
            together.wait()
        with lock:
            under_way.remove(heard)
        return helpful(heard)

    server.script = in_pairs
    task = {"text": TEXT, "questions": [*QUESTIONS, {"ask": "Why?"}]}
    served(["text"], task=task, receiver=server.end(concurrency=2))
    assert set(most) == {(False, 1), (True, 1), (True, 2)}


def test_a_batch_spans_documents_and_each_keeps_its_own_record(served, server, tmp_path):
    rows = [
        {"context": f"The gate code is {code}.", "question": f"What is the gate code? {at}"}
        | {"answers": [str(code)]}
        for code, questions in enumerate([2, 3, 1, 4, 2, 2])
        for at in range(questions)
    ]
    (tmp_path / "task.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = served(["text", "none"], task={"file": "task.jsonl"}, receiver=server.end(concurrency=5))
    assert done.answers("text") == [row["answers"][0] for row in rows]
    assert api.load(done.folder).results() == done.results
    assert done.results["none"].bytes_down < done.results["text"].bytes_down
    assert "The gate code is 1." in server.asked[2].prompt  # Before the first's untimed questions.


@pytest.mark.parametrize("reply", ["Here are the facts: none.", '{"items": []}', '{"facts": [1]}'])
def test_an_ignored_schema_fails_its_trial(served, server, reply):
    server.script = lambda h: Stream([reply]) if "response_format" in h.body else helpful(h)
    done = served([{"evidence": {"budget": 64}}, "text"])
    assert "ignored the JSON schema" in done.ledger.first_error
    assert done.answers("text")[0] == "4417"


def test_facts_that_are_cut_off_or_invented_are_left_out(served, server):
    facts = [("gate code", "4417"), ("gate code", "9999"), ("berth number", "62")]
    whole = json.dumps({"facts": [{"entity": e, "attribute": "is", "value": v} for e, v in facts]})
    cut = Stream([whole[:-5]], "length")
    server.script = lambda heard: cut if "response_format" in heard.body else helpful(heard)
    (sent,) = served([{"evidence": {"budget": 64}}]).received("evidence")
    assert [fact["value"] for fact in json.loads(sent.text)["facts"]] == ["4417"]


def test_a_budget_holds_even_if_the_server_ignores_it(served, server):
    server.script = lambda heard: Stream(["one two three four five six"])
    (sent,) = served([{"summary": {"budget": 3}}]).received("summary")
    assert sent.text == "one two three"


def test_a_lost_server_ends_the_run_in_one_line_and_it_can_be_resumed(
    write, server, tmp_path, in_process
):
    out = str(tmp_path / "out")
    server.script = lambda heard: helpful(heard) if len(server.asked) < 6 else None
    ended = CliRunner().invoke(main, ["run", str(write(["text", "zstd"])), "--out", out])
    assert ended.exit_code == 1 and "cannot be reached" in ended.output
    assert f"To go on: baton run --resume --out {out}" in ended.output
    server.script, server.heard = helpful, []
    done = api.run(out=out, resume=True, overrides=["receiver.concurrency=1"])
    assert [each.contains for each in done.results().values()] == [1, 1]
    assert len(server.asked) == len(QUESTIONS)


def test_real_agents_load_no_torch_and_a_refused_key_is_written_nowhere(
    write, server, tmp_path, tiny, monkeypatch
):
    monkeypatch.setenv("WORKER_API_KEY", KEY)
    libraries = []

    def revoking(heard):
        if len(server.asked) <= 1 + len(QUESTIONS):
            return helpful(heard)
        for child in psutil.Process().children():
            if {"sender", "receiver"} & set(child.cmdline()):
                libraries.append(" ".join(each.path for each in child.memory_maps()))
        return Refusal(401, f"{heard.headers['authorization']} was revoked")

    server.script, out = revoking, tmp_path / "out"
    end = server.end(api_key_env="WORKER_API_KEY", tokenizer=tiny)
    scenario = write([{"evidence": {"budget": 64}}], sender=end, receiver=end)
    ended = CliRunner().invoke(main, ["run", str(scenario), "--out", str(out)])
    assert ended.exit_code == 1 and "refused the key in WORKER_API_KEY" in ended.output
    assert len(libraries) == 2 and not any("libtorch" in each for each in libraries)
    written = [file.read_bytes() for file in Path(out).rglob("*") if file.is_file()]
    assert KEY not in ended.output and not any(KEY.encode() in each for each in written)


def test_a_transcript_cannot_have_its_server_contacted(served):
    with pytest.raises(InputError, match="--rerun contacts none"):
        rerun(served(["text"]).folder, [])


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"url": None}, "needs the server's `url`"),
        ({"url": "127.0.0.1:8080"}, "no web address"),
        ({"url": f"https://me:{KEY}@worker.invalid/v1"}, "no password"),
        ({"url": f"https://worker.invalid/v1?key={KEY}"}, "no query"),
        ({"api_key_env": "HOME"}, "ends in _API_KEY"),
        ({"api_key_env": KEY}, "ends in _API_KEY"),
        ({"api_key_env": "A_API_KEY", "url": "http://127.0.0.1.invalid/v1"}, "over plain HTTP"),
        ({"dtype": "float32"}, "`dtype` has no effect with `backend: openai`"),
        ({"backend": "torch"}, "`url` has no effect with `backend: torch`"),
        ({"price": {"input": 1}}, "output` is missing"),
    ],
)
def test_a_bad_end_is_refused_at_load_without_repeating_a_secret(write, server, settings, problem):
    with pytest.raises(InputError, match=problem) as refusal:
        Plan(write(["text"], receiver=server.end(**settings)))
    assert KEY not in str(refusal.value)


def test_caches_and_kl_are_refused_at_load(write, tiny):
    with pytest.raises(InputError, match="kv sends a KV cache, but the receiver's `backend"):
        Plan(write(["text", "kv"], sender={"model": tiny}))
    with pytest.raises(InputError, match="kv sends a KV cache, but the sender's `backend"):
        Plan(write(["text", "kv"], receiver={"model": tiny}))
    with pytest.raises(InputError, match="`kl` needs all the logits"):
        Plan(write(["text"], fidelity=True))


def test_a_real_llama_server_answers_and_lists_facts(served, llama_server):
    end = {"backend": "openai", "url": f"{llama_server.url}/v1", "model": "small"}
    task = {"text": TEXT, "questions": QUESTIONS[:2]}
    methods = ["text", {"evidence": {"budget": 32}}]
    done = served(methods, sender=end, receiver=end, task=task, answer_tokens=12)
    assert not done.ledger.first_error
    assert done.results["text"].contains == 1
    assert done.results["evidence(budget=32)"].sender_tokens_out <= 32
