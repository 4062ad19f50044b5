"""Baton's attention on torch, in the form that transformers calls.

`_attend_in_blocks` is the plain path, which serves any stretch. The others give the same result
sooner: with no mask for one sequence, and with no copy of a long past.
"""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from baton.kv.cache import Cache
from baton.kv.carried import Window
from baton.kv.softmax import Softmax
from baton.models.architecture import Architecture, LayerKind, UnsupportedError
from baton.models.backends import torch_kernels as kernels
from baton.models.backends.base import Group, Pass, Stretch
from baton.models.backends.torch_carried import attend_in_window, slide
from baton.models.backends.torch_kernels import PartialAttention
from baton.models.backends.torch_models import FarEnoughError
from baton.models.backends.torch_rows import LayerRows

# A mask grows with tokens times rows, so it is made for this many tokens at a time.
MASKED_TOKENS = 512
# For fewer tokens a mask costs less than another call of a kernel.
_FEWEST_UNMASKED_TOKENS = 128
# Models pass on much that is meant for others. Dropout is zero, since they run in eval mode.
_WITHOUT_EFFECT = frozenset(
    ("dropout", "position_ids", "cache_position", "use_cache", "return_dict", "logits_to_keep")
) | {f"output_{what}" for what in ("attentions", "hidden_states", "router_logits")}
_USUAL = {"is_causal": True}


@dataclass
class RunningPass:
    """A pass, and what its layers share."""

    forward: Pass
    architecture: Architecture
    last_layer: int
    attended: bool = False
    """Whether the model has called `attend`."""
    masks: dict[Group, tuple[tuple[int, ...], Tensor]] = field(default_factory=dict)
    """Each group's latest mask, and the tokens and width that it is for."""


def attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float,
    baton_pass: RunningPass,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """Attention of one layer for a whole pass. The arguments are [1, heads, tokens, head_dim]."""
    forward, layer = baton_pass.forward, baton_pass.architecture.layers[module.layer_idx]
    _check_understood(others, attention_mask, layer, baton_pass.architecture)
    baton_pass.attended, softmax = True, Softmax(softcap, s_aux)
    if forward.trace and layer.kind == "full":
        forward.trace.queries.append(query[0] * scaling)
    split = (_by_stretch(each, forward) for each in (query, key, value))
    asking = [
        (stretch, queries, _store(stretch.group, layer, keys, values, softmax))
        for stretch, queries, keys, values in zip(forward.stretches, *split, strict=True)
    ]
    if module.layer_idx == baton_pass.last_layer and not forward.wanted:
        raise FarEnoughError  # The rest of the model only makes logits.
    outputs = [
        (
            attend_in_window(queries, rows, layer.window, scaling, softmax)
            if isinstance(rows, Window)
            else _attend(stretch, queries, rows, scaling, softmax, baton_pass)
        ).transpose(1, 2)
        for stretch, queries, rows in asking
    ]
    return (torch.cat(outputs, 1) if len(outputs) > 1 else outputs[0]), None


def _check_understood(
    arguments: dict[str, Any], mask: Tensor | None, layer: LayerKind, architecture: Architecture
) -> None:
    """Refuse any argument that could change the result, and would otherwise be dropped."""
    if mask is not None:
        raise UnsupportedError("its attention takes a mask of its own")
    window = arguments.pop("sliding_window", None)
    if window and window != layer.window and window <= architecture.limit.tokens:
        raise UnsupportedError(f"a layer has a window of {window:,} tokens, but is listed {layer}")
    for name in arguments.keys() - _WITHOUT_EFFECT:
        if (given := arguments[name]) is not None and given is not _USUAL.get(name):
            raise UnsupportedError(f"its attention takes `{name}`, which Baton's does not")


def _by_stretch(tokens: Tensor, forward: Pass) -> tuple[Tensor, ...]:
    if len(forward.stretches) == 1:
        return (tokens,)
    return tuple(tokens.split([stretch.length for stretch in forward.stretches], 2))


def _store(
    group: Group, kind: LayerKind, keys: Tensor, values: Tensor, softmax: Softmax
) -> LayerRows | Window:
    if kind.window:
        return slide(group, kind, keys, values)
    if (layer := kind.place) not in group.rows:
        if not softmax.is_plain:
            group.softmaxes[layer] = softmax
        past = [part.layers[layer] for part in group.past if isinstance(part, Cache)]
        group.rows[layer] = LayerRows.after(past, keys, group.expected_rows)
    rows: LayerRows = group.rows[layer].appended(keys, values, group.expected_rows)
    group.rows[layer] = rows
    return rows


