"""Sending the whole cache, and which models can."""

import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM

from baton.errors import InputError
from tests.support.models import QUESTIONS, SOURCE

ASK = QUESTIONS[0]["ask"]


def test_a_whole_cache_answers_as_the_text_does(run, backend):
    # The space that ends the source could merge with what follows it.
    task = {"text": "The gate code is \u00a0 7391 and the", "questions": QUESTIONS}
    full_budgets = [{name: {"budget": "100%"}} for name in ("recent", "snapkv", "pyramid")]
    ends = {"backend": backend}
    done = run(["text", "kv", *full_budgets], task=task, fidelity=True, sender=ends, receiver=ends)
    for method, result in done.results.items():
        assert result.kl < 1e-4 and done.answers(method) == done.answers("text")
    assert done.facts("kv")["attention"] == "dense"


@pytest.mark.parametrize(("sender", "receiver"), [("torch", "mlx"), ("mlx", "torch")])
def test_a_cache_crosses_between_back_ends(run, sender, receiver):
    pytest.importorskip("mlx_lm")
    methods = ["kv", {"packed": {"bits": [8, 2]}}, "none"]
    done = run(methods, fidelity=True, sender={"backend": sender}, receiver={"backend": receiver})
    whole, eight, two, nothing = (result.kl for result in done.results.values())
    assert whole < 0.01 and whole < eight < 0.02 and eight < two < nothing
    assert done.facts("packed(bits=8)")["attention"] == ("packed" if receiver == "mlx" else "dense")


def test_kl_is_that_of_a_plain_teacher_forced_pass(run, tiny):
    done = run(["none", "text"], fidelity=True)
    state = done.agents["receiver"].agent.state
    plain = AutoModelForCausalLM.from_pretrained(tiny).requires_grad_(False)
    prefix, question = state.prompt.prefix, state.prompt.question(ASK)
    full = prefix + state.model.checkpoint.encode(SOURCE) + question
    answer = plain.generate(torch.tensor([full]), max_new_tokens=4, do_sample=False)[0, len(full) :]
    with_text, without = (
        plain(torch.tensor([ids + answer.tolist()])).logits[0, -5:-1].log_softmax(-1)
        for ids in (full, prefix + question)
    )
    expected = (with_text.exp() * (with_text - without)).sum(-1).mean()
    assert done.rows[0]["kl"] == pytest.approx(float(expected), rel=1e-3)


def test_measuring_kl_changes_no_answer_and_shows_no_unasked_method(run):
    methods = [{"recent": {"budget": 9}}, "none"]
    measured, plain = run(methods, fidelity=True), run(methods)
    assert list(measured.results) == list(plain.results)
    assert [row["answer"] for row in measured.rows] == [row["answer"] for row in plain.rows]


def test_a_foreign_cache_is_refused_unless_it_is_the_declared_control(run, checkpoint):
    done = run(["kv", "identity", "text"], sender={"model": checkpoint(seed=1)}, fidelity=True)
    assert "the fingerprints differ" in done.rows[0]["error"]
    assert [result.failed for result in done.results.values()] == [2, 0, 0]
    assert done.results["identity"].kl > 0.01


def test_a_base_model_sends_after_the_receiver_s_prefix(run, tiny, tmp_path):
    base = shutil.copytree(tiny, tmp_path / "base")
    (base / "chat_template.jinja").unlink()
    assert run(["kv"], sender={"model": base}, fidelity=True).results["kv"].kl < 1e-4


@pytest.mark.parametrize(
    ("method", "model", "reason"),
    [
        ("packed", {"head_dim": 96}, "head size .* 96; `group: 32` fits"),
        ("packed", {"head_dim": 80}, "no group size fits"),
        ("kv", {"architecture": "cohere", "head_dim": 16}, "keys do not turn"),
        ("kv", {"architecture": "mamba"}, "text methods only"),
    ],
)
def test_a_model_that_a_cache_method_cannot_use_is_refused_at_the_start(
    run, checkpoint, method, model, reason
):
    with pytest.raises(InputError, match=reason):
        run([method], model=checkpoint(**model))
    text_methods = ["text", {"summary": {"budget": 3}}, {"references": {"budget": 20}}]
    assert run(text_methods, model=checkpoint(**model), fidelity=True).ledger.first_error is None


@pytest.mark.parametrize(
    ("method", "sender", "reason"),
    [
        ("kv", {"corpus": "quite other words"}, "their tokenizers differ"),
        ("identity", {"num_hidden_layers": 2}, "identity needs caches of one shape"),
    ],
)
def test_a_pair_that_cannot_share_a_cache_is_refused(run, checkpoint, method, sender, reason):
    with pytest.raises(InputError, match=reason):
        run([method], sender={"model": checkpoint(**sender)})
