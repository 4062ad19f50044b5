"""`zstd` (RFC 8878) and `gzip` (RFC 1952): lossless compression of the text."""

import gzip
import zlib
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import zstandard
from pydantic import Field

from baton.errors import DecodeError
from baton.segment import Segment
from baton.steps.context import StepContext
from baton.steps.step import Form, Payload, Size, Step
from baton.text.source import Outline, Text

Compression = Literal["zstd", "gzip"]

_TYPICAL_RATIO = 0.47


@dataclass(frozen=True)
class CompressedText(Segment):
    """A text's UTF-8, compressed."""

    codec: Compression
    data: bytes
    turns: Outline


class _Lossless(Step):
    codec: ClassVar[Compression]
    gives = Form.PAYLOAD
    wp30 = "A7"

    level: int

    def apply(self, source: Text, context: StepContext) -> Payload:
        data = compress(source.text, self.codec, self.level)
        context.note(self, text_bytes=len(source.text.encode()), compressed_bytes=len(data))
        return Payload([CompressedText(self.codec, data, source.turns)])

    def estimate(self, size: Size) -> Size:
        return replace(size, bytes_per_token=size.bytes_per_token * _TYPICAL_RATIO)


class Zstd(_Lossless):
    """Compress the text's UTF-8 with Zstandard."""

    name = "zstd"
    codec = "zstd"

    level: int = Field(default=3, ge=1, le=22)
    """A higher level is slower and gives fewer bytes."""


class Gzip(_Lossless):
    """Compress the text's UTF-8 with gzip."""

    name = "gzip"
    codec = "gzip"

    level: int = Field(default=6, ge=1, le=9)
    """A higher level is slower and gives fewer bytes."""


def compress(text: str, codec: Compression, level: int) -> bytes:
    """The text's bytes, with a checksum."""
    if codec == "gzip":
        return gzip.compress(text.encode(), level, mtime=0)
    return zstandard.ZstdCompressor(level, write_checksum=True).compress(text.encode())


def decompress(data: bytes, codec: Compression, limit: int) -> str:
    """The text again, unless it is damaged or expands past `limit` bytes."""
    try:
        plain = _gunzip(data, limit) if codec == "gzip" else _unzstd(data, limit)
        return plain.decode()
    except (zlib.error, zstandard.ZstdError, ValueError) as error:
        raise DecodeError(f"{codec} text cannot be read: {error}") from error


def _gunzip(data: bytes, limit: int) -> bytes:
    stream = zlib.decompressobj(wbits=31)
    plain = stream.decompress(data, limit + 1)
    if len(plain) > limit:
        raise ValueError(f"it expands past {limit:,} bytes")
    if not stream.eof or stream.unused_data:
        raise ValueError("it is cut short or has bytes left over")
    return plain


def _unzstd(data: bytes, limit: int) -> bytes:
    # `max_output_size` is ignored when the frame declares its own size.
    if zstandard.frame_content_size(data) > limit:
        raise ValueError(f"it expands past {limit:,} bytes")
    decompressor = zstandard.ZstdDecompressor()
    return decompressor.decompress(data, max_output_size=limit, allow_extra_data=False)
