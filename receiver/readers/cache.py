"""Reading a KV cache from its header and chunks."""

import zlib
from dataclasses import replace

from baton.coding.carried import largest_piece
from baton.coding.codec import CodecContext
from baton.coding.decoder import CacheDecoder
from baton.kv.cache import Cache, PackedCache, carried_by
from baton.methods.c2c import Fuse
from baton.models.checkpoint import Shape, check_fingerprint
from baton.segment import CacheRows, DropPrefix, QuestionIncluded
from protocol.errors import ProtocolError
from protocol.messages import CacheChunk, CacheHeader
from protocol.payloads import CHUNK_BYTES, header_checksum
from receiver.readers.base import Material, Reader


class CacheReader(Reader):
    """Checks that a cache is for this model, and decodes each piece as soon as it is whole."""

    reads = (CacheHeader, CacheChunk)

    _decoder: CacheDecoder | None = None
    _cache: Cache | PackedCache | None = None

    def read(self, message: CacheHeader | CacheChunk) -> None:
        """Take in the header, or the next chunk."""
        if isinstance(message, CacheHeader):
            self._open(message)
        elif self._decoder is None or self._cache is not None:
            raise ProtocolError("a cache chunk arrived outside a cache transfer")
        else:
            self._add(message, self._decoder)

    def contribute(self, material: Material) -> None:
        """Add the cache, among the segments that its header stands for."""
        if self._cache is None:
            raise ProtocolError("the cache is cut short: its last chunks never arrived")
        header = self._header
        if header.fuser and not (material.text and header.after_opening):
            raise ProtocolError("a cache that is to be fused did not follow its text")
        if not header.after_opening:
            material.add(DropPrefix())
        material.add(CacheRows(self._cache))
        if header.fuser:
            material.add(Fuse(header.fuser))
        if header.holds_question:
            material.add(QuestionIncluded())
        material.facts["attention"] = "packed" if isinstance(self._cache, PackedCache) else "dense"

    def _open(self, header: CacheHeader) -> None:
        self._check(header)
        model = self.receiver.model
        context = CodecContext.for_decoding(model, self.receiver.artefacts)
        # Rows that are to be fused must be dense.
        context = replace(context, attends_packed=model.backend.attends_packed and not header.fuser)
        earlier = carried_by(self.receiver.prefix) if header.carried else ()
        self._header, self._decoder = header, CacheDecoder(header, context, earlier)
        self._checksum, self._piece = header_checksum(header), bytearray()
        if header.pieces != self._decoder.pieces:
            raise ProtocolError(f"the cache's rows do not make {header.pieces} pieces")

    def _check(self, header: CacheHeader) -> None:
        own = self.receiver.model.checkpoint
        reader, expected = own.name, own.shape
        if header.fuser:
            reader, expected = "the fuser", Fuse(header.fuser).fuser(self.receiver).source_shape
        elif self.receiver.checks_fingerprints:
            check_fingerprint(header.fingerprint, own.name, own.fingerprint)
        if (shape := Shape(len(header.rows), header.heads, header.head_dim)) != expected:
            raise ProtocolError(f"the cache has {shape}, but {reader} has {expected}")
        if header.carried != (others := 0 if header.fuser else len(own.architecture.carried)):
            raise ProtocolError(
                f"the cache has {header.carried} windowed or recurrent layers, but {reader} "
                f"takes {others}"
            )
        if max(header.rows) > header.next_position:
            raise ProtocolError(
                f"the cache has {max(header.rows):,} rows, but ends at position "
                f"{header.next_position:,}"
            )
        own.check_cache_fits("the cache", header.next_position)

    def _add(self, chunk: CacheChunk, decoder: CacheDecoder) -> None:
        for buffer in chunk.buffers:
            self._checksum = zlib.crc32(buffer, self._checksum)
            self._piece += buffer
        if chunk.checksum != self._checksum:
            raise ProtocolError(
                f"the cache is corrupt: piece {decoder.decoded + 1} fails its checksum"
            )
        # No codec makes a piece much larger than the whole cache in 32-bit floats.
        header = self._header
        most = 8 * header.heads * sum(header.rows) * header.head_dim
        most += largest_piece(self.receiver.model.checkpoint.architecture)
        if len(self._piece) > CHUNK_BYTES + most:
            raise ProtocolError("a piece of the cache is too long for the shape in its header")
        if not chunk.partial:
            piece, self._piece = self._piece, bytearray()
            self._cache = decoder.add(piece)
