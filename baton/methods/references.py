"""`references`: an index of the source's facts, from which the receiver fetches spans."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pydantic import NonNegativeInt

from baton.extraction.extract import REQUEST_TOKENS, extract, prepare_extraction
from baton.observations import Caps
from baton.segment import Segment
from baton.steps.context import StepContext
from baton.steps.step import Budgeted, Form, MaybeAware, Payload, Size
from baton.text.source import Text

_CHARACTERS_BEFORE, _CHARACTERS_AFTER = 40, 160
_INDEX_BYTES_PER_TOKEN = 1.3


class Reference(NamedTuple):
    """A fact without its value, and where it stands in the source."""

    ref: NonNegativeInt
    entity: str
    attribute: str
    start: NonNegativeInt
    end: NonNegativeInt

    @property
    def label(self) -> str:
        """What the receiver ranks it by."""
        return f"{self.entity}: {self.attribute}"


@dataclass(frozen=True)
class ReferenceIndex(Segment):
    """References, and how much of them the receiver may fetch for each question."""

    references: tuple[Reference, ...]
    caps: Caps


class References(Budgeted, MaybeAware):
    """Send an index of the facts without their values; the receiver fetches the spans it wants."""

    name = "references"
    gives = Form.PAYLOAD
    wp30 = "A6"
    caps_generation = True
    request_tokens = REQUEST_TOKENS

    max_lookups: NonNegativeInt = 3
    """The most spans that the receiver may fetch for one question."""
    max_fetch_bytes: NonNegativeInt = 1024
    """The most bytes that it may fetch for one question."""

    @property
    def caps(self) -> Caps:
        """What the receiver may fetch for each question."""
        return Caps(lookups=self.max_lookups, fetch_bytes=self.max_fetch_bytes)

    def prepare(self, context: StepContext) -> None:
        """Read the worked examples before any trial is timed."""
        prepare_extraction(context)

    def apply(self, source: Text, context: StepContext) -> Payload:
        """The index, and the widened spans that stay with the sender until they are looked up."""
        question = context.question if self.aware else None
        found = extract(context, source.text, context.allowance(self.budget), question)
        references = tuple(
            Reference(ref, fact.entity, fact.attribute, *fact.span)
            for ref, fact in enumerate(found.facts)
        )
        spans = {
            ref: source.text[max(0, start - _CHARACTERS_BEFORE) : end + _CHARACTERS_AFTER]
            for ref, _, _, start, end in references
        }
        labels = "\n".join(reference.label for reference in references)
        found.generation._replace(text=labels).note(self, context, **found.counts)
        return Payload([ReferenceIndex(references, self.caps)], spans)

    def estimate(self, size: Size) -> Size:
        """The size of the index, which the receiver's model does not read, without any lookups."""
        index = super().estimate(size)
        return replace(index, tokens=0, table_bytes=index.tokens * _INDEX_BYTES_PER_TOKEN)
