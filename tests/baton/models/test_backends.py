"""Baton's attention against the library's own, on both back ends."""

from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM

from baton.errors import InputError, TrialError
from baton.kv.affine import dequantize, quantize
from baton.kv.cache import Layer, PackedCache, PackedLayer
from baton.models.architecture import LayerKind
from baton.models.backends import cpu_bfloat16, session
from baton.models.backends.base import Group, Pass, Stretch
from baton.models.decoding import Writer, decode_all
from baton.models.model import Model
from tests.support.logits import (
    NATIVE,
    QUESTION,
    TEXT,
    assert_close,
    logits_after,
    plain_logits,
)
from tests.support.models import spec

SCALED = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 256}
PLAIN = {
    "llama": {},
    "llama with its own theta": {"rope_parameters": {"rope_type": "default", "rope_theta": 300.0}},
    "llama3 RoPE": {
        "rope_parameters": {
            **SCALED,
            "rope_type": "llama3",
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
        }
    },
    "qwen2 with yarn": {
        "architecture": "qwen2",
        "head_dim": 16,
        "rope_parameters": {**SCALED, "rope_type": "yarn"},
    },
    "qwen3": {"architecture": "qwen3"},
    "mistral": {"architecture": "mistral", "sliding_window": None},
    "smollm3": {"architecture": "smollm3", "no_rope_layer_interval": 2},
    "granite": {
        "architecture": "granite",
        "head_dim": 16,
        "attention_multiplier": 0.3,
        "logits_scaling": 2.0,
        "embedding_multiplier": 1.5,
        "residual_multiplier": 0.7,
    },
}


@pytest.fixture
def model(tiny, backend):
    return Model.load(spec(tiny, backend))


@pytest.mark.parametrize("name", PLAIN | NATIVE)
def test_a_prefill_in_parts_gives_the_logits_of_the_library(checkpoint, backend, name):
    folder = checkpoint(**(PLAIN | NATIVE)[name])
    model = Model.load(spec(folder, backend))
    assert model.shares_past == (name != "recurrent")
    past = model.extend(model.extend((), TEXT[:7]), TEXT[7:])
    expected = plain_logits(folder, TEXT + QUESTION)[len(TEXT) :]
    assert_close(logits_after(model, past), expected)
    assert_close(logits_after(model, past), expected)  # The first use left it as it was.


@pytest.mark.parametrize("name", PLAIN)
def test_rotating_keys_gives_those_of_a_later_prefill(checkpoint, name):
    model = Model.load(spec(checkpoint(**PLAIN[name])))
    (early,) = model.extend((), TEXT[:20])
    nothing = [layer.take(torch.zeros(2, 0, dtype=torch.long)) for layer in early.layers]
    _, late = model.extend((replace(early.with_layers(nothing), next_position=300),), TEXT[:20])
    for index, (before, after) in enumerate(zip(early.layers, late.layers, strict=True)):
        assert_close(
            model.checkpoint.rope.rotate(before.keys, torch.tensor(300), index), after.keys
        )


def test_a_batch_over_several_pasts_writes_what_each_would_alone(model, monkeypatch):
    monkeypatch.setattr(session, "GROUP_SEQUENCES", 2)
    monkeypatch.setattr(model.backend, "pass_tokens", 7)
    first, second = model.extend((), TEXT[:30]), model.extend((), TEXT[30:50])
    pasts = [first, first, first, second, (), first]
    prompts = [
        [7, 8, 9][n % 3 > 1 :] + list(range(200 + n, 201 + 2 * n)) for n in range(len(pasts))
    ]

    def written(pasts, prompts):
        writers = [Writer(3 + len(prompt) % 3, frozenset()) for prompt in prompts]
        decode_all(model.open(pasts), prompts, writers)
        return [writer.tokens for writer in writers]

    alone = [written([c], [p])[0] for c, p in zip(pasts, prompts, strict=True)]
    assert written(pasts, prompts) == alone


