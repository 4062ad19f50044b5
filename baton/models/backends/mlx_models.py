"""Loading an mlx-lm model, and making copies of it that Baton may change."""

import copy
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import mlx.core as mx
from mlx_lm import utils
from mlx_lm.models.rope_utils import SuScaledRoPE, YarnRoPE

from baton.errors import InputError
from baton.models.architecture import UnsupportedError, rope_parameters
from baton.models.backends.mlx_arrays import Array, to_mlx
from baton.models.backends.mlx_attention import SoftCappedAttention, attend
from baton.models.backends.mlx_carried import EachSequence
from baton.models.checkpoint import Checkpoint
from baton.models.spec import ModelSpec


def load_model(checkpoint: Checkpoint, spec: ModelSpec) -> Any:
    """A checkpoint's model. The device becomes MLX's default."""
    device, dtype = spec.device, spec.dtype
    available = ["gpu", "cpu"] if mx.is_available(mx.gpu) else ["cpu"]
    if device not in ("auto", *available):
        raise InputError(f"MLX cannot use the device {device}; it has {' and '.join(available)}")
    device = available[0] if device == "auto" else device
    mx.set_default_device(getattr(mx, device))
    model, _ = utils.load_model(Path(spec.folder), model_config=_rope_settings(checkpoint))
    if dtype != "auto":
        model.set_dtype(getattr(mx, dtype))
    elif device == "cpu":  # There MLX has no fast product for 16-bit floats.
        model.set_dtype(mx.float32)
    return model


def _rope_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    """RoPE under its older names: mlx-lm would take a default for what it does not find."""
    rope = rope_parameters(checkpoint.config)
    if "rope_theta" not in rope:
        return {}
    scaling = None if rope["rope_type"] == "default" else {**rope, "type": rope["rope_type"]}
    top_level = ("rope_theta", "partial_rotary_factor", "original_max_position_embeddings")
    return {name: rope[name] for name in top_level if name in rope} | {"rope_scaling": scaling}


def copy_sharing_weights(node: Any) -> Any:
    """A tree of modules of its own, whose leaves are the same arrays. A module is a dict."""
    if isinstance(node, list):
        return [copy_sharing_weights(child) for child in node]
    if not isinstance(node, dict):
        return node
    twin = copy.copy(node)
    for name, child in node.items():
        twin[name] = copy_sharing_weights(child)
    return twin


def long_ropes(model: Any) -> list[Any]:
    """The model's LongRoPE modules, to which mlx-lm gives the long factors at every length."""
    return [module for module in model.modules() if isinstance(module, SuScaledRoPE)]


def with_short_factors(model: Any) -> Any:
    """A copy of a LongRoPE model, for the texts that are within its original length."""
    short = copy_sharing_weights(model)
    scaling = model.args.rope_scaling
    ratio = mx.array(scaling["short_factor"]) / mx.array(scaling["long_factor"])
    for rope in long_ropes(short):
        rope._freqs = rope._freqs * ratio
    return short


def with_unrounded_yarn(model: Any, checkpoint: Checkpoint) -> Any:
    """A copy with the configuration's YaRN, whose range mlx-lm rounds whatever it is told."""
    exact = copy_sharing_weights(model)
    for module in exact.modules():
        if isinstance(module, YarnRoPE):
            module._freqs = to_mlx(1 / checkpoint.rope.frequencies)
    return exact


def language_model(model: Any) -> Any:
    """The part that reads text, of a model that may also take images."""
    return getattr(model, "language_model", model)


def with_batons_attention(model: Any) -> Any:
    """A copy of a language model that attends as Baton does, with a `RowPicker` and `Embedder`."""
    twin = copy_sharing_weights(model)
    for layer in twin.layers:
        if "linear_attn" in layer:
            layer.linear_attn = EachSequence(layer.linear_attn)
        elif layer.self_attn.__module__ == "mlx_lm.models.gemma2":
            layer.self_attn = SoftCappedAttention(layer.self_attn)
        else:
            layer.self_attn.__class__ = _calling(attend, type(layer.self_attn))
    if "final_layernorm" in twin.model:  # So Phi calls it.
        twin.model.norm = twin.model.final_layernorm = RowPicker(twin.model.final_layernorm)
    else:
        twin.model.norm = RowPicker(twin.model.norm)
    twin.model.embed_tokens = Embedder(twin.model.embed_tokens)
    return twin


def _calling(function: Callable[..., Array], attention: type) -> type:
    """A subclass of an attention module that runs the same code on another attention function.

    mlx-lm has no hook for this. Each architecture imports the function by name, and replacing it
    there would reach every model in the process.
    """
    call: Any = attention.__call__
    if "scaled_dot_product_attention" not in call.__code__.co_names:
        raise UnsupportedError("mlx-lm works out its attention in a way of its own")
    names = call.__globals__ | {"scaled_dot_product_attention": function}
    rebound = FunctionType(call.__code__, names, None, call.__defaults__, call.__closure__)
    return type(attention.__name__, (attention,), {"__call__": rebound})


class RowPicker:
    """Wraps the final norm, so that the output layer sees only the rows whose logits are wanted."""

    def __init__(self, norm: Any) -> None:
        self._norm = norm
        self.rows: Array = None

    def __call__(self, hidden: Array) -> Array:
        """Normalise the wanted rows, and keep them for a trace."""
        self.normed = self._norm(hidden[self.rows])
        return self.normed


class Embedder:
    """Wraps the input embeddings, so that vectors can be read in place of tokens."""

    def __init__(self, table: Any) -> None:
        self.table, self.as_linear = table, table.as_linear
        self.given: Array = None

    def __call__(self, ids: Array) -> Array:
        """The vectors that were given, or else the tokens' own."""
        return self.table(ids) if self.given is None else self.given
