"""`truncate`: the start or the end of the text."""

from typing import Literal

from baton.steps.context import StepContext
from baton.steps.step import Budgeted
from baton.text.source import Text


class Truncate(Budgeted):
    """Keep the text's first or last tokens, as the receiver counts them."""

    name = "truncate"

    keep: Literal["start", "end"] = "start"
    """Which end of the text to keep."""

    def apply(self, source: Text, context: StepContext) -> Text:
        """The longest start or end that fits the budget."""
        cut = context.receiver.cut if self.keep == "start" else context.receiver.cut_to_end
        return Text(text=cut(source.text, context.allowance(self.budget)))
