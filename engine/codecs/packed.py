"""Keys and values quantized token by token, in MLX's packed layout."""

import torch

from engine.codecs.base import Cursor, LayerCodec, Piece, Site, dense_layer, wire_dtype
from engine.codecs.formats import PackedBits, PackedGroup
from engine.kv.affine import Packed, dequantize, quantize
from engine.kv.cache import Layer, PackedLayer
from protocol.errors import ProtocolError
from protocol.messages import CacheHeader


class PackedCodec(LayerCodec):
    name = "packed"
    row_by_row = True

    key_bits: PackedBits
    value_bits: PackedBits
    key_group: PackedGroup
    value_group: PackedGroup

    def encode_layer(self, layer: Layer, index: int) -> Piece:
        keys = quantize(layer.keys, self.key_bits, self.key_group)
        values = quantize(layer.values, self.value_bits, self.value_group)
        return keys.words, keys.scales, keys.biases, values.words, values.scales, values.biases

    def decode_layer(
        self, index: int, piece: Cursor, header: CacheHeader, site: Site
    ) -> Layer | PackedLayer:
        heads, rows, width = header.heads, header.rows[index], header.head_dim

        def take(bits: int, group: int) -> Packed:
            if width % group:
                raise ProtocolError(f"groups of {group} do not divide a head of {width}")
            words = piece.take(torch.int32, heads, rows, width * bits // 32)
            scales, biases = piece.take(wire_dtype(header), 2, heads, rows, width // group)
            return Packed(words, scales, biases, bits, group)

        keys, values = take(self.key_bits, self.key_group), take(self.value_bits, self.value_group)
        if site.attends_packed:
            return PackedLayer(keys, values)
        return dense_layer(dequantize(keys), dequantize(values), site)
