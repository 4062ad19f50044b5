"""A document and what is asked about it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from protocol.control import Passage
from protocol.conversation import Outline, Turn, written_out
from protocol.framing import Record
from study.scores import Metric


class Question(Record):
    ask: str
    answers: tuple[str, ...] | None = None
    """None where no gold answer was given; empty where the text is known to hold none."""
    topic: bool = False
    """Whether it asks what a conversation was about, which is scored apart from the rest."""


@dataclass(frozen=True)
class Document:
    text: str
    questions: tuple[Question, ...] = ()
    title: str = ""
    metric: Metric = "contains"
    # These two are what its data set allows, whatever this document's own answers are.
    may_be_unanswerable: bool = False
    may_be_yes_or_no: bool = False
    turns: Outline = ()

    @classmethod
    def of_conversation(
        cls, turns: Sequence[Turn], questions: Iterable[Question], title: str = ""
    ) -> "Document":
        text, outline = written_out(turns)
        return cls(text, tuple(questions), title, turns=outline)

    @property
    def passage(self) -> Passage:
        return Passage(text=self.text, turns=self.turns)


def merged(documents: Iterable[Document]) -> Iterator[Document]:
    """Documents with the same text become one, where the first of them stood."""
    by_text: dict[tuple[str, Outline], tuple[Document, list[Question]]] = {}
    for document in documents:
        by_text.setdefault((document.text, document.turns), (document, []))[1].extend(
            document.questions
        )
    return (replace(first, questions=tuple(asked)) for first, asked in by_text.values())
