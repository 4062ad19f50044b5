"""A cache as messages: one header, then its codec's pieces in checksummed chunks."""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from pydantic import ValidationError

from engine.codecs import cachegen, kivi, packed, ragged, raw  # noqa: F401 (codecs register)
from engine.codecs.base import Codec, Cursor, Site
from engine.codecs.transform import codec as transform  # noqa: F401
from engine.kv.cache import Cache, PackedCache, PackedLayer
from protocol.errors import ProtocolError, first_fault
from protocol.messages import CacheChunk, CacheHeader, Message

CHUNK_BYTES = 4 * 2**20
_TOO_LONG = "a cache chunk is too long for the shape in its header"


def warmed_up(site: Site) -> Site:
    for codec in Codec.registry.values():
        codec.warm_up(site)
    return site


def cache_messages(cache: Cache, codec: Codec, site: Site) -> Iterator[Message]:
    """Each piece is coded only when its first chunk is due."""
    keys = cache.layers[0].keys
    rows = tuple(layer.rows for layer in cache.layers)
    header = CacheHeader(
        more=True,
        fingerprint=cache.fingerprint,
        codec=codec.name,
        settings=codec.model_dump(exclude_defaults=True),
        dtype="bfloat16" if keys.dtype == torch.bfloat16 else "float16",
        heads=keys.shape[0],
        head_dim=keys.shape[2],
        rows=rows,
        **ragged.header_fields(cache),
        next_position=cache.next_position,
        after_opening=cache.after_opening,
        holds_question=cache.holds_question,
        fuser=cache.fuser,
        pieces=codec.count_pieces(rows),
    )
    yield header
    checksum = _checksum(header)
    encode = partial(ragged.encode, codec) if header.head_rows else codec.encode
    for number, piece in enumerate(encode(cache, header, site), start=1):
        joined = torch.cat([array.contiguous().flatten().view(torch.uint8) for array in piece])
        data = joined.cpu().numpy().data
        for start in range(0, max(len(data), 1), CHUNK_BYTES):
            chunk = data[start : start + CHUNK_BYTES]
            checksum = zlib.crc32(chunk, checksum)
            goes_on = start + CHUNK_BYTES < len(data)
            more = goes_on or number < header.pieces
            yield CacheChunk(more=more, partial=goes_on, checksum=checksum, buffers=(chunk,))


class Arrival:
    """A cache on its way in. Each piece is decoded as soon as it is whole."""

    def __init__(self, header: CacheHeader, site: Site) -> None:
        if header.codec not in Codec.registry:
            raise ProtocolError(f"the cache is in an unknown codec, {header.codec!r:.40}")
        try:
            self._codec = Codec.registry[header.codec].model_validate(header.settings)
        except ValidationError as error:
            raise ProtocolError(f"the cache's codec is misset: {first_fault(error)}") from error
        if header.pieces != self._codec.count_pieces(header.rows):
            raise ProtocolError(f"the cache's rows do not make {header.pieces} pieces")
        self._decode = (
            partial(ragged.decode, self._codec) if header.head_rows else self._codec.decode
        )
        self._header = header
        self._site = site
        self._checksum = _checksum(header)
        self._piece = bytearray()
        self._pieces_done = 0
        self._layers: list[Any] = []

    def add(self, chunk: CacheChunk) -> Cache | PackedCache | None:
        """Take the next chunk. Returns the cache once it is complete."""
        index, header = self._pieces_done, self._header
        for buffer in chunk.buffers:
            self._checksum = zlib.crc32(buffer, self._checksum)
            self._piece += buffer
        if chunk.checksum != self._checksum:
            raise ProtocolError(f"the cache is corrupt: piece {index + 1} fails its checksum")
        # No codec makes a piece much larger than the whole cache in 32-bit floats.
        if len(self._piece) > CHUNK_BYTES + 8 * header.heads * sum(header.rows) * header.head_dim:
            raise ProtocolError(_TOO_LONG)
        if chunk.partial:
            return None
        piece, self._piece = Cursor(self._piece), bytearray()
        self._decode(index, piece, header, self._site, self._layers)
        self._pieces_done += 1
        if piece.remaining:
            raise ProtocolError(_TOO_LONG)
        if self._pieces_done < header.pieces:
            return None
        layers = tuple(self._layers)
        if isinstance(layers[0], PackedLayer):
            return PackedCache(layers, header.next_position)
        return Cache(layers, header.next_position, header.fingerprint, header.after_opening)


def _checksum(header: CacheHeader) -> int:
    return zlib.crc32(header.encode()[0])
