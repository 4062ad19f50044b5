"""How the receiver is asked. It follows from the kind of task, and never from a gold answer."""

from collections.abc import Sequence

from baton.models.spec import Style
from baton.study.scores import Metric
from baton.study.tasks.document import Document

# The longest that RULER allows. One UUID takes over 30 tokens.
_RECALL_TOKENS = 128
_PLAIN_INSTRUCTION = "Answer from the text above."
_LONG = Style(
    instruction="Answer from the text above, with all the details that matter.",
    quoted=False,
    answer_tokens=256,
)
# These answers are no phrase of the text.
_INSTRUCTIONS: dict[Metric, str] = {
    "choice": "Answer with the letter of the right choice.",
    "right_number": "Answer with the number of the right paragraph above.",
}


def answering_style(
    documents: Sequence[Document],
    instruction: str | None,
    answer_tokens: int | None,
    is_marked: bool = False,
) -> Style:
    """The style for these documents, but for the instruction and length that a scenario gives.

    `is_marked` says that a judge or a scorer reads the replies.
    """
    is_long = _wants_long_replies(documents, is_marked)
    style = _LONG if is_long else _style_of_the_task(documents)
    first_speakers = sorted({document.turns[0][0] for document in documents if document.turns})
    if first_speakers:  # A callback is a turn like any other.
        scored = any(each.answers is not None for d in documents for each in d.questions)
        style = Style(instruction="", quoted=scored and not is_long)
    if instruction:  # It may not want a short phrase.
        style = Style(instruction=instruction, quoted=False)
    usual = max(map(_answer_tokens, documents), default=style.answer_tokens)
    limit = answer_tokens or max(usual, _LONG.answer_tokens if is_long else 0)
    return style.model_copy(
        update={"answer_tokens": limit, "first_speakers": tuple(first_speakers)}
    )


def _wants_long_replies(documents: Sequence[Document], is_marked: bool) -> bool:
    """Drafted questions and multiple choices have short answers, whoever reads them."""
    asked = [(document, each) for document in documents for each in document.questions]
    if any(question.facts for _, question in asked):
        return True
    return is_marked and any(
        not question.written_by_model and document.metric not in _INSTRUCTIONS
        for document, question in asked
    )


def _style_of_the_task(documents: Sequence[Document]) -> Style:
    metrics = {document.metric for document in documents}
    if "recall" in metrics:
        return Style(instruction=_PLAIN_INSTRUCTION, quoted=False)
    if metrics & _INSTRUCTIONS.keys() and len(metrics) == 1:
        return Style(instruction=_INSTRUCTIONS[metrics.pop()])
    offers = [Style().instruction.removesuffix(".")]
    if "choice" in metrics:
        offers.append("with the letter of the right choice")
    if any(document.may_be_yes_or_no for document in documents):
        offers.append("with yes or no")
    if any(document.may_be_unanswerable for document in documents):
        offers.append('with "unanswerable" if it does not say')
    return Style(instruction=", or ".join(offers) + ".")


def _answer_tokens(document: Document) -> int:
    if document.metric == "recall":
        return _RECALL_TOKENS
    return document.answer_tokens or Style().answer_tokens
