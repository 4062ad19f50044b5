"""Weights laid out once for oneDNN, which otherwise does so again at every bfloat16 product."""

import torch
from torch import Tensor, nn

# A hint for the layout only: any number of rows can be multiplied.
_TYPICAL_ROWS = 16


class _PrepackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight, _TYPICAL_ROWS)
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs, self._packed, self.bias, "none", [], ""
        )
        return outputs


def prepack(model: nn.Module) -> None:
    """Replace the model's linear layers. No gradient can pass through them afterwards."""
    for parent in model.modules():
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                setattr(parent, name, _PrepackedLinear(child))
