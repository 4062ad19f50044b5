"""Latent steps."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from baton.kv.cache import Layer
from baton.methods.latent import latent_rows, readable_rule, realignment
from baton.models.model import Model
from baton.models.model_files import locate
from tests.support.llama_server import SMALL_MODEL
from tests.support.models import spec


@pytest.mark.parametrize(
    ("tied", "kind"), [(False, "matrix"), (True, "matrix"), (False, "expected"), (False, "none")]
)
def test_latent_steps_are_those_of_a_plain_loop(checkpoint, backend, tied, kind):
    folder, ids = checkpoint(tie_word_embeddings=tied), [0, 2, 50, 60, 70]
    model, plain = (
        Model.load(spec(folder, backend)),
        AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False),
    )
    inputs, outputs = plain.get_input_embeddings().weight, plain.lm_head.weight
    matrix = torch.linalg.solve(outputs.T @ outputs + 1e-5 * torch.eye(64), outputs.T @ inputs)
    embeddings = inputs[ids]
    for _ in range(3):
        hidden = plain.model(inputs_embeds=embeddings[None]).last_hidden_state[0, -1:]
        logits = plain.lm_head(hidden)
        unlikely = logits < logits.sort().values[0, -10]
        mean_token = logits.masked_fill(unlikely, -torch.inf).softmax(-1) @ inputs
        thought = {"matrix": hidden @ matrix, "expected": mean_token, "none": hidden}[kind]
        if kind != "expected":
            thought = thought * inputs.norm(dim=1).mean() / thought.norm()
        embeddings = torch.cat([embeddings, thought])
    embeddings = torch.cat([embeddings, inputs[[80, 90]]])
    expected = (
        plain(inputs_embeds=embeddings[None], use_cache=True)
        .past_key_values.layers[2]
        .keys[0, :, 2:]
    )
    past = model.extend((), ids[:2])
    rows = latent_rows(model, past, ids[2:], 3, realignment(model, kind), ending=[80, 90])
    torch.testing.assert_close(rows.layers[2].keys, expected, atol=5e-3, rtol=0)


def test_latent_sends_all_or_only_its_thoughts_and_with_no_steps_is_the_plain_cache(run):
    methods = [{"latent": {"steps": [0, 5]}}, {"latent": {"steps": 5, "send": "latent"}}]
    done = run(methods, fidelity=True)
    tokens = done.ledger.document.tokens
    plain, whole, thoughts = (header.rows[0] for header in done.received("cache"))
    assert (plain, thoughts) == (tokens, 5)
    assert whole > tokens + 5  # The request is sent too.
    assert done.results["latent(steps=0)"].kl < 1e-4 < done.results["latent(steps=5)"].kl


@pytest.mark.parametrize(("ruined", "chosen"), [("matrix", "expected"), ("expected", "matrix")])
def test_the_probe_avoids_a_rule_that_ruins_a_real_models_answers(monkeypatch, ruined, chosen):
    model = Model.load(spec(locate(SMALL_MODEL), "torch"))

    def thought(model, past, request, steps, realign, ending):
        rows = latent_rows(model, past, request, 1, realignment(model, "expected"), ending)
        scale = 20 if realign is realignment(model, ruined) else 1
        return rows.with_layers(Layer(each.keys * scale, each.values) for each in rows.layers)

    monkeypatch.setattr("baton.methods.latent.latent_rows", thought)
    assert readable_rule(model) == chosen


def test_the_rule_that_was_chosen_is_recorded_and_is_the_one_that_ran(run):
    done = run([{"latent": {"steps": 3, "realign": ["auto", "matrix", "expected"]}}], fidelity=True)
    auto, *named = done.results.values()
    chosen = done.facts(auto.method)["realign"]
    assert [each.kl == pytest.approx(auto.kl, rel=1e-3) for each in named] == [
        chosen == "matrix",
        chosen == "expected",
    ]


def test_rows_can_be_selected_after_latent_steps(run):
    assert run([["latent", {"random": {"budget": 9}}]]).ledger.first_error is None
