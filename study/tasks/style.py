"""How the receiver is asked. It follows from the kind of task, and never from a gold answer."""

from collections.abc import Sequence

from protocol.control import Style
from study.tasks.document import Document

# RULER's own allowance. One UUID takes over 30 tokens.
_RECALL_TOKENS = 128


def answering_style(
    documents: Sequence[Document], instruction: str | None, answer_tokens: int | None
) -> Style:
    style = Style()
    metrics = {document.metric for document in documents}
    lead = style.instruction.removesuffix(".")
    if "recall" in metrics:
        style = Style(instruction="Answer from the text above.", quoted=False)
        answer_tokens = answer_tokens or _RECALL_TOKENS
    elif any(document.may_be_unanswerable for document in documents):
        style = Style(instruction=f'{lead}, or with "unanswerable" if it does not say.')
    elif any(document.may_be_yes_or_no for document in documents):
        style = Style(instruction=f"{lead}, or with yes or no.")
    first_speakers = sorted({document.turns[0][0] for document in documents if document.turns})
    if first_speakers:  # A callback is a turn like any other.
        scored = any(each.answers is not None for d in documents for each in d.questions)
        style = Style(instruction="", quoted=scored)
    if instruction:  # It may not want a short phrase.
        style = Style(instruction=instruction, quoted=False)
    limit = answer_tokens or style.answer_tokens
    return style.model_copy(
        update={"answer_tokens": limit, "first_speakers": tuple(first_speakers)}
    )
