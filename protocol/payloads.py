"""A payload's segments as messages. `receiver.readers` turns them back."""

import zlib
from collections.abc import Iterator, Sequence

from baton.coding.codec import CodedCache
from baton.errors import TrialError
from baton.methods.c2c import Fuse
from baton.methods.controls import Answer
from baton.methods.evidence import Evidence
from baton.methods.lossless import CompressedText
from baton.methods.references import ReferenceIndex
from baton.methods.summary import Summary
from baton.segment import DropPrefix, QuestionIncluded, Segment
from baton.text.source import Text
from protocol import messages
from protocol.framing import wire_bytes
from protocol.messages import CacheChunk, CacheHeader, Message

CHUNK_BYTES = 4 * 2**20
_CHUNK_FRAMING_BYTES = 56
_TEXT_MESSAGES = {Summary: messages.Summary, Evidence: messages.Evidence}
_IN_CACHE_HEADER = DropPrefix, QuestionIncluded, Fuse


def payload_messages(segments: Sequence[Segment | Message]) -> Iterator[Message]:
    """The messages in order. A cache's pieces are coded only as their first chunks are due."""
    sent = [segment for segment in segments if not isinstance(segment, _IN_CACHE_HEADER)]
    for number, segment in enumerate(sent, start=1):
        more = number < len(sent)
        if isinstance(segment, CodedCache):
            yield from _cache_messages(segment, segments, more)
        else:
            yield _message(segment).model_copy(update={"more": more})


def header_checksum(header: CacheHeader) -> int:
    """Where the running checksum of a cache's chunks starts."""
    return zlib.crc32(header.encode()[0])


def _message(segment: Segment | Message) -> Message:
    match segment:
        case Message():  # A plugin's own.
            return segment
        case Text(text=text, turns=turns):
            return _TEXT_MESSAGES.get(type(segment), messages.Text)(text=text, turns=turns)
        case CompressedText(codec, data, turns):
            return messages.Compressed(codec=codec, turns=turns, buffers=(data,))
        case Answer(text, cut_off):
            return messages.Answer(text=text, cut_off=cut_off)
        case ReferenceIndex(references, caps):
            return messages.Index(
                references=references, max_lookups=caps.lookups, max_fetch_bytes=caps.fetch_bytes
            )
    raise TrialError(f"a payload holds a {type(segment).__name__}, which is no kind of message")


def _cache_messages(
    coded: CodedCache, segments: Sequence[Segment | Message], more: bool
) -> Iterator[Message]:
    header = CacheHeader(
        more=True,
        **dict(coded.layout),
        after_opening=DropPrefix() not in segments,
        holds_question=QuestionIncluded() in segments,
        fuser=next((each.artefact for each in segments if isinstance(each, Fuse)), ""),
        pieces=coded.piece_count,
    )
    yield header
    checksum = header_checksum(header)
    pieces = coded.pieces(wire_bytes(header.encode()), _CHUNK_FRAMING_BYTES)
    for number, data in enumerate(pieces, start=1):
        for start in range(0, max(len(data), 1), CHUNK_BYTES):
            chunk = data[start : start + CHUNK_BYTES]
            checksum = zlib.crc32(chunk, checksum)
            partial = start + CHUNK_BYTES < len(data)
            goes_on = more or partial or number < header.pieces
            yield CacheChunk(more=goes_on, partial=partial, checksum=checksum, buffers=(chunk,))
