"""Loading, copying and looking into a transformers model."""

import copy
import sys
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
import transformers
from torch import nn
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
)

from baton.errors import InputError
from baton.models.checkpoint import Checkpoint

# The first release in which recurrent layers other than Mamba-1's were seen to keep their state.
_CHUNKS_SINCE = (5, 27)


def load_model(checkpoint: Checkpoint, folder: str, device: str, dtype: torch.dtype) -> Any:
    """A checkpoint's model with every weight in place. One that also takes images will do."""
    if hasattr(checkpoint.config, "quantization"):
        raise InputError(
            f"{checkpoint.name} is quantized for MLX, and torch cannot load it: use "
            "`backend: mlx`, and name its unquantized twin in `fit_with:` for fitting"
        )
    loader: Any
    if type(checkpoint.config) in MODEL_FOR_CAUSAL_LM_MAPPING:
        loader = AutoModelForCausalLM
    elif type(checkpoint.config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        loader = AutoModelForImageTextToText
    else:
        kind = checkpoint.config.model_type
        raise InputError(f"{checkpoint.name} is a {kind} model, not a causal language model")
    model, loading = loader.from_pretrained(
        folder,
        dtype=dtype,
        trust_remote_code=False,
        use_safetensors=True,
        output_loading_info=True,
    )
    if missing := sorted(loading["missing_keys"]):
        raise InputError(f"{checkpoint.name} lacks {len(missing)} weights, as {missing[0]}")
    return model.to(device).requires_grad_(False)


def copy_sharing_weights(model: Any) -> Any:
    """A model in eval mode with modules and a config of its own, and the same weights' memory.

    No gradient reaches its parameters, or through them the original's.
    """
    shared: dict[int, Any] = {}
    for weight in model.parameters():
        frozen = nn.Parameter(weight.detach(), False) if weight.requires_grad else weight
        shared[id(weight)] = frozen
    for name, buffer in model.named_buffers():
        if not name.endswith("inv_freq"):  # LongRoPE writes to this one during a pass.
            shared[id(buffer)] = buffer
    return copy.deepcopy(model, shared).eval()


def resumes_in_chunks(model: Any) -> bool:
    """Whether the model keeps its state when it is given several more tokens at once."""
    kinds = getattr(model.config.get_text_config(), "layer_types", None) or ()
    if all("attention" in kind and kind != "linear_attention" for kind in kinds):
        return True
    release = tuple(map(int, transformers.__version__.split(".")[:2]))
    # Mamba-1's scan starts from zero, whatever the cache holds.
    mamba_1 = any(hasattr(module, "dt_proj") for module in model.modules())
    return release >= _CHUNKS_SINCE and not mamba_1


def short_rope_tokens(config: Any) -> int:
    """The most tokens for which LongRoPE uses its short factors. Other kinds have no limit."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    if rope.get("rope_type") != "longrope":
        return sys.maxsize
    return int(rope["original_max_position_embeddings"])


def decoder_layers(model: Any) -> Sequence[nn.Module]:
    """The layers of the language model, in the order in which they run."""
    stacks = (each for each in model.get_decoder().modules() if isinstance(each, nn.ModuleList))
    return list(next(stacks, ()))


def layer_kinds(model: Any) -> list[Hashable]:
    """For each layer, a value that is equal for layers that do the same products."""
    named = getattr(model.config.get_text_config(), "layer_types", None) or ()
    return [
        (*named[at : at + 1], *(weight.shape for weight in layer.parameters()))
        for at, layer in enumerate(decoder_layers(model))
    ]


class FarEnoughError(Exception):
    """Ends a pass early."""


@contextmanager
def up_to_last_new_layer(model: Any, kinds: Sequence[Hashable]) -> Iterator[None]:
    """End the pass in this block once a layer of each kind has run: usually after the first."""

    def stop(*_: Any) -> None:
        raise FarEnoughError

    last = decoder_layers(model)[max(map(kinds.index, kinds))]
    with last.register_forward_hook(stop), suppress(FarEnoughError):
        yield
