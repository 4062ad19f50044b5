"""Baton's attention on MLX, in the form that mlx-lm calls."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from baton.kv.softmax import Softmax
from baton.models.architecture import LayerKind, UnsupportedError
from baton.models.backends.base import Pass, Stretch
from baton.models.backends.mlx_arrays import Array, to_torch
from baton.models.backends.mlx_carried import slide

# What Metal's two fused kernels take: the one for decoding, and above its limit the other.
_FUSED_HEAD_DIMS = (64, 128)
_DECODING_TOKENS, _DECODING_QUERIES = 8, 32


class Quantized(NamedTuple):
    """Packed rows as `mx.quantized_matmul` takes them: words, scales and biases."""

    arrays: tuple[Array, Array, Array]
    group: int
    bits: int


class Rows(NamedTuple):
    """The keys and values of one layer of one part."""

    keys: Array
    values: Array
    mask: Array = None
    """Added to the attention logits; broadcasts to [kv_heads, queries, rows]."""


@dataclass
class LayerView:
    """Stands where mlx-lm expects a layer's cache, and carries the pass to `attend`."""

    forward: Pass
    shared: list[list[list[Rows]]]
    """By stretch, part and layer."""
    masks: list[Array]
    layer: LayerKind
    offset: Array

    def make_mask(self, *_: Any, **__: Any) -> None:
        """Have mlx-lm make no mask, since the pass brings its own."""

    def update_and_fetch(self, keys: Array, values: Array) -> tuple[Array, Array]:
        """Leave the new rows as they are, for `attend` to store."""
        return keys, values


def attend(
    queries: Array,
    keys: Array,
    values: Array,
    cache: LayerView,
    scale: float,
    mask: Array = None,
    sinks: Array = None,
    cap: float | None = None,
) -> Array:
    """Attention of one layer for a whole pass. The arrays are [tokens, heads, 1, head_dim]."""
    if mask is not None:
        raise UnsupportedError("its attention takes a mask of its own")
    queries, keys, values = (array[:, :, 0].swapaxes(0, 1) for array in (queries, keys, values))
    forward, layer = cache.forward, cache.layer
    if forward.trace and layer.kind == "full":
        forward.trace.queries.append(to_torch(queries * scale))
    outputs = []
    for stretch, parts, visible in zip(forward.stretches, cache.shared, cache.masks, strict=True):
        group, tokens = stretch.group, stretch.tokens
        if layer.kind == "full":
            own = Rows(*_append(stretch, layer.place, keys, values), visible)
            shared = [part[layer.place] for part in parts]
            if (cap or sinks is not None) and layer.place not in group.softmaxes:
                held = None if sinks is None else to_torch(sinks)
                group.softmaxes[layer.place] = Softmax(cap, held)
        else:
            own, shared = Rows(*slide(group, layer, keys[:, tokens], values[:, tokens])), []
        fusable = all(each.mask is None and isinstance(each.keys, mx.array) for each in shared)
        asking = queries[:, tokens]
        if fusable and not cap and _fuses_in_float32(asking, own.keys):
            if layer.kind == "full" and stretch.causal:
                own = own._replace(mask=None)
            outputs.append(_attend_fused(asking, shared, own, scale, sinks))
        else:
            outputs.append(_attend_by_parts(asking, shared, own, scale, sinks, cap))
    return mx.concatenate(outputs, axis=1).swapaxes(0, 1)[:, :, None]


class SoftCappedAttention:
    """Wraps Gemma 2's attention module, which calls no function that `attend` could replace."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __call__(self, hidden: Array, mask: None, cache: LayerView) -> Array:
        """`hidden` is [tokens, 1, hidden_size]."""
        own, tokens = self._module, len(hidden)
        queries, keys, values = (
            project(hidden).reshape(tokens, -1, 1, own.head_dim)
            for project in (own.q_proj, own.k_proj, own.v_proj)
        )
        queries, keys = (own.rope(each, offset=cache.offset) for each in (queries, keys))
        output = attend(queries, keys, values, cache, own.scale, cap=own.attn_logit_softcapping)
        return own.o_proj(output.reshape(tokens, 1, -1))


def _append(stretch: Stretch, layer: int, keys: Array, values: Array) -> tuple[Array, Array]:
    rows = stretch.group.rows
    keys, values = keys[:, stretch.tokens], values[:, stretch.tokens]
    if layer in rows:
        keys = mx.concatenate([rows[layer][0], keys], axis=1)
        values = mx.concatenate([rows[layer][1], values], axis=1)
    rows[layer] = keys, values
    return keys, values


def _fuses_in_float32(queries: Array, keys: Array) -> bool:
    """Whether MLX's attention has float32 logits. Without a kernel they are in the inputs' type."""
    if queries.dtype == mx.float32:
        return True
    heads, tokens, head_dim = queries.shape
    if mx.default_device() != mx.gpu or head_dim not in _FUSED_HEAD_DIMS:
        return False
    return bool(tokens > _DECODING_TOKENS or tokens * heads // len(keys) <= _DECODING_QUERIES)


def _attend_fused(
    queries: Array, shared: list[Rows], own: Rows, scale: float, sinks: Array
) -> Array:
    keys = mx.concatenate([rows.keys for rows in [*shared, own]], axis=1)
    values = mx.concatenate([rows.values for rows in [*shared, own]], axis=1)
    mask = "causal"  # MLX aligns it with the last row.
    if own.mask is not None:
        mask = mx.pad(own.mask, [(0, 0), (keys.shape[1] - own.mask.shape[1], 0)])
    return mx.fast.scaled_dot_product_attention(
        queries[None], keys[None], values[None], scale=scale, mask=mask, sinks=sinks
    )[0]


def _attend_by_parts(
    queries: Array, shared: list[Rows], own: Rows, scale: float, sinks: Array, cap: float | None
) -> Array:
    """Attention that reads packed rows as they are, with no dense copy.

    Its logits are in float32: Qwen2.5 has them near 2,000, where bfloat16 counts in eights.
    """
    heads = own.keys.shape[0]
    folded = (queries.astype(mx.float32) * scale).reshape(heads, -1, queries.shape[-1])
    parts = [*shared, own._replace(mask=mx.tile(own.mask, (queries.shape[0] // heads, 1)))]
    logits = []
    for rows in parts:
        products = _product(folded, rows.keys, transpose=True)
        capped = mx.tanh(products / cap) * cap if cap else products
        logits.append(capped if rows.mask is None else capped + rows.mask)
    ends = np.cumsum([each.shape[-1] for each in logits]).tolist()
    if sinks is not None:
        logits.append(mx.repeat(sinks, queries.shape[1]).reshape(heads, -1, 1))
    weights = mx.softmax(mx.concatenate(logits, axis=-1), axis=-1, precise=True)
    *shares, _ = mx.split(weights.astype(queries.dtype), ends, axis=-1)
    output: Array = sum(
        _product(share, rows.values, transpose=False)
        for share, rows in zip(shares, parts, strict=True)
    )
    return output.reshape(queries.shape)


def _product(left: Array, right: Array, transpose: bool) -> Array:
    if isinstance(right, Quantized):
        return mx.quantized_matmul(
            left, *right.arrays, transpose=transpose, group_size=right.group, bits=right.bits
        )
    return left @ (right.swapaxes(-1, -2) if transpose else right)
