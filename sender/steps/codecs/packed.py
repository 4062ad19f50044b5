from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, get_args

from engine.codecs.formats import PackedBits, PackedGroup
from protocol.errors import InputError
from sender.step import Form, Payload, Size, Step, one_of

if TYPE_CHECKING:
    from engine.kv.cache import Cache
    from sender.desk import Desk

Bits = Annotated[int, one_of(PackedBits)]


class Pack(Step):
    """Quantize each token's keys and values in groups along the head, as `mx.quantize` does."""

    name = "packed"
    takes = Form.CACHE
    gives = Form.PAYLOAD
    wp30 = "B2"

    bits: Bits = 4
    key_bits: Bits | None = None
    value_bits: Bits | None = None
    group: Annotated[int, one_of(PackedGroup)] | None = None
    """By default 64, or 32 at 2 bits."""

    def prepare(self, desk: Desk) -> None:
        width = desk.receiver.shape.head_dim
        for _, group in self._formats():
            if width % group:
                fitting = [
                    f"`group: {size}`" for size in get_args(PackedGroup) if width % size == 0
                ]
                raise InputError(
                    f"packed: groups of {group} do not divide the head size of "
                    f"{desk.receiver.name}, {width}; {' or '.join(fitting) or 'no group size'} fits"
                )

    def apply(self, cache: Cache, desk: Desk) -> Payload:
        from engine.codecs.packed import PackedCodec

        (key_bits, key_group), (value_bits, value_group) = self._formats()
        codec = PackedCodec(
            key_bits=key_bits, key_group=key_group, value_bits=value_bits, value_group=value_group
        )
        return desk.encode(cache, codec)

    def estimate(self, size: Size) -> Size:
        share = sum(bits + 32 / group for bits, group in self._formats()) / 32
        return replace(size, bytes_per_token=size.bytes_per_token * share)

    def _formats(self) -> list[tuple[int, int]]:
        """Bits and group size, for the keys and for the values."""
        both = self.key_bits or self.bits, self.value_bits or self.bits
        return [(bits, self.group or (32 if bits == 2 else 64)) for bits in both]
