"""Which settings and weights make a model's fingerprint, so that every library arrives at one."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from baton.lazy import Tensor
from baton.models.architecture import Architecture
from baton.models.fingerprint import Fingerprints, Weights, fingerprints

# Both libraries store these as their files do. Stored blobs rely on their fingerprints.
_STORED_ALIKE = ("llama", "qwen2", "qwen3", "mistral", "smollm3", "granite")
_SETTINGS = (
    *("no_rope_layers", "hidden_act", "rms_norm_eps"),
    *("attention_multiplier", "embedding_multiplier", "residual_multiplier"),
)
_FURTHER_SETTINGS = (
    *("hidden_activation", "layer_norm_eps", "query_pre_attn_scalar", "clip_qkv"),
    *("attn_logit_softcapping", "final_logit_softcapping", "num_experts_per_tok", "norm_topk_prob"),
)
_INCIDENTAL_SETTINGS = {"_name_or_path", "transformers_version", "dtype", "use_cache"}
# A default may be spelled out or left out, and the other keys do not bear on text.
_ROPE_DEFAULTS = {"partial_rotary_factor": 1, "truncate": True}
_INCIDENTAL_TO_ROPE = ("type", "mrope_section", "mrope_interleaved")

_OTHER_TOWERS = re.compile(r"vision|visual|multi_modal|audio|mtp\.")
_IN_LAYER = re.compile(r"layers\.(\d+)\..*")
_REARRANGED = re.compile(r"expert|switch_mlp|moe|router|mlp\.gate\.|conv1d")
ZERO_CENTRED_NORMS = re.compile(r"(layernorm|[qk]_norm|(^|model\.)norm)\.weight$")
"""In Qwen3-Next and Qwen3.5, transformers adds one to these as it runs, and mlx-lm as it loads."""


def model_fingerprints(
    config: Any, architecture: Architecture | None, vocabulary: str, weights: Weights
) -> Fingerprints:
    """The fingerprints of a model. One with no `architecture` has no cache to hand over."""
    # Whether these are stored, or made again on loading, differs from one copy to another.
    derived = ["rotary_emb.inv_freq"]
    if getattr(config, "tie_word_embeddings", False):
        derived.append("lm_head.weight")
    weights = {name: each for name, each in weights.items() if not name.endswith(tuple(derived))}
    text = config.get_text_config()
    if architecture is None:
        # Which of its settings matter is not known, so all of them count.
        every = json.loads(text.to_json_string(use_diff=False))
        settings = {name: every[name] for name in every.keys() - _INCIDENTAL_SETTINGS}
        return fingerprints([settings, vocabulary], weights)
    named = [getattr(text, name, None) for name in _SETTINGS]
    if config.model_type in _STORED_ALIKE and architecture.is_plain:
        named = [config.model_type, config.rope_parameters, *named]
        return fingerprints([named, architecture.shape, vocabulary], weights)
    usual = type(text)()  # A config may also hold settings that its architecture ignores.
    named += [getattr(text, name) for name in _FURTHER_SETTINGS if hasattr(usual, name)]
    # mlx-lm does not read Phi-3's window, and a cache of that model ends within it.
    if architecture.limit.reason and text.model_type != "phi3":
        named.append(architecture.limit.tokens)
    described = [text.model_type, _rope(text.rope_parameters), named, architecture.layers]
    if architecture.recurrence:
        weights = _with_whole_norms(weights)
    return fingerprints([described, architecture.shape, vocabulary], *_language_weights(weights))


def _rope(parameters: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _rope(value) if isinstance(value, dict) else value
        for name, value in parameters.items()
        if name not in _INCIDENTAL_TO_ROPE and value != _ROPE_DEFAULTS.get(name)
    }


def _language_weights(weights: Weights) -> tuple[Weights, list[Weights]]:
    """Those that libraries store alike, without their prefixes, and each layer's others."""
    alike, pools = {}, defaultdict[int, dict[str, Callable[[], Tensor]]](dict)
    for name, fetch in weights.items():
        if _OTHER_TOWERS.search(name):
            continue
        if not (layer := _IN_LAYER.search(name)):
            alike[".".join(name.split(".")[-2:])] = fetch
        elif _REARRANGED.search(name):
            pools[int(layer[1])][name] = fetch
        else:
            alike[layer[0]] = fetch
    return alike, [pools[number] for number in sorted(pools)]


def _with_whole_norms(weights: Weights) -> Weights:
    """The norms as mlx-lm holds them. A convolution's layout tells if they are so already."""
    kernel = next((fetch() for name, fetch in weights.items() if "conv1d.weight" in name), None)
    added = int(kernel is not None and kernel.shape[-1] > 1)
    return {
        name: partial(_plus, added, fetch) if ZERO_CENTRED_NORMS.search(name) else fetch
        for name, fetch in weights.items()
    }


def _plus(added: int, fetch: Callable[[], Tensor]) -> Tensor:
    return (fetch().float() + added).bfloat16()
