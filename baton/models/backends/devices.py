"""Which device torch should use, and in which floats."""

from __future__ import annotations

from baton.errors import InputError
from baton.lazy import torch


def choose_device(device: str) -> str:
    """The device to use for a `device:` setting, refused if torch cannot use it."""
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"torch cannot use the device {device}: {reason}") from error
    return device


def compiles_kernels(device: str, dtype: torch.dtype) -> bool:
    """Whether a shape's first pass is slower. A CPU's float32 products are compiled already."""
    return device != "cpu" or dtype != torch.float32


def native_dtype(device: str) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.startswith("cuda"):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device != "cpu" or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
