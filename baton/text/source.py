"""A document or a conversation. The latter is one text too, with an outline of its turns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from pydantic import NonNegativeInt

from baton.errors import DecodeError
from baton.record import Record
from baton.segment import Prefill, Segment

if TYPE_CHECKING:
    from baton.steps.receiver import ReceiverState

Role = Literal["sender", "receiver"]
Speaker = Literal["system", "user", "assistant", "tools", "call", "result"]
"""The last three are the definitions of the tools on offer, one call, and what it returned."""
Outline = tuple[tuple[Speaker, NonNegativeInt], ...]
"""For each turn, who spoke and how many characters. A document has none."""

BETWEEN_TURNS = "\n\n"

_LABELS = {"call": "Tool call", "result": "Tool result"}


class Text(Record, Segment):
    """What text steps take and give, and a segment that the receiver prefills."""

    text: str
    turns: Outline = ()

    def text_carried(self) -> str:
        """The whole text, which the receiver's model reads."""
        return self.text

    def extend(self, prefill: Prefill, receiver: ReceiverState) -> Prefill:
        """Prefill the text, in the receiver's chat template."""
        with receiver.model.backend.clock.paused():
            receiver.prompt.check_fits(self)
        ids = receiver.prompt.tokenize(self).ids
        past, was_asked = receiver.model.extend_and_ask(prefill.past, ids, prefill.asking)
        tokens, asked_after = prefill.text_tokens + len(ids), past if was_asked else None
        return replace(prefill, past=past, text_tokens=tokens, asked_after=asked_after)


class Turn(NamedTuple):
    """What one speaker says before another's turn."""

    speaker: Speaker
    text: str


def label(speaker: Speaker) -> str:
    """What names the speaker at the start of a written-out turn."""
    return f"{_LABELS.get(speaker, speaker.capitalize())}: "


def written_out(turns: Sequence[Turn]) -> tuple[str, Outline]:
    """The turns as labelled paragraphs, and the outline that tells them apart again."""
    text = BETWEEN_TURNS.join(label(speaker) + said for speaker, said in turns)
    return text, tuple((speaker, len(said)) for speaker, said in turns)


def turns_of(text: str, outline: Outline) -> list[Turn]:
    """The inverse of `written_out`."""
    turns, start = [], 0
    for speaker, length in outline:
        start += len(label(speaker))
        turns.append(Turn(speaker, text[start : start + length]))
        start += length + len(BETWEEN_TURNS)
    if written_out(turns) != (text, outline):
        raise DecodeError("a conversation's turns do not match its text")
    return turns
