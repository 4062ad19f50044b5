"""What methods and agents tell of their own work. None of it reaches the receiver.

Transcripts store these as they are, so their fields are part of that format.
"""

from typing import Annotated, Literal

from pydantic import Field

from baton.record import Record

Fact = bool | int | float | str
Digits = Annotated[str, Field(pattern=r"^[0-9]+$")]
Stop = Literal["end", "length"]
"""Why a generation stopped: the model ended it, or it reached its limit."""


class Work(Record):
    """Seconds of compute, by how early they could have been spent."""

    read_s: float = 0
    """The sender's prefill of the source."""
    blind_s: float = 0
    """Needs the source, but not the question."""
    live_s: float = 0
    """Cannot start before the question is asked."""


class Note(Record):
    """What one step put on record."""

    step: str
    facts: dict[str, Fact] = Field(default_factory=dict)
    measures: dict[str, float] = Field(default_factory=dict)
    """Figures that the results average over documents."""


class Caps(Record):
    """What the receiver may fetch for one question."""

    lookups: int = 0
    fetch_bytes: int = 0


class Usage(Record):
    """What a method does, and how a user's own program runs it."""

    about: str = ""
    runs_in: Literal["compress_text", "CacheCodec"] | None = None
    loads: Literal["tokenizer", "model"] | None = None
    """What that function must be given. A model comes with its tokenizer."""
    compression: tuple[Literal["gzip", "zstd"], int] | None = None
    """A last step that its own library does, with the level."""
    is_plugin: bool = False
    refusal: str = ""
    """Why the library cannot run it."""


class ConversationTokens(Record):
    """A conversation as the sender tokenized it, for the screen and the report."""

    pieces: tuple[str, ...]
    speakers: str
    """For each token, its speaker's initial, or a space for the template's."""


class RetentionSnapshot(Record):
    """Which of a conversation's tokens a cache still held once a turn had been read."""

    turn: int
    shares: Digits
    """A digit for each token read so far: 0 if no head holds it, 9 if all do."""


class RetentionMap(Record):
    """Which parts of the source a cache holds, layer by layer."""

    layers: Annotated[tuple[Digits, ...], Field(min_length=1)]
    """For each layer, a digit for each stretch of the source: 0 for none of it, 9 for all."""
    text: str
    """The tokens that at least half of the heads kept."""
    held: RetentionSnapshot | None = None


class ArtefactInfo(Record):
    """Where a fitted artefact is, and what it cost."""

    recipe: str
    path: str
    bytes: int
    fit_s: float
    cached: bool
    digest: str = ""
    """Of its tensors. Baton 0.2.0 did not record it."""
    findings: str = ""
    """What the fit measured of its own result."""


class AgentInfo(Record):
    """What an agent really loaded."""

    model: str
    backend: str
    device: str
    dtype: str
    prompt: str = ""
    fingerprint: str = ""
    template: str = ""
    """A digest of the chat template. Baton 0.2.0 gave neither this nor the fingerprint."""
