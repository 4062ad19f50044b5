from __future__ import annotations

from typing import TYPE_CHECKING

from protocol.messages import Text
from sender.step import Budgeted

if TYPE_CHECKING:
    from sender.desk import Desk


class Truncate(Budgeted):
    """Keep the text's first tokens, as the receiver counts them."""

    name = "truncate"

    def apply(self, source: Text, desk: Desk) -> Text:
        return Text(text=desk.receiver.cut(source.text, desk.allowance(self.budget)))
