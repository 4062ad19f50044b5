"""Comparing each method's answers with those that the receiver gave from the full text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from baton.study.record import events
from baton.study.scores import agreement
from baton.study.tasks.document import Question

Replies = Sequence[str | None]
"""A trial's answers in the order of its questions, with None for one that failed."""


class FullTextAnswers:
    """The answers of `text` on each document, and those of other methods that came before them."""

    def __init__(self) -> None:
        self._answers: dict[int, dict[str, str | None]] = {}
        self._waiting: dict[int, dict[int, Replies]] = defaultdict(dict)

    def add(
        self, document: events.DocumentStarted, method: int, replies: Replies, is_text: bool
    ) -> Iterator[tuple[int, list[float | None]]]:
        """Take in a trial, and yield each method whose agreements on this document that sets.

        A trial's answers are kept until `text` has answered every question, as it may on a resume.
        """
        number, asks = document.document, [question.ask for question in document.questions]
        waiting = self._waiting[number]
        waiting[method] = replies
        if is_text:
            self._answers[number] = dict(zip(asks, replies, strict=True))
        for each in list(waiting) if is_text else [method]:
            yield each, self.agreements(document, waiting[each])
        if all(self.answer(number, each) is not None for each in document.questions):
            del self._waiting[number]

    def forget(self, document: int) -> None:
        """Drop all that was said about a document, whose questions have changed."""
        self._answers.pop(document, None)
        self._waiting.pop(document, None)

    def answer(self, document: int, question: Question) -> str | None:
        """What the receiver said from the full text, if it has answered."""
        return self._answers.get(document, {}).get(question.ask)

    def agreements(self, document: events.DocumentStarted, replies: Replies) -> list[float | None]:
        """Each reply's agreement with the full text's answer, or None where either is missing."""
        references = [self.answer(document.document, each) for each in document.questions]
        return [
            None if reply is None or full is None else agreement(reply, full, document.metric)
            for reply, full in zip(replies, references, strict=True)
        ]
