"""Lossless text compression, with a cap on what a message may expand to."""

import gzip
import zlib
from typing import Literal

import zstandard

from protocol.errors import ProtocolError
from protocol.framing import MAX_MESSAGE_BYTES, Buffer

Compression = Literal["zstd", "gzip"]


def compress(text: str, codec: Compression, level: int) -> bytes:
    if codec == "gzip":
        return gzip.compress(text.encode(), level, mtime=0)
    return zstandard.ZstdCompressor(level, write_checksum=True).compress(text.encode())


def decompress(data: Buffer, codec: Compression, limit: int = MAX_MESSAGE_BYTES) -> str:
    try:
        return (_gunzip if codec == "gzip" else _unzstd)(bytes(data), limit).decode()
    except (zlib.error, zstandard.ZstdError, ValueError) as error:
        raise ProtocolError(f"{codec} text cannot be read: {error}") from error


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