def _attend(
    stretch: Stretch,
    queries: Tensor,
    rows: LayerRows,
    scale: float,
    softmax: Softmax,
    running: RunningPass,
) -> Tensor:
    """Choose the fastest path that serves."""
    tokens, earlier = stretch.length, rows.length - stretch.length
    is_long = tokens >= _FEWEST_UNMASKED_TOKENS
    if not softmax.is_plain or (is_long and kernels.prefers_products(queries)):
        return _attend_in_blocks(stretch, queries, rows, scale, softmax, running)
    unmasked = is_long and stretch.causal and rows.bias is None
    if unmasked and not rows.long_parts and earlier <= tokens // 4:
        return kernels.attend_causal(queries, rows.keys, rows.values, scale)
    if unmasked and _can_merge(queries, rows):
        before = rows._replace(length=earlier)
        parts = [*rows.long_parts, *([(before.keys, before.values)] if earlier else [])]
        new = rows.keys[:, :, earlier:], rows.values[:, :, earlier:]
        own = kernels.attend_partly(queries, *new, scale, causal=True)
        return _merged_with(own, queries, parts, scale)
    if rows.long_parts and tokens <= MASKED_TOKENS and _can_merge(queries, rows):
        mask = _mask(stretch, range(tokens), queries, rows, rows.length, running)
        own = kernels.attend_partly(queries, rows.keys, rows.values, scale, mask)
        return _merged_with(own, queries, list(rows.long_parts), scale)
    return _attend_in_blocks(stretch, queries, rows, scale, softmax, running)


def _can_merge(queries: Tensor, rows: LayerRows) -> bool:
    held = (each for part in rows.long_parts for each in part)
    if any(each.requires_grad for each in (queries, rows.key_buffer, rows.value_buffer, *held)):
        return False
    return kernels.has_partial_kernels(queries.device, queries.dtype, queries.shape[3])


def _merged_with(
    own: PartialAttention, queries: Tensor, parts: list[tuple[Tensor, Tensor]], scale: float
) -> Tensor:
    """The output of attention to some rows and to parts that every query sees whole."""
    others = (kernels.attend_partly(queries, keys, values, scale) for keys, values in parts)
    return own.merged_output(reduce(PartialAttention.merged, others))


def _attend_in_blocks(
    stretch: Stretch,
    queries: Tensor,
    rows: LayerRows,
    scale: float,
    softmax: Softmax,
    running: RunningPass,
) -> Tensor:
    """Attention to all the rows laid end to end, under a mask."""
    keys, values = rows.joined()
    if stretch.length <= MASKED_TOKENS:
        mask = _mask(stretch, range(stretch.length), queries, rows, keys.shape[2], running)
        return kernels.attend_masked(queries, keys, values, mask, scale, softmax)
    outputs, earlier = [], keys.shape[2] - stretch.length
    for start in range(0, stretch.length, MASKED_TOKENS):
        block = range(start, min(start + MASKED_TOKENS, stretch.length))
        asking, end = queries[:, :, block.start : block.stop], earlier + block.stop
        mask = _mask(stretch, block, queries, rows, end, running)
        with kernels.pinned_backend(len(block)):
            outputs.append(
                kernels.attend_masked(
                    asking, keys[:, :, :end], values[:, :, :end], mask, scale, softmax
                )
            )
    return torch.cat(outputs, 2)


def _mask(
    stretch: Stretch,
    block: range,
    queries: Tensor,
    rows: LayerRows,
    width: int,
    running: RunningPass,
) -> Tensor | None:
    """An additive mask for a block of the tokens, over the `width` rows that end with their own.

    It is None if it would hide nothing.
    """
    if stretch.causal and len(block) == 1 and rows.bias is None:
        return None
    made_for = block.start, block.stop, width
    if stretch.group not in running.masks or running.masks[stretch.group][0] != made_for:
        hidden = ~stretch.visible(block, queries.device)
        repeats = queries.shape[1] // rows.key_buffer.shape[1]
        mask = queries.new_zeros(repeats, len(block), width + -width % kernels.MASK_ALIGNMENT)
        mask[..., width - hidden.shape[1] : width].masked_fill_(hidden, -torch.inf)
        running.masks[stretch.group] = made_for, mask.flatten(0, 1)[None, None]
    mask = running.masks[stretch.group][1]
    if rows.bias is not None:
        own = len(stretch.owners) - stretch.length + block.stop
        start = width - own - rows.copied
        mask = mask + functional.pad(rows.bias, (start, mask.shape[3] - width + own))[:, None]
    return mask[..., :width]
