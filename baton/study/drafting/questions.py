"""Having a model write questions about each part of a document, until it has enough."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from baton.study.drafting.passages import passages_by_place
from baton.study.drafting.prompt import Draft, UnusableError, question_prompt, read_draft
from baton.study.matching import contains
from baton.study.tasks.document import Document, Question
from baton.text.chat_prompt import Complete, Written

_TRIES = 4

AnswerUnaided = Callable[[Sequence[str]], Sequence[Written]]
"""Has a model answer each of a batch of questions with nothing sent."""


@dataclass
class _Place:
    """A stretch of a document, which is to have one question."""

    passages: list[str]
    """Those that are still to be tried, in order."""
    asked: set[str]
    """The questions that its document has had, shared with its other places."""
    kept: Draft | None = None


class Drafter:
    """Drafts in rounds. Each is one batch, with a passage for every place that has no question."""

    def __init__(self, complete: Complete, answer_unaided: AnswerUnaided, model: str) -> None:
        self._complete, self._answer_unaided, self._model = complete, answer_unaided, model
        self.dropped: Counter[str] = Counter()
        """How many drafts were dropped, by the reason."""

    def draft(self, documents: Sequence[Document], count: int) -> list[list[Question]]:
        """Up to so many questions on each document, in the order of its text."""
        places = [_places(document, count) for document in documents]
        while due := [p for own in places for p in own if p.passages and not p.kept]:
            self._keep_unguessed(self._write(due))
        return [[self._question(place.kept) for place in own if place.kept] for own in places]

    def _write(self, places: list[_Place]) -> list[tuple[_Place, Draft]]:
        passages = [place.passages.pop(0) for place in places]
        replies = self._complete(list(map(question_prompt, passages)))
        drafts = []
        for place, passage, reply in zip(places, passages, replies, strict=True):
            try:
                draft = read_draft(reply, passage)
            except UnusableError as error:
                self.dropped[str(error)] += 1
                continue
            if draft.ask.casefold() in place.asked:
                self.dropped["had been asked already"] += 1
            else:
                place.asked.add(draft.ask.casefold())
                drafts.append((place, draft))
        return drafts

    def _keep_unguessed(self, drafts: list[tuple[_Place, Draft]]) -> None:
        guesses = self._answer_unaided([draft.ask for _, draft in drafts])
        for (place, draft), guess in zip(drafts, guesses, strict=True):
            if guess.error is not None:
                self.dropped[f"could not be tried with nothing sent ({guess.error})"] += 1
            elif contains(guess.text, [draft.answer]):
                self.dropped["could be answered with nothing sent"] += 1
            else:
                place.kept = draft

    def _question(self, draft: Draft) -> Question:
        return Question(ask=draft.ask, answers=(draft.answer,), written_by_model=self._model)


def _places(document: Document, count: int) -> list[_Place]:
    asked: set[str] = set()
    return [_Place(passages, asked) for passages in passages_by_place(document, count, _TRIES)]
