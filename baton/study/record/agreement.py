"""Comparing each method's answers with those that the receiver gave from the full text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from baton.study.record import events
from baton.study.scores import agreement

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
            if len(waiting[each]) == len(asks):  # Or it was asked other questions, since edited.
                yield each, self.agreements(document, waiting[each])
        known = self._answers.get(number, {})
        if all(known.get(ask) is not None for ask in asks):
            del self._waiting[number]

    def agreements(self, document: events.DocumentStarted, replies: Replies) -> list[float | None]:
        """Each reply's agreement with the full text's answer, or None where either is missing."""
        known = self._answers.get(document.document, {})
        references = [known.get(question.ask) for question in document.questions]
        return [
            None if reply is None or full is None else agreement(reply, full, document.metric)
            for reply, full in zip(replies, references, strict=True)
        ]
