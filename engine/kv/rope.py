"""Moving keys between positions, by undoing and redoing their rotary embedding."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Rope:
    frequencies: Tensor
    """[head_dim / 2], in radians per position."""
    rotated_layers: tuple[bool, ...]

    @classmethod
    def from_config(cls, config: Any, head_dim: int) -> Self:
        from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

        parameters = config.rope_parameters
        if parameters["rope_type"] == "default":
            frequencies = parameters["rope_theta"] ** -(torch.arange(0, head_dim, 2) / head_dim)
        else:
            # The other result scales every key alike, so it can stay in them.
            frequencies, _ = ROPE_INIT_FUNCTIONS[parameters["rope_type"]](config)
        # Despite its name, this list holds 1 for a layer that has RoPE.
        flags = getattr(config, "no_rope_layers", None) or [1] * config.num_hidden_layers
        return cls(frequencies, tuple(map(bool, flags)))

    def rotate(self, keys: Tensor, by: Tensor, layer: int) -> Tensor:
        """Keys [..., rows, head_dim] moved by [rows] positions, in float32."""
        keys = keys.to(torch.float32, copy=True)
        self.rotate_in_place(keys[None], by, first_layer=layer)
        return keys

    def rotate_in_place(self, keys: Tensor, by: Tensor, first_layer: int = 0) -> None:
        """The same for the float32 keys of several layers, [layers, ..., rows, head_dim]."""
        angles = by.to(keys.device)[..., None] * self.frequencies.to(keys.device)
        cos, sin = angles.cos(), angles.sin()
        for layer_keys, rotated in zip(keys, self.rotated_layers[first_layer:], strict=False):
            if rotated:
                first, second = layer_keys.chunk(2, dim=-1)
                turned = first * sin
                first.mul_(cos).addcmul_(second, sin, value=-1)
                second.mul_(cos).add_(turned)
