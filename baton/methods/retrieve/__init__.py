"""`retrieve`: the passages that match the question.

They are ranked by BM25 (Robertson and Zaragoza, 2009, https://doi.org/10.1561/1500000019).
"""

from baton.methods.retrieve.passages import passages
from baton.methods.retrieve.retriever import Retriever
from baton.steps.context import StepContext
from baton.steps.step import Budgeted
from baton.text.source import Text


class Retrieve(Budgeted):
    """Send the passages that match the question best by BM25, in the source's order."""

    name = "retrieve"

    @property
    def reads_question(self) -> bool:
        """Always: there is nothing to rank by without it."""
        return True

    def read(self, source: Text, context: StepContext) -> Retriever:
        """Index the source's passages."""
        return context.shared(
            ("passages", source.text), lambda: Retriever(passages(source.text), context.receiver)
        )

    def apply(self, retriever: Retriever, context: StepContext) -> Text:
        """The passages that match the question, or the first ones if none does."""
        limit = context.allowance(self.budget)
        chosen, matches = retriever.retrieve(context.question, limit)
        context.note(self, sentences=len(chosen), matching_sentences=matches)
        return Text(text=context.receiver.cut("".join(chosen).strip(), limit))
