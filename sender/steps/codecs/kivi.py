from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from engine.codecs.formats import KIVI_GROUP, KiviBits
from protocol.errors import InputError
from sender.step import Form, Payload, Size, Step, Trait, one_of

if TYPE_CHECKING:
    from engine.kv.cache import Cache
    from sender.desk import Desk


class Kivi(Step):
    """Quantize keys by channel and values by token, in groups of 32 (Liu et al., 2024)."""

    name = "kivi"
    takes = Form.CACHE
    gives = Form.PAYLOAD
    fidelity = "faithful"
    needs = (Trait.EVEN_HEADS,)

    bits: Annotated[int, one_of(KiviBits)] = 2
    residual: int = Field(default=128, gt=0, multiple_of=KIVI_GROUP)
    """Up to this many of the newest rows stay in 16 bits."""

    def prepare(self, desk: Desk) -> None:
        if (width := desk.receiver.shape.head_dim) % KIVI_GROUP:
            raise InputError(
                f"kivi: groups of {KIVI_GROUP} do not divide the head size of "
                f"{desk.receiver.name}, {width}"
            )

    def apply(self, cache: Cache, desk: Desk) -> Payload:
        from engine.codecs.kivi import KiviCodec

        return desk.encode(
            cache, KiviCodec(bits=self.bits, residual_groups=self.residual // KIVI_GROUP)
        )

    def estimate(self, size: Size) -> Size:
        whole = (size.tokens % self.residual + min(size.tokens, self.residual)) / 2 / size.tokens
        share = whole + (1 - whole) * (self.bits + 1) / 16
        return replace(size, bytes_per_token=size.bytes_per_token * share)
