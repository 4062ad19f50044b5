"""Everything that may cross the metered link."""

from enum import Enum
from typing import Any, ClassVar

from pydantic import NonNegativeInt, PositiveInt

from baton.coding.pieces import CacheLayout
from baton.methods.lossless import Compression, decompress
from baton.methods.references import Reference
from baton.text.source import Outline, Role
from protocol.errors import ProtocolError
from protocol.framing import MAX_MESSAGE_BYTES, Packet

PROTOCOL_VERSION = 5


class Move(Enum):
    """The part that a message plays in an exchange. `protocol.order` says when each is legal."""

    HELLO = "hello"
    QUESTION = "question"
    PAYLOAD = "payload"
    LOOKUP = "lookup"
    SPAN = "span"


class Message(Packet):
    """A message on the link. A subclass with a `kind` of its own is a new type of message."""

    family: ClassVar[dict[str, type[Any]]] = {}
    move: ClassVar[Move] = Move.PAYLOAD

    more: bool = False
    """Whether the payload goes on in another message."""

    def text_carried(self) -> str | None:
        """The words that this message puts before a model, if any."""
        return None

    def preview(self) -> str:
        """What the screen and the transcript show of this message."""
        return self.text_carried() or ""


class Hello(Message):
    """Each agent's first message, which belongs to no method."""

    kind = "hello"
    move = Move.HELLO

    version: int
    role: Role
    fingerprint: str = ""
    opening: tuple[NonNegativeInt, ...] = ()
    """The tokens that the receiver's prompt starts with, for a sender that makes caches."""

    def check(self, expected: Role) -> None:
        """Refuse a peer with another protocol version or role."""
        if self.version != PROTOCOL_VERSION:
            raise ProtocolError(
                f"the {expected} speaks protocol version {self.version}, not {PROTOCOL_VERSION}"
            )
        if self.role != expected:
            raise ProtocolError(f"a {self.role} connected where the {expected} was expected")


class _Worded(Message):
    text: str

    def text_carried(self) -> str:
        return self.text


class Question(_Worded):
    """The receiver's question, for a query-aware sender."""

    kind = "question"
    move = Move.QUESTION


class Text(_Worded):
    """Text for the receiver to read in place of the source."""

    kind = "text"

    turns: Outline = ()


class Summary(Text):
    """A summary that the sender's model wrote."""

    kind = "summary"


class Evidence(Text):
    """Facts from the source, with the quotes that support them."""

    kind = "evidence"


class Answer(_Worded):
    """The sender's own answer, which the receiver passes on."""

    kind = "answer"

    cut_off: bool = False


class Compressed(Message):
    """Losslessly compressed text, in one buffer."""

    kind = "compressed"

    codec: Compression
    turns: Outline = ()

    def text_carried(self) -> str:
        """The text, decompressed under the limit on a message's size."""
        if len(self.buffers) != 1:
            raise ProtocolError(f"compressed text came in {len(self.buffers)} buffers, not one")
        return decompress(bytes(self.buffers[0]), self.codec, MAX_MESSAGE_BYTES)


class Index(Message):
    """Labels for spans of the source, and the caps on looking them up."""

    kind = "index"

    references: tuple[Reference, ...]
    max_lookups: NonNegativeInt
    max_fetch_bytes: NonNegativeInt

    def preview(self) -> str:
        """The labels, one on each line."""
        return "\n".join(reference.label for reference in self.references)


class Lookup(Message):
    """The receiver's request for the span behind a reference."""

    kind = "lookup"
    move = Move.LOOKUP

    ref: NonNegativeInt
    max_bytes: PositiveInt

    def preview(self) -> str:
        """The reference, and how much of it is wanted."""
        return f"reference {self.ref}, up to {self.max_bytes:,} bytes"


class Span(_Worded):
    """The sender's reply to a lookup."""

    kind = "span"
    move = Move.SPAN


class CacheHeader(CacheLayout, Message):
    """Opens a cache transfer, with the cache's layout and how it is to be read."""

    kind = "cache"

    after_opening: bool = True
    """Whether the receiver puts its prompt's prefix in front of these rows."""
    holds_question: bool = False
    """Whether the question has been read into the cache, so that only the reply is left."""
    fuser: str = ""
    """The digest of the artefact that adds this cache to the receiver's own of the text."""
    pieces: PositiveInt
    """How many pieces the codec makes, each decoded as it arrives."""

    def preview(self) -> str:
        """The codec and the cache's shape."""
        counts = [count for layer in self.head_rows for count in layer] or self.rows
        fewest, most = min(counts), max(counts)
        rows = f"{most:,}" if fewest == most else f"{fewest:,}–{most:,}"
        return f"{self.codec}: {len(self.rows)} layers × {self.heads} heads × {rows} rows"


class CacheChunk(Message):
    """Part of a coded KV cache, in one buffer."""

    kind = "chunk"

    checksum: NonNegativeInt
    """CRC-32 of the header and of every chunk up to and including this one."""
    partial: bool = False
    """Whether the next chunk continues the same piece of the codec's output."""