@pytest.mark.parametrize("name", ["llama", "sliding window"])
def test_what_is_rewound_is_forgotten(checkpoint, backend, name):
    model = Model.load(spec(checkpoint(**(PLAIN | NATIVE)[name]), backend))
    past = model.extend((), TEXT)
    both = model.open([past, past])
    both.feed({0: QUESTION[:3], 1: [QUESTION[0], 97, 96]})
    both.feed({0: [99, 98]})
    both.rewind(0, 2)
    assert_close(both.feed({0: QUESTION[2:]}, every=True), logits_after(model, past)[2:])


def test_a_pruned_cache_gives_the_logits_of_a_full_one_with_those_rows_masked(model):
    (cache,) = model.extend((), TEXT)
    torch.manual_seed(0)
    kept = [torch.rand(2, 100).topk(count).indices.sort().values for count in (40, 12, 16)]
    pruned = cache.with_layers(map(Layer.take, cache.layers, kept))
    masks = [torch.full((2, 100), -torch.inf).scatter(1, rows, 0) for rows in kept]
    masked = cache.with_layers(
        replace(layer, bias=mask) for layer, mask in zip(cache.layers, masks, strict=True)
    )
    assert pruned.next_position == 100
    assert_close(logits_after(model, (pruned,)), logits_after(model, (masked,)))
    assert not torch.allclose(logits_after(model, (pruned,)), logits_after(model, (cache,)), 0.1)


def test_masking_rows_agrees_with_the_library_s_mask(tiny, model):
    (cache,) = model.extend((), TEXT)
    kept = torch.arange(0, 100, 7)
    pruned = cache.with_layers(layer.take(kept.expand(2, -1)) for layer in cache.layers)
    visible = torch.ones(105, 105, dtype=torch.bool).tril()
    visible[100:, :100] = torch.isin(torch.arange(100), kept)
    plain = AutoModelForCausalLM.from_pretrained(tiny).requires_grad_(False)
    expected = plain(torch.tensor([TEXT + QUESTION]), attention_mask=visible[None, None]).logits
    assert_close(logits_after(model, (pruned,)), expected[0, 100:])


def test_unequal_layers_take_a_question_in_one_pass_as_token_by_token(model):
    (cache,) = model.extend((), TEXT)
    lengths = zip(cache.layers, (40, 12, 70), strict=True)
    ragged = cache.with_layers(layer.take(torch.arange(n).expand(2, -1)) for layer, n in lengths)
    stepwise = model.open([(ragged,)])
    one_by_one = torch.cat([stepwise.feed({0: [token]}) for token in QUESTION])
    assert_close(logits_after(model, (ragged,)), one_by_one)


def test_both_back_ends_show_the_same_queries_and_keep_the_cache(tiny):
    pytest.importorskip("mlx_lm")
    on_torch, on_mlx = Model.load(spec(tiny)), Model.load(spec(tiny, "mlx"))
    past = on_torch.extend((), TEXT)
    assert_close(
        on_mlx.observe(past, QUESTION, True)[1:], on_torch.observe(past, QUESTION, True)[1:]
    )
    assert past[0].layers[0].rows == len(TEXT)


