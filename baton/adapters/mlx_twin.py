"""An mlx-lm model's weights in a transformers model, which fitting needs for its gradients."""

from typing import Any

import mlx.core as mx
import torch
import transformers
from mlx.utils import tree_flatten
from torch import Tensor

from baton.errors import InputError
from baton.models.backends.devices import native_dtype
from baton.models.backends.mlx_arrays import to_torch
from baton.models.checkpoint import Checkpoint
from baton.models.identity import ZERO_CENTRED_NORMS


def transformers_twin(model: Any, checkpoint: Checkpoint) -> Any:
    """The same model on the CPU, dequantized."""
    dtype = native_dtype("cpu")
    weights = _dense_weights(model, dtype)
    _join_experts(weights)
    if checkpoint.architecture.recurrence:
        for name, weight in weights.items():
            if ZERO_CENTRED_NORMS.search(name):
                weights[name] = weight - 1
            elif name.endswith("conv1d.weight"):
                weights[name] = weight.mT
    architecture = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(checkpoint.config)]
    twin, loading = architecture.from_pretrained(
        None, config=checkpoint.config, state_dict=weights, dtype=dtype, output_loading_info=True
    )
    if missing := loading["missing_keys"]:
        raise InputError(
            f"{checkpoint.name} cannot be fitted on, since mlx-lm has no {min(missing)}: use a "
            "method that needs no artefact, such as `packed`"
        )
    return twin


def _dense_weights(model: Any, dtype: torch.dtype) -> dict[str, Tensor]:
    arrays = dict(tree_flatten(model.parameters()))
    for name, module in model.named_modules():
        if "scales" in module:
            packed = module.weight, arrays.pop(f"{name}.scales"), arrays.pop(f"{name}.biases", None)
            settings = module.group_size, module.bits, module.mode
            arrays[f"{name}.weight"] = mx.dequantize(*packed, *settings)
    # Each is let go once it is converted, so that MLX never holds them all dequantized.
    return {
        name.replace("block_sparse_moe", "mlp"): to_torch(arrays.pop(name)).to(dtype)
        for name in list(arrays)
    }


def _join_experts(weights: dict[str, Tensor]) -> None:
    """transformers holds the experts' gate and up projections as one tensor."""
    for name in list(weights):
        mlp, _, tail = name.partition(".switch_mlp.")
        if tail == "gate_proj.weight":
            gate, up, down = (
                weights.pop(f"{mlp}.switch_mlp.{part}_proj.weight")
                for part in ("gate", "up", "down")
            )
            weights[f"{mlp}.experts.gate_up_proj"] = torch.cat([gate, up], 1)
            weights[f"{mlp}.experts.down_proj"] = down
        experts, _, kind = name.partition(".gate_proj.")
        if experts.endswith(".experts"):  # gpt-oss interleaves the two, and has inputs first.
            gate, up, down = (
                weights.pop(f"{experts}.{part}_proj.{kind}") for part in ("gate", "up", "down")
            )
            joined, suffix = torch.stack([gate, up], 2).flatten(1, 2), "_bias"
            if kind == "weight":
                joined, down, suffix = joined.mT, down.mT, ""
            weights[f"{experts}.gate_up_proj{suffix}"] = joined
            weights[f"{experts}.down_proj{suffix}"] = down
