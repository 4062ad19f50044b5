from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from protocol.compression import Compression, compress
from protocol.messages import Compressed, Text
from sender.step import Form, Payload, Size, Step

if TYPE_CHECKING:
    from sender.desk import Desk

_TYPICAL_RATIO = 0.47


class _Lossless(Step):
    codec: ClassVar[Compression]
    gives = Form.PAYLOAD
    wp30 = "A7"

    level: int

    def apply(self, source: Text, desk: Desk) -> Payload:
        data = compress(source.text, self.codec, self.level)
        desk.note(self, text_bytes=len(source.text.encode()), compressed_bytes=len(data))
        return Payload([Compressed(codec=self.codec, turns=source.turns, buffers=(data,))])

    def estimate(self, size: Size) -> Size:
        return replace(size, bytes_per_token=size.bytes_per_token * _TYPICAL_RATIO)


class Zstd(_Lossless):
    """Compress the text's UTF-8 with Zstandard."""

    name = "zstd"
    codec = "zstd"

    level: int = Field(default=3, ge=1, le=22)


class Gzip(_Lossless):
    """Compress the text's UTF-8 with gzip."""

    name = "gzip"
    codec = "gzip"

    level: int = Field(default=6, ge=1, le=9)
