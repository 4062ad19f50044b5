"""A document and what is asked about it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from protocol.framing import Record
from study.scores import Metric


class Question(Record):
    ask: str
    answers: tuple[str, ...] | None = None
    """None where no gold answer was given; empty where the text is known to hold none."""


@dataclass(frozen=True)
class Document:
    text: str
    questions: tuple[Question, ...] = ()
    title: str = ""
    metric: Metric = "contains"
    # These two are what its data set allows, whatever this document's own answers are.
    may_be_unanswerable: bool = False
    may_be_yes_or_no: bool = False


def merged(documents: Iterable[Document]) -> Iterator[Document]:
    """Documents with the same text become one, where the first of them stood."""
    by_text: dict[str, tuple[Document, list[Question]]] = {}
    for document in documents:
        by_text.setdefault(document.text, (document, []))[1].extend(document.questions)
    return (replace(first, questions=tuple(asked)) for first, asked in by_text.values())
