"""Every question's answers, with what each method sent, gathered from a run's events."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from baton.study.record import events
from baton.study.record.events import Event, Outcome
from baton.study.report.sample import Sample
from baton.study.tasks.document import Question

HIDDEN_ERROR = "the error's text is left out"

_MOST_CHARACTERS = 20_000_000
"""Of all that was sent, counting a text once however often it recurs."""
_LEFT_OUT = -1


@dataclass(slots=True)
class _Trial:
    """Its texts go by their numbers. What is for every question, and not for one, is under None."""

    sent: dict[int | None, list[int]] = field(default_factory=lambda: defaultdict(list))
    strips: dict[int, int] = field(default_factory=dict)
    """What was held of a conversation, by how many tokens had been read."""
    last_strips: dict[int | None, int] = field(default_factory=dict)
    """An aware method ends with another for each question."""
    outcomes: tuple[Outcome, ...] = ()


class Answers:
    """A run's documents, each with its questions and its finished trials."""

    def __init__(self, stream: Iterable[Event]) -> None:
        self.has_text = True
        self._documents: dict[int, events.DocumentStarted] = {}
        self._trials: dict[int, dict[int, _Trial]] = defaultdict(dict)
        self._texts: dict[str, int] = {}
        self._characters = 0
        under_way: dict[tuple[int, int], _Trial] = {}
        trial = _Trial()
        for event in stream:
            match event:
                case events.Crossed(down=True, progress=None) if event.preview:
                    trial.sent[event.question].append(self._number(event.preview))
                case events.Noted(kept=kept) if kept:
                    trial.sent[event.question].append(self._number(kept.text))
                    if kept.held:
                        trial.last_strips[event.question] = self._number(kept.held.shares)
                case events.Evicted(held=held):
                    trial.strips[len(held.shares)] = self._number(held.shares)
                case events.DocumentStarted():
                    self._documents[event.document] = event
                case events.RunStarted():
                    for document in event.asked_anew:
                        self._trials.pop(document, None)
                case events.TrialStarted():
                    trial = under_way[event.document, event.method] = _Trial()
                case events.TrialFinished():
                    done = under_way.pop((event.document, event.method))
                    done.outcomes, self._trials[event.document][event.method] = event.outcomes, done

    def without_text(self) -> Self:
        """The same, giving the page only scores and numbers."""
        hidden = copy.copy(self)
        hidden.has_text = False
        return hidden

    def for_page(self, sample: Sample) -> dict[str, Any]:
        """All of it, with each answer marked by the measure that the sample is judged on."""
        documents = [self._document(self._documents[each], sample) for each in sorted(self._trials)]
        return {"documents": documents, "texts": list(self._texts) if self.has_text else []}

    def _number(self, text: str) -> int:
        if text not in self._texts and self._characters < _MOST_CHARACTERS:
            self._texts[text] = len(self._texts)
            self._characters += len(text)
        return self._texts.get(text, _LEFT_OUT)

    def _document(self, document: events.DocumentStarted, sample: Sample) -> dict[str, Any]:
        number, conversation = document.document + 1, self.has_text and document.conversation
        return {
            "number": number,
            "title": document.title if self.has_text else f"document {number}",
            "conversation": conversation.model_dump() if conversation else None,
            "questions": [self._question(*each) for each in enumerate(document.questions, start=1)],
            "trials": {
                method + 1: self._trial(trial, _scores(sample, document, trial.outcomes))
                for method, trial in self._trials[document.document].items()
            },
        }

    def _question(self, number: int, question: Question) -> dict[str, Any]:
        remarks = ["on the topic, and scored apart"] if question.topic else []
        remarks += ["model-written"] if question.written_by_model else []
        if not self.has_text:
            return {"ask": f"question {number}", "answers": None, "facts": [], "remarks": remarks}
        return {
            "ask": question.ask,
            "answers": question.answers,
            "facts": question.facts,
            "remarks": remarks,
        }

    def _trial(self, trial: _Trial, scores: list[float | None]) -> dict[str, Any]:
        """The rows are lists, since there may be 100,000. reply.js names their fields."""
        rows = [
            [
                outcome.answer if self.has_text else None,
                outcome.error if self.has_text else outcome.error and HIDDEN_ERROR,
                score,
                _remark(outcome),
                outcome.survived,
                trial.sent.get(question, []),
                trial.last_strips.get(question, trial.last_strips.get(None)),
            ]
            for question, (outcome, score) in enumerate(zip(trial.outcomes, scores, strict=True))
        ]
        return {"sent": trial.sent.get(None, []), "strips": [*trial.strips.values()], "rows": rows}


def _remark(outcome: Outcome) -> str:
    remarks = ["cut off"] if outcome.stop == "length" else []
    return ", ".join([*remarks, "unscored"] if outcome.judge_error is not None else remarks)


def _scores(
    sample: Sample, document: events.DocumentStarted, outcomes: tuple[Outcome, ...]
) -> list[float | None]:
    if sample.metric == "agreement":
        return sample.ledger.full_text.agreements(document, [each.answer for each in outcomes])
    if sample.metric == "kl":
        return [None if each.kl is None else math.exp(-each.kl) for each in outcomes]
    return [getattr(each.scores, sample.metric) if each.scores else None for each in outcomes]
