from unittest.mock import Mock, patch

import pytest
import torch
from transformers import AutoModelForCausalLM

from baton.errors import InputError
from baton.methods.attention_matching import blocks, fit
from baton.selection.replay import replay_scores
from baton.steps.step import known_steps
from tests.support.models import QUESTIONS

METHODS = ["kvzip", "attention_matching"]


def test_replay_scores_are_the_peaks_of_the_library_s_attention_weights(context, tiny):
    cache, prompt = context.prefill(context.source), context.prompt
    ids, start = cache.tokenized.ids, len(prompt.prefix)
    assert start <= 4  # So the softmax over sinks, chunk and replay is the model's own.
    request = (
        context.checkpoint.encode("\n\nRepeat the previous context exactly.") + prompt.turn_end
    )
    plain = AutoModelForCausalLM.from_pretrained(tiny, attn_implementation="eager").requires_grad_(
        False
    )
    weights = plain(
        torch.tensor([prompt.prefix + ids + request + ids]), output_attentions=True
    ).attentions
    end = start + len(ids)
    expected = torch.cat(weights)[..., end:, start:end].unflatten(1, (2, 2)).amax((2, 3))
    torch.testing.assert_close(
        replay_scores(context.model, prompt, cache), expected, atol=1e-4, rtol=0
    )
    in_chunks = replay_scores(context.model, prompt, cache, chunk_tokens=16)
    assert in_chunks.shape == expected.shape and in_chunks.min() > 0


@pytest.mark.parametrize("name", METHODS)
def test_evicted_rows_are_absent_from_the_wire_and_the_rest_arrive_as_they_were(run, backend, name):
    ends, step = {"backend": backend}, {name: {"budget": 12}}
    done = run([step, [step, {"packed": {"bits": 8}}]], sender=ends, receiver=ends, fidelity=True)
    raw, packed = done.results.values()
    counts = [count for layer in done.received("cache")[0].head_rows for count in layer]
    row_bytes = 2 * 64 * 2 + 2 * (name == "attention_matching")
    assert len(set(counts)) > 1 and 0 < raw.bytes_down - 12 * 6 * row_bytes < 500
    assert packed.bytes_down < 0.6 * raw.bytes_down and packed.kl == pytest.approx(raw.kl, rel=0.15)
    context, state = done.agents["sender"].agent.context, done.agents["receiver"].agent.state
    kept = known_steps()[name](budget=12).apply(context.prefill(context.source), context)
    received = done.agents["receiver"].agent._engine._prefilled[1].past
    question = {0: state.prompt.question(QUESTIONS[0]["ask"])}
    sent, arrived = (
        state.model.open([each]).feed(question) for each in (kept.with_prefix, received)
    )
    torch.testing.assert_close(arrived, sent, atol=0.15, rtol=0)


@pytest.mark.parametrize("name", METHODS)
def test_a_full_budget_is_the_plain_cache_and_one_row_is_enough(run, name):
    done = run([{name: {"budget": ["100%", 9999, 1]}}], fidelity=True)
    whole, more, least = done.results.values()
    assert whole.kl < 1e-4 and more.kl < 1e-4 and least.kl > 0 and not least.failed


def test_replay_scores_do_not_depend_on_how_many_queries_are_taken_at_once(context, monkeypatch):
    job = context.model, context.prompt, context.prefill(context.source), 50
    whole = replay_scores(*job)
    monkeypatch.setattr("baton.selection.replay.weights_at_once", lambda _: 1)
    torch.testing.assert_close(replay_scores(*job), whole)


def test_a_text_of_several_chunks_is_matched_better_than_its_rows_are_selected(run, checkpoint):
    short_window = checkpoint(max_position_embeddings=256)
    methods = [{name: {"budget": "25%"}} for name in METHODS]
    fitting = Mock(wraps=fit._fit_values)
    with patch.object(fit, "_fit_values", fitting), patch.object(blocks, "BLOCK_ROWS", 16):
        done = run(methods, model=short_window, fidelity=True)
    assert max(len(call.args[1]) for call in fitting.call_args_list) > 1
    selected, fitted = done.results.values()
    assert 0 < fitted.kl < selected.kl


def test_uniform_heads_all_keep_the_budget(run):
    done = run([{"attention_matching": {"budget": 9, "heads": "uniform"}}])
    assert done.received("cache")[0].head_rows == ((9, 9),) * 3


@pytest.mark.parametrize("later", ["kivi", "cachegen", "transform", {"snapkv": {"budget": 4}}])
def test_what_cannot_take_ragged_heads_is_refused_when_the_scenario_loads(run, later):
    with pytest.raises(InputError, match="cannot follow kvzip"):
        run([[{"kvzip": {"budget": 9}}, later]])
