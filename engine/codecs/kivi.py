"""KIVI: keys quantized channel by channel, values token by token, and the newest left whole."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from engine.codecs.base import Cursor, LayerCodec, Piece, Site, dense_layer, wire_dtype
from engine.codecs.formats import KIVI_GROUP, KiviBits
from engine.kv.affine import pack_bits, unpack_bits
from engine.kv.cache import Layer
from protocol.errors import ProtocolError
from protocol.messages import CacheHeader


class KiviCodec(LayerCodec):
    name = "kivi"

    bits: KiviBits
    residual_groups: PositiveInt

    def encode_layer(self, layer: Layer, index: int) -> Piece:
        key_rows, value_rows = self._quantized_rows(layer.rows)
        return (
            *self._quantize(layer.keys[:, :key_rows].mT),
            layer.keys[:, key_rows:],
            *self._quantize(layer.values[:, :value_rows]),
            layer.values[:, value_rows:],
        )

    def decode_layer(self, index: int, piece: Cursor, header: CacheHeader, site: Site) -> Layer:
        heads, rows, width = header.heads, header.rows[index], header.head_dim
        if width % KIVI_GROUP:
            raise ProtocolError(f"groups of {KIVI_GROUP} do not divide a head of {width}")
        (key_rows, value_rows), dtype = self._quantized_rows(rows), wire_dtype(header)
        keys = [self._dequantize(piece, dtype, heads, width, key_rows).mT]
        keys.append(piece.take(dtype, heads, rows - key_rows, width))
        values = [self._dequantize(piece, dtype, heads, value_rows, width)]
        values.append(piece.take(dtype, heads, rows - value_rows, width))
        return dense_layer(torch.cat(keys, 1), torch.cat(values, 1), site)

    def _quantized_rows(self, rows: int) -> tuple[int, int]:
        """How many keys, and how many values. The rest stay in 16 bits."""
        residual = self.residual_groups * KIVI_GROUP
        return rows - rows % residual, max(rows - residual, 0)

    def _quantize(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        groups = values.float().unflatten(-1, (values.shape[-1] // KIVI_GROUP, KIVI_GROUP))
        low, top = groups.amin(-1, keepdim=True), 2**self.bits - 1
        scales = ((groups.amax(-1, keepdim=True) - low) / top).to(values.dtype)
        codes = ((groups - low) / scales).nan_to_num_(0, 0, 0).round_().clamp_(0, top)
        return pack_bits(codes.to(torch.uint8), self.bits), scales, low.to(values.dtype)

    def _dequantize(self, piece: Cursor, dtype: torch.dtype, *shape: int) -> Tensor:
        groups = *shape[:-1], shape[-1] // KIVI_GROUP
        codes = unpack_bits(
            piece.take(torch.uint8, *groups, KIVI_GROUP * self.bits // 8), self.bits
        )
        scales, low = piece.take(dtype, 2, *groups, 1)
        return codes.float().mul_(scales).add_(low).flatten(-2)
