"""Models that run on their library's own attention: hybrid, recurrent, LongRoPE and multimodal."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from baton.errors import InputError
from baton.models.backends import session
from baton.models.model import Model
from tests.support import models
from tests.support.logits import (
    PHI,
    QUESTION,
    SHORT,
    TEXT,
    assert_close,
    logits_after,
    plain_logits,
)
from tests.support.models import spec

MAMBA_2 = {"mamba_n_heads": 8, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 16}
RECURRENT = {
    "mamba": {"state_size": 8, "intermediate_size": 128},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1, "head_dim": 16},
    "bamba": {"attn_layer_indices": [1], "head_dim": 16, **MAMBA_2},
    "lfm2": {"layer_types": ["conv", "full_attention", "conv"], "head_dim": 16},
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "linear_attention", "full_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
    },
}


@pytest.fixture
def passes(monkeypatch):
    """The number of tokens in each pass of a torch model, as its embeddings see them."""
    lengths, embed = [], torch.nn.Embedding.forward

    def counted(table, ids):
        lengths.append(ids.numel())
        return embed(table, ids)

    monkeypatch.setattr(torch.nn.Embedding, "forward", counted)
    return lengths


@pytest.mark.parametrize("name", RECURRENT)
def test_a_recurrent_model_reads_each_question_in_one_pass(checkpoint, passes, name):
    folder = checkpoint(architecture=name, **RECURRENT[name])
    model, later = Model.load(spec(folder)), QUESTION[::-1]
    prefix = model.extend((), TEXT[:7])
    passes.clear()
    past = model.extend(prefix, TEXT[7:])
    first, asked = logits_after(model, past), model.open([past])
    second = asked.feed({0: later[:-1]}, every=True)
    assert passes == ([105, 104] if name in ("mamba", "jamba") else [93, 5, 4])
    second = torch.cat([second, asked.feed({0: later[-1:]})])
    assert passes[-1] == 1
    assert_close(first, plain_logits(folder, TEXT + QUESTION)[100:])
    assert_close(second, plain_logits(folder, TEXT + later)[100:])


@pytest.mark.parametrize("text", [20, SHORT - 3, SHORT, SHORT + 9])
def test_longrope_gives_the_logits_of_generating(checkpoint, backend, monkeypatch, text):
    monkeypatch.setattr(session, "NATIVE_PASS_TOKENS", 16)
    folder, ids = checkpoint(**PHI), TEXT[: text + 5]
    # Each token of `generate` is chosen as if all before it had just been read in one pass.
    expected = torch.stack([plain_logits(folder, ids[: text + n + 1])[-1] for n in range(5)])
    model = Model.load(spec(folder, backend))
    past = model.extend((), ids[:text])
    answering = model.open([past])
    assert_close(torch.cat([answering.feed({0: [token]}) for token in ids[text:]]), expected)
    assert_close(model.open([past]).feed({0: ids[text:]}), expected[-1:])
    assert_close(logits_after(model, past, ids[text:]), expected)


def test_dynamic_rope_gives_the_library_s_logits_up_to_the_window(checkpoint, backend):
    rope = {"rope_type": "dynamic", "rope_theta": 500.0, "factor": 4.0}
    folder = checkpoint(rope_parameters=rope, max_position_embeddings=105)
    model = Model.load(spec(folder, backend))
    expected = plain_logits(folder, TEXT + QUESTION)[100:]
    assert_close(logits_after(model, model.extend((), TEXT)), expected)


@pytest.mark.parametrize(
    ("wrapper", "language", "vision"),
    [("mistral3", "mistral", "pixtral"), ("gemma3", "gemma3_text", "siglip_vision_model")],
)
def test_a_model_that_also_takes_images_reads_text(tmp_path, wrapper, language, vision):
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "head_dim": 16}
    text = {"vocab_size": models.VOCABULARY, "num_key_value_heads": 1, "num_hidden_layers": 2}
    config = AutoConfig.for_model(
        wrapper,
        text_config={"model_type": language, "initializer_range": 0.12, **shape, **text},
        vision_config={"model_type": vision, "num_hidden_layers": 1, "image_size": 32, **shape},
    )
    torch.manual_seed(0)
    whole = AutoModelForImageTextToText.from_config(config).eval().requires_grad_(False)
    whole.save_pretrained(tmp_path)
    models.tokenizer().save_pretrained(tmp_path)
    model = Model.load(spec(tmp_path))
    with model.backend.clock.timing():
        logits = logits_after(model, model.extend((), TEXT[1:]))
    assert_close(logits, whole(torch.tensor([TEXT[1:] + QUESTION])).logits[0, 99:])


def test_a_model_that_writes_no_text_is_refused(tmp_path):
    AutoConfig.for_model("distilbert").save_pretrained(tmp_path)
    models.tokenizer().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="distilbert model, not a causal language model"):
        Model.load(spec(tmp_path))


def test_mlx_reads_a_long_text_in_chunks_and_without_its_logits(checkpoint, monkeypatch):
    mx = pytest.importorskip("mlx.core")
    monkeypatch.setattr(session, "NATIVE_PASS_TOKENS", 128)
    vocabulary, ids = 2**14, TEXT * 3
    folder = checkpoint(architecture="cohere", head_dim=16, vocab_size=vocabulary)
    model = Model.load(spec(folder, "mlx"))
    held = mx.get_active_memory()
    mx.reset_peak_memory()
    logits = model.open([()]).feed({0: ids})
    assert mx.get_peak_memory() - held < len(ids) * vocabulary * 4 / 3
    assert_close(logits, plain_logits(folder, ids)[-1:])
