"""`cachegen`: CacheGen's released codec (Liu et al., 2024, https://arxiv.org/abs/2310.07240)."""

import math
from dataclasses import replace
from statistics import fmean
from typing import Annotated, Literal

import numpy as np

from baton.coding.codec import CodecContext, LayerCodec
from baton.coding.entropy import read_streams, write_streams
from baton.coding.pieces import CacheLayout, Cursor, Piece
from baton.kv.cache import Layer
from baton.lazy import Tensor, torch
from baton.steps.step import Size, Trait, one_of

# For keys and for values: the bins of the first layers, how many those are, and the others' bins.
_BINS = {
    1: ((16, 20, 12), (16, 2, 12)),
    2: ((32, 10, 16), (32, 2, 16)),
    3: ((32, 0, 32), (32, 0, 32)),
}
_LARGEST_COUNT = 2**16 - 1
# A code usually takes this much less than its alphabet would without entropy coding.
_BITS_SAVED = 1.4


class CacheGen(LayerCodec):
    """Quantize each token against its largest value, and entropy-code each channel (CacheGen).

    Departures, all of which save bytes: a layer's keys or values are one ANS stream, not one
    arithmetic-coded stream for each channel and 256 tokens; a table lists only its layer's levels.
    """

    name = "cachegen"
    fidelity = "adapted"
    needs = (Trait.EVEN_HEADS,)
    runs_on_gpu = True

    level: Annotated[int, one_of(Literal[1, 2, 3])] = 2
    """1, 2 or 3: the higher, the finer the quantizer and the more bytes."""

    def encode_layer(self, layer: Layer, index: int) -> Piece:
        """Each token's peak, each channel's counts and a stream, of the keys and of the values."""
        key_top, value_top = self._tops(index)
        return *_encode(layer.keys, key_top), *_encode(layer.values, value_top)

    def decode_layer(
        self, index: int, piece: Cursor, layout: CacheLayout, context: CodecContext
    ) -> Layer:
        """The inverse of `encode_layer`."""
        rows, device = layout.rows[index], context.codec_device
        keys, values = (_decode(piece, top, layout, rows, device) for top in self._tops(index))
        return context.layer(keys, values)

    def estimate(self, size: Size) -> Size:
        """Besides the codes, each channel has a 16-bit count for each of its levels."""
        alphabets = [2 * top + 1 for at in range(max(size.layers, 1)) for top in self._tops(at)]
        bits = fmean(map(math.log2, alphabets)) - _BITS_SAVED
        tables = size.bytes_per_token * fmean(alphabets)
        return replace(size, bytes_per_token=size.bytes_per_token * bits / 16, table_bytes=tables)

    def _tops(self, index: int) -> list[int]:
        """The largest code either side of zero, for a layer's keys and for its values."""
        return [(few if index < first else rest) // 2 - 1 for few, first, rest in _BINS[self.level]]


def _encode(values: Tensor, top: int) -> Piece:
    channels = values.mT.flatten(0, 1).float()
    peaks = channels.abs().amax(0)
    symbols = (channels * (top / peaks).nan_to_num(posinf=0) + top).round_().int()
    alphabet = 2 * top + 1
    offsets = (
        torch.arange(len(symbols), dtype=torch.int32, device=values.device)[:, None] * alphabet
    )
    counts = (symbols + offsets).flatten().bincount(minlength=len(symbols) * alphabet).cpu()
    tables = (counts * _LARGEST_COUNT // len(peaks)).view(-1, alphabet).numpy().astype(np.uint16)
    stream = write_streams(list(symbols.cpu().numpy()), list(tables))
    return peaks.to(values.dtype), torch.from_numpy(tables), *stream


def _decode(piece: Cursor, top: int, layout: CacheLayout, rows: int, device: str) -> Tensor:
    channels = layout.heads * layout.head_dim
    peaks = piece.take(layout.torch_dtype, rows).to(device).float()
    tables = piece.take(torch.uint16, channels, 2 * top + 1).numpy()
    symbols = torch.from_numpy(np.stack(read_streams(piece, [rows] * channels, list(tables))))
    values = (symbols.to(device) - top) * (peaks / top)
    return values.view(layout.heads, layout.head_dim, rows).mT.contiguous()
