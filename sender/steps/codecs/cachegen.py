from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from engine.codecs.formats import CacheGenLevel
from sender.step import Form, Payload, Size, Step, Trait, one_of

if TYPE_CHECKING:
    from engine.kv.cache import Cache
    from sender.desk import Desk

_TYPICAL_BITS = {1: 2.5, 2: 3.0, 3: 3.9}


class CacheGen(Step):
    """Quantize each token against its largest value, and entropy-code each channel (Liu et al.).

    Departures, all of which save bytes: a layer's keys or values are one ANS stream, not one
    arithmetic-coded stream for each channel and 256 tokens; a table lists only its layer's levels.
    """

    name = "cachegen"
    takes = Form.CACHE
    gives = Form.PAYLOAD
    fidelity = "adapted"
    needs = (Trait.EVEN_HEADS,)

    level: Annotated[int, one_of(CacheGenLevel)] = 2

    def apply(self, cache: Cache, desk: Desk) -> Payload:
        from engine.codecs.cachegen import CacheGenCodec

        return desk.encode(cache, CacheGenCodec(level=self.level))

    def estimate(self, size: Size) -> Size:
        return replace(size, bytes_per_token=size.bytes_per_token * _TYPICAL_BITS[self.level] / 16)
