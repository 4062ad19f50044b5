"""Times on a clock that only layers move: 1 s for each run, and 100 s more for a new shape."""

import time

import pytest
from transformers.models.gemma3.modeling_gemma3 import Gemma3Attention
from transformers.models.llama.modeling_llama import LlamaAttention

from baton.models.model import Model
from tests.support.logits import NATIVE, TEXT, assert_close, logits_after
from tests.support.models import spec


@pytest.fixture
def layer_runs(monkeypatch):
    runs = []
    monkeypatch.setattr("baton.models.backends.torch_backend.compiles_kernels", lambda *_: True)
    monkeypatch.setattr(time, "perf_counter", lambda: len(runs) + 100.0 * len(set(runs)))

    def counting(forward):
        def counted(module, hidden_states, **others):
            kind = getattr(module, "is_sliding", False)
            runs.append((kind, hidden_states.shape))
            return forward(module, hidden_states, **others)

        return counted

    for attention in (LlamaAttention, Gemma3Attention):
        monkeypatch.setattr(attention, "forward", counting(attention.forward))
    return runs


@pytest.mark.parametrize("settings", [{}, NATIVE["sliding window"]], ids=["plain", "windowed"])
def test_the_first_method_is_not_charged_for_new_shapes(run, checkpoint, layer_runs, settings):
    layers = settings.get("num_hidden_layers", 3)
    done = run(["zstd", "text", "gzip"], model=checkpoint(**settings))
    times = [(first.receiver_s, first.wall_s) for first in done.events("first_token")]
    passes = 2 if settings else 1  # Only plain rows let the question share the text's pass.
    assert times == [(passes * layers, passes * layers)] * 3


def test_a_question_that_shared_the_pass_of_a_text_leaves_no_rows(tiny, backend):
    model = Model.load(spec(tiny, backend))
    prefix = model.extend((), TEXT[:5])
    past, was_asked = model.extend_and_ask(prefix, TEXT[5:], [7, 8, 9])
    assert was_asked
    assert_close(logits_after(model, past), logits_after(model, model.extend(prefix, TEXT[5:])))


def test_the_sender_is_not_charged_for_new_shapes(run, layer_runs):
    done = run([{"summary": {"budget": 4}}, {"summary": {"budget": 5}}])
    trials = [trial for each in done.ledger.finished for trial in each.values()]
    spent = [sum(hop.read_s + hop.blind_s for hop in trial.hops) for trial in trials]
    assert all(first.wall_s < 100 for first in done.events("first_token"))
    assert 0 < max(spent) < 100


def test_only_a_new_shape_is_warmed_up_on_one_layer_and_with_no_effect(tiny, layer_runs):
    model = Model.load(spec(tiny))
    layer_runs.clear()
    with model.backend.clock.timing():
        warmed, again = model.observe((), TEXT), model.observe((), TEXT)
    assert len(layer_runs) == 2 * 1 + 2 * 3
    assert_close(warmed[1:], again[1:])
    assert warmed.rows.layers[0].rows == len(TEXT)
