"""Windowed and recurrent layers on MLX. Each group is one sequence, with a state of its own."""

from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import ArraysCache, RotatingKVCache, make_prompt_cache

from baton.kv.carried import Recurrence, Window
from baton.models.architecture import Kind, LayerKind, number_layers
from baton.models.backends.base import Group
from baton.models.backends.mlx_arrays import Array, to_mlx, to_torch


def layers_of(model: Any) -> tuple[LayerKind, ...]:
    """The layers as mlx-lm runs them, which it shows by the cache that it makes."""

    def kind(cache: Any) -> tuple[Kind, int]:
        if isinstance(cache, RotatingKVCache):
            return "windowed", cache.max_size
        return "recurrent" if isinstance(cache, ArraysCache) else "full", 0

    return number_layers(map(kind, make_prompt_cache(model)))


def to_arrays(state: Window | Recurrence, dtype: Any) -> tuple[Array, Array]:
    """A layer's state in MLX. A recurrence is laid out as `ArraysCache` holds it."""
    if isinstance(state, Window):
        return to_mlx(state.keys).astype(dtype), to_mlx(state.values).astype(dtype)
    return to_mlx(state.inputs.T[None]).astype(dtype), to_mlx(state.state.mT[None])


def from_arrays(arrays: tuple[Array, Array], layer: LayerKind) -> Window | Recurrence:
    """The inverse of `to_arrays`."""
    first, second = map(to_torch, arrays)
    if layer.kind == "windowed":
        return Window(first, second)
    return Recurrence(first[0].T, second[0].mT.float())


def slide(group: Group, layer: LayerKind, keys: Array, values: Array) -> tuple[Array, Array, Array]:
    """Move a group's window over new rows. Returns what their queries see, and under what mask."""
    tokens = keys.shape[1]
    if earlier := group.carried.get(layer.place):
        keys = mx.concatenate([earlier[0], keys], axis=1)
        values = mx.concatenate([earlier[1], values], axis=1)
    rows = mx.arange(keys.shape[1])
    first = max(len(rows) - layer.window + 1, 0)
    group.carried[layer.place] = keys[:, first:], values[:, first:]
    distances = rows[-tokens:, None] - rows
    visible = (distances >= 0) & (distances < layer.window)
    return keys, values, mx.where(visible, 0, -mx.inf).astype(keys.dtype)


class EachSequence:
    """Wraps a recurrent layer's mixer, so that it reads each sequence of a pass by itself."""

    def __init__(self, mixer: Any) -> None:
        self._mixer = mixer

    def __call__(self, hidden: Array, mask: None, cache: Any) -> Array:
        """`hidden` is [tokens, 1, hidden_size], and `cache` the layer's `LayerView`."""
        outputs, place = [], cache.layer.place
        for stretch in cache.forward.stretches:
            held = ArraysCache(size=2)
            held[0], held[1] = stretch.group.carried.get(place, (None, None))
            outputs.append(self._mixer(hidden[stretch.tokens].swapaxes(0, 1), None, held))
            stretch.group.carried[place] = held[0], held[1]
        return mx.concatenate(outputs, axis=1).swapaxes(0, 1)
