"""Tiny models with each family's kinds of layer, saved as its makers save them."""

import json

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from tests.support.models import VOCABULARY, tokenizer

WINDOW = 16
_SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "initializer_range": 0.12,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": None,
}
_GEMMA = {"sliding_window": WINDOW, "head_dim": 64, "query_pre_attn_scalar": 48}
_EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 32, "num_experts": 3}
_DELTA_RULE = {
    "num_hidden_layers": 3,
    "full_attention_interval": 2,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "head_dim": 64,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 16,
}
_GEMMA_3 = _GEMMA | {
    "num_hidden_layers": 3,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
    },
}
FAMILIES = {
    "gemma2": _GEMMA | {"attn_logit_softcapping": 2.0},
    "gemma3_text": _GEMMA_3,
    "gemma3": _GEMMA_3,
    "gpt_oss": {
        "sliding_window": WINDOW,
        "head_dim": 64,
        "num_local_experts": 3,
        "num_experts_per_tok": 2,
        "max_position_embeddings": 131072,
    },
    "qwen3_5": _DELTA_RULE,
    "qwen3_next": _DELTA_RULE | _EXPERTS | {"shared_expert_intermediate_size": 32},
    "mixtral": {"num_local_experts": 3},
    "qwen3_moe": _EXPERTS | {"head_dim": 32},
    "phi": {},
    "phi3": {"partial_rotary_factor": 0.5},
    "olmo2": {},
    "olmo3": {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]},
}
_TOWER = {"hidden_size": 16, "intermediate_size": 16}
_VISION = {
    "gemma3": _TOWER | {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32},
    "qwen3_5": _TOWER | {"depth": 1, "num_heads": 2, "out_hidden_size": 64},
}


def build_architecture(folder, family, backend="torch", **settings):
    text, kind = _SHAPE | FAMILIES.get(family, {}) | settings, AutoModelForCausalLM
    if family in _VISION:
        kind, text = AutoModelForImageTextToText, {"text_config": text}
        text["vision_config"] = _VISION[family]
    torch.manual_seed(0)
    model = kind.from_config(AutoConfig.for_model(family, **json.loads(json.dumps(text))))
    for name, weight in model.named_parameters():
        if weight.dim() == 1 or "bias" in name:  # As they are made, these would have no effect.
            weight.data += torch.randn_like(weight) * (2 if "sinks" in name else 0.1)
        weight.data = weight.data.bfloat16().float()
    model.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    if (family, backend) == ("gpt_oss", "mlx"):
        _split_experts(folder / "model.safetensors")
    config = json.loads((file := folder / "config.json").read_text())
    _add_older_names(config.get("text_config", config), family)
    file.write_text(json.dumps(config | {"vocab_size": VOCABULARY}))
    return folder


def _add_older_names(config, family):
    """Published checkpoints have these, and mlx-lm reads no others."""
    rope = config["rope_parameters"].get("full_attention", config["rope_parameters"])
    config["rope_theta"] = rope["rope_theta"]
    if "partial_rotary_factor" in rope:
        config["partial_rotary_factor"] = rope["partial_rotary_factor"]
    if rope["rope_type"] != "default":
        config["rope_scaling"] = rope | {"type": rope["rope_type"]}
    if family.startswith("gemma3"):
        config["sliding_window_pattern"] = 2
    if "moe_intermediate_size" in config:
        config.setdefault("num_experts", config.get("num_local_experts"))
    if "linear_conv_kernel_dim" in config:
        config["full_attention_interval"] = 2


def _split_experts(file):
    """mlx-lm reads gpt-oss's experts only in MXFP4, or in its own layout."""
    weights = {}
    for name, weight in load_file(file).items():
        experts, _, part = name.partition(".experts.")
        if not part:
            weights[name] = weight
            continue
        kind, weight = ("bias", weight) if "bias" in part else ("weight", weight.mT)
        halves = {"gate": weight[:, ::2], "up": weight[:, 1::2]}
        for half, each in (halves if "gate_up" in part else {"down": weight}).items():
            weights[f"{experts}.experts.{half}_proj.{kind}"] = each.contiguous()
    save_file(weights, file)
