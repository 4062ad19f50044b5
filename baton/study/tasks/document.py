"""A document and what is asked about it."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from pydantic import Field

from baton.record import Record
from baton.study.scores import Metric
from baton.study.tasks.rows import Row
from baton.study.tasks.sample import Sample
from baton.text.source import Outline, Text, Turn, written_out


class Question(Record):
    """What is asked, and its gold answers."""

    ask: str
    answers: tuple[str, ...] | None = None
    """None where no gold answer was given; empty where the text is known to hold none."""
    topic: bool = False
    """Whether it asks what a conversation was about, which is scored apart from the rest."""
    # Left out where unset, so that a question's digest in an earlier run's record still holds.
    facts: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)
    """What a long reply must say."""
    written_by_model: str | None = Field(default=None, exclude_if=operator.not_)
    """The model that drafted it, if one did."""

    @property
    def has_gold(self) -> bool:
        """Whether it says what a right reply is, and counts towards `score`."""
        return (self.answers is not None or bool(self.facts)) and not self.topic


@dataclass(frozen=True)
class Document:
    """A text or a conversation, with its questions and how their answers are scored."""

    text: str
    questions: tuple[Question, ...] = ()
    title: str = ""
    metric: Metric = "contains"
    # These two are what its data set allows, whatever this document's own answers are.
    may_be_unanswerable: bool = False
    may_be_yes_or_no: bool = False
    turns: Outline = ()
    answer_tokens: int | None = None
    """The longest answer, where its data set says."""
    rows: tuple[tuple[str | None, Row], ...] = field(default=(), compare=False, repr=False)
    """The rows of a table that it came from, each with its question. `given` reads them."""

    @classmethod
    def of_conversation(
        cls, turns: Sequence[Turn], questions: Iterable[Question], title: str = ""
    ) -> "Document":
        """The document that is these turns, written out."""
        text, outline = written_out(turns)
        return cls(text, tuple(questions), title, turns=outline)

    @property
    def source(self) -> Text:
        """What the sender is given, which leaves out the questions."""
        return Text(text=self.text, turns=self.turns)


@dataclass(frozen=True)
class Material:
    """A task's documents and, where they came from a table, what else it had."""

    documents: list[Document]
    headings: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    """The headings of the columns that have values, but were not read."""
    sample: Sample | None = None
    """Where they came from a folder, which of its files were left out."""
    has_questions: bool = True
    """False if it came without, or with only some conversations' last turns in their place."""


def merged(documents: Iterable[Document]) -> Iterator[Document]:
    """Documents with the same text and score become one, where the first of them stood."""
    alike: dict[tuple[str, Outline, Metric], list[Document]] = {}
    for document in documents:
        alike.setdefault((document.text, document.turns, document.metric), []).append(document)
    for group in alike.values():
        yield replace(
            group[0],
            questions=tuple(question for each in group for question in each.questions),
            rows=tuple(row for each in group for row in each.rows),
            may_be_unanswerable=any(each.may_be_unanswerable for each in group),
        )
