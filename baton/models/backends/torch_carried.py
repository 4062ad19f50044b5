"""Windowed and recurrent layers on torch. Each group is one sequence, with a state of its own."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import cache_utils

from baton.kv.cache import carried_by
from baton.kv.carried import Recurrence, Window
from baton.kv.softmax import Softmax
from baton.models.architecture import LayerKind
from baton.models.backends.base import Group
from baton.models.backends.torch_kernels import attend_masked, pinned_backend

# A block's queries share one mask, as wide as the block and the window together.
_BLOCK_TOKENS = 256


def slide(group: Group, layer: LayerKind, keys: Tensor, values: Tensor) -> Window:
    """Move a group's window over new rows. Returns them, after all that the first can see."""
    rows = Window(keys[0], values[0])
    if earlier := _state(group, layer):
        rows = Window(*earlier).followed_by(rows)
    kept = rows.last(layer.window - 1)
    # A view would keep all of a long pass's rows alive.
    is_long = rows.rows > 2 * kept.rows
    group.carried[layer.place] = Window(*map(Tensor.clone, kept)) if is_long else kept
    return rows


def attend_in_window(
    queries: Tensor, rows: Window, window: int, scale: float, softmax: Softmax
) -> Tensor:
    """Each query's attention to the `window` rows that end with its own."""
    tokens, repeats = queries.shape[2], queries.shape[1] // len(rows.keys)
    outputs, end = [], rows.rows - tokens
    for block in queries.split(_BLOCK_TOKENS, 2):
        count = block.shape[2]
        start, end = max(end - window + 1, 0), end + count
        mask = None
        if count > 1:
            earlier = end - start - count
            hidden = block.new_full((count, end - start), -torch.inf)
            mask = hidden.triu(earlier + 1) + hidden.tril(earlier - window)
            mask = mask.repeat(repeats, 1)[None, None]
        keys, values = (each[None, :, start:end] for each in rows)
        with pinned_backend(count):
            outputs.append(attend_masked(block, keys, values, mask, scale, softmax))
    return torch.cat(outputs, 2)


class EachSequence(nn.Module):
    """Wraps a recurrent layer's mixer, so that it reads each sequence of a pass by itself."""

    def __init__(self, mixer: Any, layer: LayerKind, depth: int) -> None:
        """`depth` is the layer's index in the model, by which the mixer finds its state."""
        super().__init__()
        self.mixer, self._layer, self._depth = mixer, layer, depth

    def forward(self, hidden_states: Tensor, baton_pass: Any, **_: Any) -> Tensor:
        """The other arguments are the library's cache and padding, and a pass has neither."""
        outputs = []
        for stretch in baton_pass.forward.stretches:
            held = _cache_layer()
            if earlier := _state(stretch.group, self._layer):
                restore_recurrence(held, Recurrence(*earlier))
            cache = cache_utils.Cache(layers=[held] * (self._depth + 1))
            outputs.append(self.mixer(hidden_states[:, stretch.tokens], cache))
            stretch.group.carried[self._layer.place] = recurrence_of(held)
        return torch.cat(outputs, 1)


def recurrence_of(layer: Any) -> Recurrence:
    """What a layer of transformers' cache holds, which is one input more than it needs."""
    return Recurrence(layer.conv_states[0][0, :, 1:], layer.recurrent_states[0][0].float())


def restore_recurrence(layer: Any, recurrence: Recurrence) -> None:
    """The inverse of `recurrence_of`, into an empty layer."""
    layer.update_conv_state(functional.pad(recurrence.inputs, (1, 0))[None])
    layer.update_recurrent_state(recurrence.state[None])


def _cache_layer() -> Any:
    """An empty layer that takes each state in place of the last, which autograd may yet need."""
    layer = cache_utils.LinearAttentionLayer()
    states = layer.recurrent_states

    def replace_state(state: Tensor, state_idx: int = 0) -> None:
        states[state_idx] = state

    layer.update_recurrent_state = replace_state
    return layer


def _state(group: Group, layer: LayerKind) -> tuple[Tensor, Tensor] | None:
    if layer.place in group.carried:
        return group.carried[layer.place]
    return carried[layer.place] if (carried := carried_by(group.past)) else None
