"""What each of a model's layers holds, as its configuration tells. The probe confirms it."""

import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from baton.errors import InputError

Kind = Literal["full", "windowed", "recurrent"]

_KINDS: dict[str, Kind] = {
    "full_attention": "full",
    "sliding_attention": "windowed",
    "linear_attention": "recurrent",
}


class UnsupportedError(InputError):
    """A model does something that Baton's attention or cache does not. The message says what."""


class Shape(NamedTuple):
    """The dimensions of one token's keys and values in the full-attention layers."""

    layers: int
    heads: int
    """Key-value heads."""
    head_dim: int

    def __str__(self) -> str:
        return f"{self.layers} layers × {self.heads} heads × {self.head_dim}"


class LayerKind(NamedTuple):
    """One of a model's layers, and where a cache keeps it."""

    kind: Kind
    place: int
    """Its index in `Cache.layers` if it is full, and otherwise in `Cache.carried`."""
    window: int = 0
    """How many tokens a windowed layer attends to, the present one included."""

    def __str__(self) -> str:
        return f"windowed, over {self.window:,} tokens" if self.window else self.kind


class Limit(NamedTuple):
    """The length past which a model's cache is no longer one that Baton can hold."""

    tokens: int = sys.maxsize
    reason: str = ""


@dataclass(frozen=True)
class Architecture:
    """A model's layers. Sinks and soft caps hold no state, and are taken from each call."""

    layers: tuple[LayerKind, ...]
    shape: Shape
    limit: Limit = Limit()  # noqa: RUF009 (it is a tuple)
    recurrence: tuple[tuple[int, ...], ...] = ()
    """The shapes of a recurrent layer's two tensors."""

    @cached_property
    def carried(self) -> tuple[LayerKind, ...]:
        """The layers without full attention."""
        return tuple(layer for layer in self.layers if layer.kind != "full")

    @property
    def is_plain(self) -> bool:
        """Whether every layer keeps a key and a value for every token, at any length."""
        return not self.carried and not self.limit.reason


def describe(config: Any) -> Architecture:
    """The architecture of a transformers config. Raises `UnsupportedError` if it has none."""
    config = config.get_text_config()
    kinds = _kinds(config)
    window = getattr(config, "sliding_window", None) or 0
    limit = _rope_limit(config)
    if set(kinds) == {"windowed"}:
        # Methods would have no layer to work on, but a text within the window fills no window.
        limit = min(limit, Limit(window - 1, "its layers all have a sliding window"))
    layers = number_layers((kind, window) for kind in kinds)
    full = sum(layer.kind == "full" for layer in layers)
    if not full:
        raise UnsupportedError("it has no layer with full attention")
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    head_dim = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    recurrence = _recurrence(config) if "recurrent" in kinds else ()
    return Architecture(layers, Shape(full, heads, head_dim), limit, recurrence)


def number_layers(kinds: Iterable[tuple[Kind, int]]) -> tuple[LayerKind, ...]:
    """Layers from their kinds and windows. If all are windowed, they are held as full ones."""
    kinds = list(kinds)
    if all(kind == "windowed" for kind, _ in kinds):
        kinds = [("full", 0)] * len(kinds)
    layers, counts = [], Counter[bool]()
    for kind, window in kinds:
        layers.append(LayerKind(kind, counts[kind == "full"], window if kind == "windowed" else 0))
        counts[kind == "full"] += 1
    return tuple(layers)


def rope_parameters(config: Any) -> dict[str, Any]:
    """The settings of the full-attention layers' RoPE, if a text config has any."""
    parameters = getattr(config, "rope_parameters", None) or {}
    return parameters.get("full_attention", parameters) or {}


def match_mlx_lm(config: Any) -> None:
    """Change a configuration to say what stock mlx-lm does, where that is not what it says."""
    rope = rope_parameters(config)
    if rope.get("truncate") is False:
        rope["truncate"] = True
    if "long_factor" in rope:
        rope["short_factor"] = rope["long_factor"]
    if config.model_type == "gemma2":
        config.layer_types = ["full_attention"] * config.num_hidden_layers


def _kinds(config: Any) -> list[Kind]:
    if "rope_type" not in rope_parameters(config):
        raise UnsupportedError("it has no attention with a rotary position embedding")
    if getattr(config, "rope_traditional", False):
        raise UnsupportedError("its RoPE is interleaved")
    if getattr(config, "num_kv_shared_layers", 0) or getattr(config, "kv_sharing_modes", None):
        raise UnsupportedError("some of its layers share another's keys and values")
    if not (named := getattr(config, "layer_types", None)):
        is_windowed = getattr(config, "sliding_window", None) is not None
        return ["windowed" if is_windowed else "full"] * config.num_hidden_layers
    if strangers := set(named) - _KINDS.keys():
        raise UnsupportedError(f"it has layers of the kind {min(strangers)}")
    return [_KINDS[name] for name in named]


def _rope_limit(config: Any) -> Limit:
    """Dynamic RoPE has none: it changes only past the length at which a text is refused."""
    rope = rope_parameters(config)
    if rope["rope_type"] != "longrope" or rope["short_factor"] == rope["long_factor"]:
        return Limit()
    return Limit(rope["original_max_position_embeddings"], "its LongRoPE changes past that length")


def _recurrence(config: Any) -> tuple[tuple[int, ...], ...]:
    if not hasattr(config, "linear_conv_kernel_dim"):
        raise UnsupportedError("its recurrent layers do not follow the gated delta rule")
    key_dim, value_dim = config.linear_key_head_dim, config.linear_value_head_dim
    heads = config.linear_num_value_heads
    channels = 2 * config.linear_num_key_heads * key_dim + heads * value_dim
    return (channels, config.linear_conv_kernel_dim - 1), (heads, key_dim, value_dim)
