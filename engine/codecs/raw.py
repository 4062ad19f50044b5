"""The cache as it is, in 16-bit floats."""

from engine.codecs.base import Cursor, LayerCodec, Piece, Site, dense_layer, wire_dtype
from engine.kv.cache import Layer
from protocol.messages import CacheHeader


class RawCodec(LayerCodec):
    name = "raw"
    row_by_row = True

    def encode_layer(self, layer: Layer, index: int) -> Piece:
        return layer.keys, layer.values

    def decode_layer(self, index: int, piece: Cursor, header: CacheHeader, site: Site) -> Layer:
        shape = header.heads, header.rows[index], header.head_dim
        keys, values = piece.take(wire_dtype(header), 2, *shape)
        return dense_layer(keys, values, site)
