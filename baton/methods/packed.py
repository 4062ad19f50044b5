"""`packed`: group-wise affine quantization, bit for bit as MLX quantizes a KV cache."""

from dataclasses import replace
from typing import Annotated, Literal, Self, get_args

from baton.coding.codec import CodecContext, LayerCodec, Settings
from baton.coding.pieces import CacheLayout, Cursor, Piece
from baton.errors import DecodeError, InputError
from baton.kv.affine import Packed, dequantize, quantize
from baton.kv.cache import Layer, PackedLayer
from baton.lazy import torch
from baton.steps.context import StepContext
from baton.steps.step import Size, one_of

_Groups = Literal[32, 64, 128]
_Bits = Annotated[int, one_of(Literal[2, 3, 4, 5, 6, 8])]


class Pack(LayerCodec):
    """Send the KV cache with each number rounded to a few bits.

    Each token's keys and values are quantized in groups along the head, as `mx.quantize` does.
    """

    name = "packed"
    wp30 = "B2"
    row_by_row = True
    runs_on_gpu = True

    bits: _Bits = 4
    """The bits for each number: 2, 3, 4, 5, 6 or 8."""
    key_bits: _Bits | None = None
    """In place of `bits`, for the keys."""
    value_bits: _Bits | None = None
    """In place of `bits`, for the values."""
    group: Annotated[int, one_of(_Groups)] | None = None
    """How many numbers share a scale and a bias: 32, 64 or 128. By default 64, or 32 at 2 bits."""

    def prepare(self, context: StepContext) -> None:
        """Refuse a head size that the groups do not divide."""
        width = context.receiver.shape.head_dim
        for _, group in self._formats():
            if width % group:
                fitting = [f"`group: {size}`" for size in get_args(_Groups) if width % size == 0]
                raise InputError(
                    f"packed: groups of {group} do not divide the head size of "
                    f"{context.receiver.name}, {width}; {' or '.join(fitting) or 'no group size'} "
                    "fits"
                )

    def decoder_settings(self, context: StepContext) -> Settings:
        """The bits and groups of the keys and of the values, with every default settled."""
        (key_bits, key_group), (value_bits, value_group) = self._formats()
        bits: Settings = {"key_bits": key_bits, "value_bits": value_bits}
        return bits | {"key_group": key_group, "value_group": value_group}

    @classmethod
    def for_decoding(cls, settings: Settings) -> Self:
        """The two groups can differ only where each was the default for its bits."""
        group = settings["key_group"] if settings["key_group"] == settings["value_group"] else None
        return cls(key_bits=settings["key_bits"], value_bits=settings["value_bits"], group=group)

    def encode_layer(self, layer: Layer, index: int) -> Piece:
        """Words, scales and biases of the keys, then of the values."""
        for_keys, for_values = self._formats()
        keys, values = quantize(layer.keys, *for_keys), quantize(layer.values, *for_values)
        return keys.words, keys.scales, keys.biases, values.words, values.scales, values.biases

    def decode_layer(
        self, index: int, piece: Cursor, layout: CacheLayout, context: CodecContext
    ) -> Layer | PackedLayer:
        """The layer, left packed for a back end that attends on that."""
        heads, rows, width = layout.heads, layout.rows[index], layout.head_dim

        def take(bits: int, group: int) -> Packed:
            if width % group:
                raise DecodeError(f"groups of {group} do not divide a head of {width}")
            words = piece.take(torch.int32, heads, rows, width * bits // 32)
            scales, biases = piece.take(layout.torch_dtype, 2, heads, rows, width // group)
            device = context.device if context.attends_packed else context.codec_device
            return Packed(words.to(device), scales.to(device), biases.to(device), bits, group)

        keys, values = (take(bits, group) for bits, group in self._formats())
        if context.attends_packed:
            return PackedLayer(keys, values)
        return context.layer(dequantize(keys), dequantize(values))

    def estimate(self, size: Size) -> Size:
        """Each group adds a 16-bit scale and bias to its codes."""
        share = sum(bits + 32 / group for bits, group in self._formats()) / 32
        return replace(size, bytes_per_token=size.bytes_per_token * share)

    def _formats(self) -> list[tuple[int, int]]:
        """Bits and group size, for the keys and for the values."""
        both = self.key_bits or self.bits, self.value_bits or self.bits
        return [(bits, self.group or (32 if bits == 2 else 64)) for bits in both]
