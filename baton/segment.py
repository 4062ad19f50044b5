"""The parts of a payload. The receiver reads them in order, and each extends what it has read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from baton.kv.cache import Part, Past
    from baton.steps.receiver import ReceiverState


@dataclass(frozen=True)
class Prefill:
    """What the receiver has read so far. It starts as the prompt's prefix."""

    past: Past
    includes_question: bool = False
    text_tokens: int = 0
    """How many of its tokens were read as text, and did not come as a cache."""
    asking: tuple[int, ...] = ()
    """A question whose first token is awaited. A text may read it in its own pass."""
    asked_after: Past | None = None
    """The past after which a text has done so."""


class Segment:
    """One part of a payload."""

    def text_carried(self) -> str | None:
        """The words that it puts before the receiver's model, if any."""
        return None

    def extend(self, prefill: Prefill, receiver: ReceiverState) -> Prefill:
        """What the receiver has read after this segment. A coded one must be decoded first."""
        raise NotImplementedError


@dataclass(frozen=True)
class CacheRows(Segment):
    """A decoded cache, which the receiver attends to as it is."""

    cache: Part

    def extend(self, prefill: Prefill, receiver: ReceiverState) -> Prefill:
        """Append the rows, with no forward pass."""
        return replace(prefill, past=(*prefill.past, self.cache))


@dataclass(frozen=True)
class DropPrefix(Segment):
    """Tells the receiver to go without its prompt's prefix, and so without attention sinks."""

    def extend(self, prefill: Prefill, receiver: ReceiverState) -> Prefill:
        """Start again from nothing."""
        return replace(prefill, past=(), text_tokens=0)


@dataclass(frozen=True)
class QuestionIncluded(Segment):
    """Tells the receiver that the rows before this include the question's."""

    def extend(self, prefill: Prefill, receiver: ReceiverState) -> Prefill:
        """Leave only the start of the reply to be read."""
        return replace(prefill, includes_question=True)
