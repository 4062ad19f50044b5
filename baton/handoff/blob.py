"""The blob: a stored, versioned container of token ids and their coded KV cache.

    "BATON"   version: u8   header's length: u32   header: msgpack   pieces   CRC-32 of all: u32

A blob holds the tokens from `start` on, in parts that were each coded at one time. The header is
arrays and not maps, since a short turn's increment has only a few thousand bytes in all.
"""

import hashlib
import struct
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Annotated, NamedTuple, Self

import msgpack
import numpy as np
from pydantic import Field, NonNegativeInt, StrictBytes, TypeAdapter, ValidationError

from baton.coding.pieces import Half
from baton.errors import InputError, first_fault

FORMAT_VERSION = 2

_MAGIC = b"BATON"
_OPENING = struct.Struct("<5sBI")
_CHECKSUM = struct.Struct("<I")
_DIGEST_BYTES = 8
PIECE_FRAMING_BYTES = 5
"""The most that a piece's length takes in the header."""

Buffer = bytes | memoryview
_Digest = Annotated[StrictBytes, Field(min_length=_DIGEST_BYTES, max_length=_DIGEST_BYTES)]


class ModelIdentity(NamedTuple):
    """The model whose cache a blob holds, by its `Fingerprints`."""

    exact: _Digest
    float16: _Digest
    is_float16: bool

    def matches(self, other: "ModelIdentity") -> bool:
        """Whether the two are one model, whichever dtype each was loaded in."""
        if self.is_float16 != other.is_float16:
            return self.float16 == other.float16
        return self.exact == other.exact


@dataclass(frozen=True)
class Part:
    """A run of tokens, and the rows that were coded for them."""

    method: str
    ids: list[int]
    prefilled: int
    """How many of the first ids the reader prefills itself. They hold the attention sinks."""
    codec: str = ""
    settings: tuple[tuple[str, int | float | str], ...] = ()
    dtype: Half = "float16"
    rows: int = 0
    """For each head. After a selection there are fewer than tokens."""
    next_position: int = 0
    pieces: Sequence[Buffer] = ()

    @property
    def artefact(self) -> str | None:
        """The digest of the artefact that decodes it, if it needs one."""
        return next((str(value) for name, value in self.settings if name == "artefact"), None)


class _PartHeader(NamedTuple):
    method: str
    tokens: Annotated[int, Field(ge=1)]
    id_bits: Annotated[int, Field(ge=1, le=32)]
    ids: StrictBytes
    prefilled: NonNegativeInt
    codec: str
    settings: tuple[tuple[str, int | float | str], ...]
    is_bfloat16: bool
    rows: NonNegativeInt
    next_position: NonNegativeInt
    piece_bytes: tuple[NonNegativeInt, ...]


class _Header(NamedTuple):
    model: ModelIdentity
    start: NonNegativeInt
    history: _Digest
    parts: tuple[_PartHeader, ...]


@dataclass(frozen=True)
class Blob:
    """A whole cache if `start` is 0, and otherwise an increment."""

    model: ModelIdentity
    start: int
    history: bytes
    """The `digest_of` all ids from the first to this blob's last, those before `start` included."""
    parts: Sequence[Part]

    @property
    def ids(self) -> list[int]:
        """The tokens that this blob adds."""
        return [token for part in self.parts for token in part.ids]

    @property
    def end(self) -> int:
        """How many tokens there are after it."""
        return self.start + sum(len(part.ids) for part in self.parts)

    def to_bytes(self) -> bytes:
        """The stored form."""
        header = msgpack.packb(
            _Header(self.model, self.start, self.history, tuple(map(_part_header, self.parts)))
        )
        pieces = (piece for part in self.parts for piece in part.pieces)
        buffers = [_OPENING.pack(_MAGIC, FORMAT_VERSION, len(header)), header, *pieces]
        checksum = 0
        for buffer in buffers:
            checksum = zlib.crc32(buffer, checksum)
        return b"".join([*buffers, _CHECKSUM.pack(checksum)])

    @classmethod
    def read(cls, data: Buffer, name: str = "the blob") -> Self:
        """Check and parse the stored form. The pieces are views of it."""
        packed_header, body = _opened(data, name)
        try:
            header = _HEADER.validate_python(msgpack.unpackb(packed_header))
        except ValidationError as error:
            raise _damaged(name, f"its header is malformed: {first_fault(error)}") from error
        except (ValueError, msgpack.UnpackException) as error:
            raise _damaged(name, "its header cannot be read") from error
        sizes = chain.from_iterable(part.piece_bytes for part in header.parts)
        edges = list(accumulate(sizes, initial=0))
        if edges[-1] != len(body):
            raise _damaged(name, "its pieces are not as long as its header says")
        pieces = (body[start:end] for start, end in pairwise(edges))
        parts = [
            _part(each, [next(pieces) for _ in each.piece_bytes], name) for each in header.parts
        ]
        return cls(header.model, header.start, header.history, parts)


