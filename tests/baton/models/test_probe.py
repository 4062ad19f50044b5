"""A model that Baton's attention cannot stand in for keeps its text methods, and says why."""

import pytest
from transformers.models.llama import modeling_llama

from baton.errors import InputError
from baton.models.model import Model
from tests.support.logits import QUESTION, TEXT, assert_close, logits_after, plain_logits
from tests.support.models import spec

LATENT = {"kv_lora_rank": 16, "q_lora_rank": None, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8}


def assert_text_only(folder, reason, backend="torch"):
    model = Model.load(spec(folder, backend))
    with pytest.raises(InputError, match=f"text methods only, because .*{reason}"):
        model.require_cache()
    expected = plain_logits(folder, TEXT + QUESTION)[100:]
    assert_close(logits_after(model, model.extend((), TEXT)), expected)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"architecture": "gpt2"}, "no attention with a rotary"),
        ({"architecture": "cohere", "head_dim": 16}, "keys do not turn"),
        ({"architecture": "lfm2", "layer_types": ["conv", "full_attention", "conv"]}, "kind conv"),
        (
            {"architecture": "deepseek_v3", "num_key_value_heads": 4, "head_dim": 8, **LATENT},
            "cannot run it",
        ),
    ],
)
def test_an_architecture_that_baton_cannot_hold_is_refused(checkpoint, settings, reason):
    assert_text_only(checkpoint(**settings), reason)


@pytest.mark.parametrize(
    ("added", "reason"),
    [
        ({"position_bias": 1.0}, "takes `position_bias`"),
        ({"is_causal": False}, "takes `is_causal`"),
        ({"sliding_window": 512}, "window of 512 tokens, but is listed full"),
        ({"softcap": 0.5}, r"logits \d+% off"),
    ],
)
def test_no_argument_of_attention_is_dropped(tiny, monkeypatch, added, reason):
    forward = modeling_llama.LlamaAttention.forward

    def with_more(module, **given):
        return forward(module, **given | (added if "baton_pass" in given else {}))

    monkeypatch.setattr(modeling_llama.LlamaAttention, "forward", with_more)
    assert_text_only(tiny, reason)


def test_the_probe_takes_three_short_passes(tiny, monkeypatch):
    lengths, forward = [], modeling_llama.LlamaRotaryEmbedding.forward

    def counted(module, hidden, position_ids):
        lengths.append(position_ids.numel())
        return forward(module, hidden, position_ids)

    monkeypatch.setattr(modeling_llama.LlamaRotaryEmbedding, "forward", counted)
    assert Model.load(spec(tiny)).shares_past
    assert sorted(lengths) == [5, 6, 10]
