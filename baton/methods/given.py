"""`given`: a hand-off that the user already has, from a column of the task."""

import hashlib

from baton.errors import TrialError
from baton.steps.context import StepContext
from baton.steps.step import MaybeAware, Trait
from baton.text.source import Text


class Given(MaybeAware):
    """Send a ready-made hand-off from a column of the task: the document's, or the question's."""

    name = "given"
    needs = (Trait.WHOLE_SOURCE,)

    column: str = "given"
    """The heading of the column that holds the hand-off."""

    def apply(self, source: Text, context: StepContext) -> Text:
        """The cell's text, which the sender is given for this method's trials alone."""
        key = question_key(context.question if self.aware else None)
        if key not in context.given:
            raise TrialError(f"given needs a task with the column `{self.column}`")
        return Text(text=context.given[key])


def question_key(question: str | None) -> str:
    """What a hand-off is filed under. It keeps questions from the sender until they are asked."""
    return "" if question is None else hashlib.sha256(question.encode()).hexdigest()