@pytest.mark.parametrize("bits", [2, 5, 8])
def test_mlx_attends_on_packed_rows_as_on_their_dense_values(tiny, bits):
    pytest.importorskip("mlx_lm")
    model = Model.load(spec(tiny, "mlx"))
    prefix, cache = model.extend(model.extend((), TEXT[:5]), TEXT[5:])
    packed = [
        PackedLayer(quantize(layer.keys, 8, 64), quantize(layer.values, bits, 32))
        for layer in cache.layers
    ]
    dense = cache.with_layers(Layer(dequantize(p.keys), dequantize(p.values)) for p in packed)
    assert_close(
        logits_after(model, (prefix, PackedCache(tuple(packed), cache.next_position))),
        logits_after(model, (prefix, dense)),
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("form", ["dense", "biased", "packed"])
def test_mlx_attends_accurately_in_16_bits_when_logits_are_in_the_thousands(dtype, form):
    mx = pytest.importorskip("mlx.core")
    from baton.models.backends.mlx_arrays import to_mlx, to_torch
    from baton.models.backends.mlx_attention import LayerView, Quantized, Rows, attend

    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 1, 41, 64).to(getattr(torch, dtype))
    queries[..., 0] = keys[..., 0] = 124  # As a key bias gives: logits near 124² / 8.
    queries, keys, values = map(to_mlx, (queries[:, -1:], keys, values))
    cached = Rows(keys[:, :-1], values[:, :-1])
    if form == "biased":
        cached = cached._replace(mask=mx.zeros((1, 1, 40), keys.dtype))
    if form == "packed":
        words, scales, biases = packed = mx.quantize(cached.keys, 64, 8)
        cached = cached._replace(keys=Quantized(packed, 64, 8))
        exact = mx.dequantize(words, scales.astype(mx.float32), biases.astype(mx.float32), 64, 8)
        all_keys = mx.concatenate([exact, keys[:, -1:]], axis=1)
    else:
        all_keys = keys
    stretch = Stretch(Group(()), slice(0, 1), torch.zeros(1, dtype=torch.long))
    mask = mx.zeros((1, 1), keys.dtype)
    view = LayerView(
        Pass([0], [40], [stretch], [0]), [[[cached]]], [mask], LayerKind("full", 0), None
    )
    found = attend(queries[None], keys[None, :, -1:], values[None, :, -1:], view, 1 / 8)
    inputs = (to_torch(each).float() for each in (queries, all_keys, values))
    expected = torch.nn.functional.scaled_dot_product_attention(*inputs)
    assert (to_torch(found)[0] - expected).norm() < 0.02 * expected.norm()


def test_bfloat16_stays_close_to_float32(tiny, backend):
    half = Model.load(spec(tiny, backend, "bfloat16"))
    logits = logits_after(half, half.extend((), TEXT))
    assert logits.dtype == torch.bfloat16
    expected = plain_logits(tiny, TEXT + QUESTION)[len(TEXT) :]
    torch.testing.assert_close(logits.float(), expected, atol=0.25, rtol=0)


def test_attention_by_products_is_fused_attention_and_declines_large_logits(monkeypatch):
    monkeypatch.setattr(cpu_bfloat16, "_LOGITS_AT_ONCE", 1)
    torch.manual_seed(0)
    (queries, keys, values), mask = torch.randn(3, 2, 150, 16).bfloat16(), torch.randn(150, 150)
    fused = torch.nn.functional.scaled_dot_product_attention(queries, keys, values, mask)
    found = cpu_bfloat16.attend_by_products(queries, keys, values, mask.bfloat16(), 0.25)
    torch.testing.assert_close(found, fused, atol=0.05, rtol=0)
    assert cpu_bfloat16.attend_by_products(queries, keys + 99, values, mask.bfloat16(), 1) is None


def test_an_mlx_quantized_checkpoint_runs_on_mlx_and_is_refused_by_torch(quantized, tiny):
    model = Model.load(spec(quantized, "mlx"))
    expected = plain_logits(tiny, TEXT + QUESTION)[len(TEXT) :]
    logits = logits_after(model, model.extend((), TEXT))
    torch.testing.assert_close(logits, expected, atol=0.25, rtol=0)
    with pytest.raises(InputError, match="quantized for MLX"):
        Model.load(spec(quantized))


def test_a_text_that_is_too_long_is_refused_with_both_lengths(model):
    with pytest.raises(TrialError, match=r"1,025 tokens.*at most 1,024"):
        model.extend((), [5] * 1025)


def test_a_missing_device_is_named(tiny, backend):
    with pytest.raises(InputError, match="cannot use the device tpu9"):
        Model.load(spec(tiny, backend).model_copy(update={"device": "tpu9"}))