_HEADER = TypeAdapter(_Header)


def read_in_order(blobs: Iterable[Buffer], names: Sequence[str]) -> tuple[list[Blob], list[int]]:
    """A blob and its increments, with all their ids. One that is out of place is refused."""
    parsed, ids, history = [], list[int](), hashlib.sha256()
    for data, name in zip(blobs, names, strict=True):
        blob = Blob.read(data, name)
        if blob.start != len(ids):
            raise InputError(
                f"{name} starts at token {blob.start:,}, but the blobs before it hold "
                f"{len(ids):,}: give the first blob and then each increment, in the order in "
                "which they were packed"
            )
        ids += blob.ids
        history.update(_id_bytes(blob.ids))
        if history.digest()[:_DIGEST_BYTES] != blob.history:
            raise InputError(f"{name} was packed after other tokens than the blobs before it hold")
        parsed.append(blob)
    return parsed, ids


def digest_of(ids: Sequence[int]) -> bytes:
    """What ties an increment to the tokens before it."""
    return hashlib.sha256(_id_bytes(ids)).digest()[:_DIGEST_BYTES]


def _id_bytes(ids: Sequence[int]) -> bytes:
    return np.array(ids, "<u4").tobytes()


def _opened(data: Buffer, name: str) -> tuple[memoryview, memoryview]:
    """The header and the pieces, once the version and the checksum have passed."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InputError(f"{name} is a {type(data).__name__}: expected the bytes that `pack` gave")
    view = memoryview(data)
    if view[: len(_MAGIC)] != _MAGIC:
        raise InputError(f"{name} is not a Baton blob: it does not start as one does")
    if len(view) < _OPENING.size + _CHECKSUM.size:
        raise _damaged(name, "it is cut short")
    _, version, header_bytes = _OPENING.unpack_from(view)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{name} is in format {version}, newer than this Baton's {FORMAT_VERSION}: upgrade it"
        )
    checked, checksum = view[: -_CHECKSUM.size], view[-_CHECKSUM.size :]
    if (zlib.crc32(checked),) != _CHECKSUM.unpack(checksum):
        raise _damaged(name, "it fails its checksum, as it would if it had been cut short")
    if version < 1:
        raise _damaged(name, f"there is no format {version}")
    rest = checked[_OPENING.size :]
    return rest[:header_bytes], rest[header_bytes:]


def _part_header(part: Part) -> _PartHeader:
    bits = max(max(part.ids).bit_length(), 1)
    digits = np.array(part.ids, np.uint32)[:, None] >> np.arange(bits, dtype=np.uint32) & 1
    return _PartHeader(
        part.method,
        len(part.ids),
        bits,
        np.packbits(digits, bitorder="little").tobytes(),
        part.prefilled,
        part.codec,
        part.settings,
        part.dtype == "bfloat16",
        part.rows,
        part.next_position,
        tuple(map(len, part.pieces)),
    )


def _part(header: _PartHeader, pieces: list[memoryview], name: str) -> Part:
    tokens, bits = header.tokens, header.id_bits
    if len(header.ids) != -(-tokens * bits // 8):
        raise _damaged(name, "it does not hold as many ids as its header says")
    if not 0 < header.prefilled + header.rows <= tokens or (header.rows > 0) != bool(pieces):
        raise _damaged(name, "its rows do not fit its tokens")
    digits = np.unpackbits(
        np.frombuffer(header.ids, np.uint8), count=tokens * bits, bitorder="little"
    )
    return Part(
        header.method,
        (digits.reshape(tokens, bits) @ (1 << np.arange(bits))).tolist(),
        header.prefilled,
        header.codec,
        header.settings,
        "bfloat16" if header.is_bfloat16 else "float16",
        header.rows,
        header.next_position,
        pieces,
    )


def _damaged(name: str, how: str) -> InputError:
    return InputError(f"{name} is damaged: {how}")
