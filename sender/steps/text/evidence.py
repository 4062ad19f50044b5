from __future__ import annotations

import json
from typing import TYPE_CHECKING

from protocol.messages import Evidence, Text
from sender.step import Budgeted, MaybeAware

if TYPE_CHECKING:
    from sender.desk import Desk

_FIELDS = ("entity", "attribute", "value")


class ExtractEvidence(Budgeted, MaybeAware):
    """The sender's model lists facts as JSON. Each quote is replaced by its span in the source."""

    name = "evidence"
    wp30 = "A5"

    def prepare(self, desk: Desk) -> None:
        from sender.extraction import prepare_extraction

        prepare_extraction(desk, _FIELDS)

    def apply(self, source: Text, desk: Desk) -> Evidence:
        from sender.extraction import extract

        question = desk.question if self.aware else None
        found = extract(desk, source.text, _FIELDS, desk.allowance(self.budget), question)
        facts = [{**fact.fields, "span": fact.span} for fact in found.facts]
        evidence = {"facts": facts, **found.remarks}
        text = json.dumps(evidence, ensure_ascii=False, separators=(",", ":"))
        desk.note_writing(self, found.writing._replace(text=text), **found.counts)
        return Evidence(text=text)
