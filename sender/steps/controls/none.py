from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from protocol.messages import Text
from sender.step import Form, Payload, Size, Step, Trait

if TYPE_CHECKING:
    from sender.desk import Desk


class Nothing(Step):
    """Send nothing: what the receiver can answer unaided."""

    name = "none"
    gives = Form.PAYLOAD
    fidelity = "control"
    is_hand_off = False
    needs = (Trait.WHOLE_SOURCE,)

    def apply(self, source: Text, desk: Desk) -> Payload:
        return Payload([])

    def estimate(self, size: Size) -> Size:
        return replace(size, tokens=0)
