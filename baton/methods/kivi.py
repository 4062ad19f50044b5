"""`kivi`: KIVI (Liu et al., 2024, https://arxiv.org/abs/2402.02750)."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field

from baton.coding.codec import CodecContext, LayerCodec, Settings
from baton.coding.pieces import CacheLayout, Cursor, Piece
from baton.errors import DecodeError, InputError
from baton.kv.affine import pack_bits, unpack_bits
from baton.kv.cache import Layer
from baton.lazy import Tensor, torch
from baton.steps.context import StepContext
from baton.steps.step import Size, Trait, one_of

_GROUP = 32


class Kivi(LayerCodec):
    """Quantize keys by channel and values by token, in groups of 32 (KIVI)."""

    name = "kivi"
    fidelity = "faithful"
    needs = (Trait.EVEN_HEADS,)
    runs_on_gpu = True

    bits: Annotated[int, one_of(Literal[2, 4, 8])] = 2
    """The bits for each number: 2, 4 or 8."""
    residual: int = Field(default=128, gt=0, multiple_of=_GROUP)
    """Up to this many of the newest tokens stay in 16 bits. It must be a multiple of 32."""

    def prepare(self, context: StepContext) -> None:
        """Refuse a head size that the groups do not divide."""
        if (width := context.receiver.shape.head_dim) % _GROUP:
            raise InputError(
                f"kivi: groups of {_GROUP} do not divide the head size of "
                f"{context.receiver.name}, {width}"
            )

    def decoder_settings(self, context: StepContext) -> Settings:
        """The residual is given in groups."""
        return {"bits": self.bits, "residual_groups": self.residual // _GROUP}

    @classmethod
    def for_decoding(cls, settings: Settings) -> Self:
        """The inverse of `decoder_settings`."""
        return cls(bits=settings["bits"], residual=settings["residual_groups"] * _GROUP)

    def encode_layer(self, layer: Layer, index: int) -> Piece:
        """Codes, scales, minima and the 16-bit residual of the keys, then of the values."""
        key_rows, value_rows = self._quantized_rows(layer.rows)
        return (
            *self._quantize(layer.keys[:, :key_rows].mT),
            layer.keys[:, key_rows:],
            *self._quantize(layer.values[:, :value_rows]),
            layer.values[:, value_rows:],
        )

    def decode_layer(
        self, index: int, piece: Cursor, layout: CacheLayout, context: CodecContext
    ) -> Layer:
        """The inverse of `encode_layer`."""
        heads, rows, width = layout.heads, layout.rows[index], layout.head_dim
        if width % _GROUP:
            raise DecodeError(f"groups of {_GROUP} do not divide a head of {width}")
        key_rows, value_rows = self._quantized_rows(rows)
        dtype, device = layout.torch_dtype, context.codec_device
        keys = [self._dequantize(piece, dtype, device, heads, width, key_rows).mT]
        keys.append(piece.take(dtype, heads, rows - key_rows, width).to(device).float())
        values = [self._dequantize(piece, dtype, device, heads, value_rows, width)]
        values.append(piece.take(dtype, heads, rows - value_rows, width).to(device).float())
        return context.layer(torch.cat(keys, 1), torch.cat(values, 1))

    def estimate(self, size: Size) -> Size:
        """A group's scale and minimum add one bit to each code."""
        whole = (size.tokens % self.residual + min(size.tokens, self.residual)) / 2 / size.tokens
        share = whole + (1 - whole) * (self.bits + 1) / 16
        return replace(size, bytes_per_token=size.bytes_per_token * share)

    def _quantized_rows(self, rows: int) -> tuple[int, int]:
        """How many keys, and how many values. The rest stay in 16 bits."""
        return rows - rows % self.residual, max(rows - self.residual, 0)

    def _quantize(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        groups = values.float().unflatten(-1, (values.shape[-1] // _GROUP, _GROUP))
        low, top = groups.amin(-1, keepdim=True), 2**self.bits - 1
        scales = ((groups.amax(-1, keepdim=True) - low) / top).to(values.dtype)
        codes = ((groups - low) / scales).nan_to_num_(0, 0, 0).round_().clamp_(0, top)
        return pack_bits(codes.to(torch.uint8), self.bits), scales, low.to(values.dtype)

    def _dequantize(self, piece: Cursor, dtype: torch.dtype, device: str, *shape: int) -> Tensor:
        groups = *shape[:-1], shape[-1] // _GROUP
        packed = piece.take(torch.uint8, *groups, _GROUP * self.bits // 8).to(device)
        scales, low = piece.take(dtype, 2, *groups, 1).to(device)
        return unpack_bits(packed, self.bits).float().mul_(scales).add_(low).flatten(-2)
