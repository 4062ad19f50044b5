"""Moving keys between positions, by undoing and redoing their rotary embedding."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from baton.lazy import Tensor, torch


@dataclass(frozen=True, eq=False)
class Rope:
    """A model's rotary position embedding, and which of its full-attention layers use it."""

    frequencies: Tensor
    """One for each pair of rotated channels, in radians per position."""
    rotated_layers: tuple[bool, ...]
    unrotated_channels: int = 0
    """How many of a head's last channels a partial RoPE leaves alone."""

    @classmethod
    def from_config(cls, config: Any, head_dim: int, layers: Iterable[int]) -> Self:
        """The RoPE that a transformers text config gives these full-attention layers."""
        from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

        parameters, which = config.rope_parameters, {}
        if "full_attention" in parameters:
            parameters, which = parameters["full_attention"], {"layer_type": "full_attention"}
        if parameters["rope_type"] == "default":
            width = int(head_dim * parameters.get("partial_rotary_factor", 1))
            frequencies = parameters["rope_theta"] ** -(torch.arange(0, width, 2) / width)
        else:
            # The other result scales every key alike, so it can stay in them.
            frequencies, _ = ROPE_INIT_FUNCTIONS[parameters["rope_type"]](config, **which)
        # Despite its name, this list holds 1 for a layer that has RoPE.
        flags = getattr(config, "no_rope_layers", None) or [1] * config.num_hidden_layers
        rotated = tuple(bool(flags[layer]) for layer in layers)
        return cls(frequencies, rotated, head_dim - 2 * len(frequencies))

    @property
    def head_dim(self) -> int:
        """The width of the keys that it rotates."""
        return 2 * len(self.frequencies) + self.unrotated_channels

    def rotate(self, keys: Tensor, by: Tensor, layer: int) -> Tensor:
        """Keys [..., rows, head_dim] moved by [rows] positions, in float32."""
        return next(self.rotate_layers([keys], by, first_layer=layer))

    def rotate_layers(
        self, layers: Iterable[Tensor], by: Tensor, first_layer: int = 0
    ) -> Iterator[Tensor]:
        """`rotate` for consecutive layers' keys, with the angles worked out once."""
        angles = by[..., None] * self.frequencies.to(by.device)
        cos, sin = angles.cos(), angles.sin()
        cos, sin = torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)
        for keys, rotated in zip(layers, self.rotated_layers[first_layer:], strict=False):
            keys, cos, sin = keys.float(), cos.to(keys.device), sin.to(keys.device)
            yield self._turned(keys, cos, sin) if rotated else keys

    def _turned(self, keys: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        pairs = len(self.frequencies)
        paired, others = keys[..., : 2 * pairs], keys[..., 2 * pairs :]
        turned = paired.roll(pairs, -1).mul_(sin).addcmul_(paired, cos)
        return torch.cat([turned, others], -1) if self.unrotated_channels else turned
