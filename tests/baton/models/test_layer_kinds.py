"""Windows, recurrences, sinks, soft caps, partial RoPE and experts, against each library's own."""

from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM

from baton.errors import TrialError
from baton.kv.attention import causal_attention
from baton.models.backends import torch_carried, torch_kernels
from baton.models.model import Model
from tests.support.architectures import FAMILIES, WINDOW
from tests.support.logits import PHI, QUESTION, SHORT, TEXT, assert_close, logits_after
from tests.support.models import spec

CARRYING = ["gemma3_text", "gpt_oss", "qwen3_5"]


def librarys_logits(model, ids):
    return model.backend.run_native(ids, 0, None, len(ids))[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gives_its_library_s_logits_past_the_window(
    family_folder, backend, monkeypatch, family
):
    monkeypatch.setattr(torch_carried, "_BLOCK_TOKENS", 20)
    monkeypatch.setattr(torch_kernels, "_LOGITS_AT_ONCE", 2000)
    model = Model.load(spec(family_folder(family, backend), backend))
    assert model.cache_obstacle is None
    model.backend.pass_tokens = 50
    past, later = model.extend(model.extend((), TEXT[:7]), TEXT[7:]), QUESTION[::-1]
    batch = model.open([past, past[:1], past])
    first = batch.feed({0: QUESTION[:4], 1: TEXT[7:40], 2: later[:1]})
    second = batch.feed({0: QUESTION[4:], 2: later[1:]}, every=True)
    # mlx-lm leaves out Gemma 2's windows, and rounds gpt-oss's YaRN.
    reference = (
        Model.load(spec(family_folder(family))) if family in ("gemma2", "gpt_oss") else model
    )
    asked, other = (librarys_logits(reference, TEXT + each) for each in (QUESTION, later))
    assert_close(first, torch.stack([asked[103], asked[39], other[100]]))
    assert_close(second, torch.cat([asked[104:], other[101:]]))
    batch.rewind(2, 0)
    batch.rewind(0, 2)
    assert_close(batch.feed({0: QUESTION[2:], 2: QUESTION}), asked[[104, 104]])


@pytest.mark.parametrize("family", CARRYING)
def test_a_method_sees_only_the_full_layers(family_folder, family):
    model = Model.load(spec(family_folder(family)))
    seen = model.observe((), TEXT)
    assert [layer.rows for layer in seen.rows.layers] == [len(TEXT)] * len(seen.queries) == [100]
    assert all(getattr(each, "rows", WINDOW - 1) == WINDOW - 1 for each in seen.rows.carried)


@pytest.mark.parametrize("family", ["gemma2", "gpt_oss"])
def test_scorers_see_the_weights_that_a_soft_cap_or_sinks_leave(family_folder, backend, family):
    seen = Model.load(spec(family_folder(family, backend), backend)).observe((), TEXT)
    folder = family_folder(family)
    eager = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    expected = eager(torch.tensor([TEXT]), output_attentions=True).attentions[1][0]
    assert_close(causal_attention(seen.queries[0], seen.rows, 0).flatten(0, 1), expected)


def test_gradients_reach_a_cache_through_recurrent_layers(family_folder):
    model = Model.load(spec(family_folder("qwen3_5")), gradients=True)
    (cache,) = model.extend((), TEXT[:20])
    (layer,), nudge = cache.layers, torch.randn_like(cache.layers[0].values)

    def loss(size):
        nudged = cache.with_layers([replace(layer, values=layer.values + size * nudge)])
        session = model.open([(nudged,)])
        session.feed({0: QUESTION})
        return session.feed({0: [9]})[0, 0] + session.feed({0: QUESTION})[0, 1]

    (slope,) = torch.autograd.grad(loss(size := torch.zeros((), requires_grad=True)), size)
    torch.testing.assert_close(slope, (loss(0.01) - loss(-0.01)) / 0.02, atol=0.01, rtol=0.02)


@pytest.mark.parametrize(
    ("settings", "limit", "reason"),
    [
        (PHI, SHORT, "LongRoPE"),
        ({"architecture": "mistral", "sliding_window": 32}, 31, "all have a sliding window"),
    ],
)
def test_past_its_limit_a_model_reads_text_and_refuses_a_cache(
    checkpoint, backend, settings, limit, reason
):
    model = Model.load(spec(checkpoint(**settings), backend))
    assert (model.cache_obstacle, model.checkpoint.cache_window) == (None, limit)
    text, expected = limit - 5, librarys_logits(model, TEXT[: limit + 1])[-1:]
    (read,) = model.extend((), TEXT[:text])
    assert_close(model.open([(read,)]).feed({0: TEXT[text : limit + 1]}), expected)
    received = model.open([(replace(read),)])
    within = received.feed({0: TEXT[text:limit]})
    assert_close(within, librarys_logits(model, TEXT[:limit])[-1:])
    with pytest.raises(TrialError, match=f"at most {limit} tokens.*{reason}"):
        received.feed({0: [5]})
    assert logits_after(model, model.extend((read,), TEXT[text:])).isfinite().all()
