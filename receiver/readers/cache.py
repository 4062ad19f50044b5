from engine.checkpoint import Shape, check_fingerprint
from engine.codecs.transfer import Arrival
from engine.kv.cache import Cache, PackedCache
from protocol.errors import ProtocolError
from protocol.messages import CacheChunk, CacheHeader
from receiver.readers.base import Material, Reader


class CacheReader(Reader):
    reads = (CacheHeader, CacheChunk)

    _arrival: Arrival | None = None
    _cache: Cache | PackedCache | None = None

    def read(self, message: CacheHeader | CacheChunk) -> None:
        if isinstance(message, CacheHeader):
            self._check(message)
            self._header, site = message, self.bench.site
            self._arrival = Arrival(message, site.dense if message.fuser else site)
        elif self._arrival is None or self._cache is not None:
            raise ProtocolError("a cache chunk arrived outside a cache transfer")
        else:
            self._cache = self._arrival.add(message)

    def contribute(self, material: Material) -> None:
        if self._cache is None:
            raise ProtocolError("the cache is cut short: its last chunks never arrived")
        material.cache, material.header = self._cache, self._header
        material.facts["attention"] = "packed" if isinstance(self._cache, PackedCache) else "dense"

    def _check(self, header: CacheHeader) -> None:
        own = self.bench.model.checkpoint
        reader, expected = own.name, own.shape
        if header.fuser:
            reader, expected = "the fuser", self.bench.fuser(header.fuser).source_shape
        else:
            check_fingerprint(header.fingerprint, own.name, own.fingerprint)
        if (shape := Shape(len(header.rows), header.heads, header.head_dim)) != expected:
            raise ProtocolError(f"the cache has {shape}, but {reader} has {expected}")
        if max(header.rows) > header.next_position:
            raise ProtocolError(
                f"the cache has {max(header.rows):,} rows, but ends at position "
                f"{header.next_position:,}"
            )
        own.check_fits("the cache", header.next_position)
