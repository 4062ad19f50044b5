"""Scoring each trial's replies with the run's judge or scorer, before the trial is recorded."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from baton.errors import TrialError
from baton.study.judging import Judge, Mark
from baton.study.record import events
from baton.study.record.events import Event, Outcome
from baton.study.record.ledger import Ledger
from baton.study.record.results import BASELINE
from baton.study.scorers import ReplyScorer, mark_with
from baton.study.scores import Scores
from baton.study.tasks.document import Document
from channel.runs.completion import completions
from channel.runs.pair import EventSink
from channel.runs.plan import Plan
from channel.wire.relay import Emit


@contextmanager
def marking(plan: Plan, ledger: Ledger, sink: EventSink) -> Iterator[EventSink]:
    """The sink, with the plan's judge or scorer in front of it if it has either."""
    if plan.scorer:
        yield replace(sink, emit=_ByScorer(plan.scorer, plan.documents, sink.emit).emit)
    elif model := plan.judge_model():
        sink.say("loading the judge")
        with completions("judge", sink.logs, sink.while_waiting) as process:
            sink.emit(events.JudgeReady(judge=process.load(model)))
            judge = Judge(partial(process.complete, model))
            yield replace(sink, emit=_ByJudge(judge, ledger, plan.documents, sink.emit).emit)
    else:
        yield sink


class _Marker(ABC):
    def __init__(self, documents: Sequence[Document], emit: Emit) -> None:
        self._documents, self._emit = documents, emit

    def emit(self, event: Event) -> None:
        if isinstance(event, events.TrialFinished):
            document = self._documents[event.document]
            replies = {
                at: outcome.answer
                for at, outcome in enumerate(event.outcomes)
                if outcome.answer is not None and not document.questions[at].topic
            }
            marks = self._marks(event, replies)
            outcomes = (_marked(each, marks.get(at)) for at, each in enumerate(event.outcomes))
            event = event.model_copy(update={"outcomes": tuple(outcomes)})
        self._emit(event)

    @abstractmethod
    def _marks(self, trial: events.TrialFinished, replies: dict[int, str]) -> dict[int, Mark]:
        """The marks of those replies that can have one, by the number of their question."""


class _ByScorer(_Marker):
    def __init__(self, scorer: ReplyScorer, documents: Sequence[Document], emit: Emit) -> None:
        super().__init__(documents, emit)
        self._scorer = scorer

    def _marks(self, trial: events.TrialFinished, replies: dict[int, str]) -> dict[int, Mark]:
        document = self._documents[trial.document]
        return {
            at: mark_with(self._scorer, reply, document.questions[at], document.text)
            for at, reply in replies.items()
        }


class _ByJudge(_Marker):
    def __init__(
        self, judge: Judge, ledger: Ledger, documents: Sequence[Document], emit: Emit
    ) -> None:
        super().__init__(documents, emit)
        self._judge, self._ledger = judge, ledger

    def emit(self, event: Event) -> None:
        if isinstance(event, events.DocumentStarted):
            self._judge.forget()
        super().emit(event)

    def _marks(self, trial: events.TrialFinished, replies: dict[int, str]) -> dict[int, Mark]:
        start, questions = self._ledger.start, list(self._documents[trial.document].questions)
        if start.judged_against_text:
            if start.methods[trial.method].label == BASELINE:
                return dict.fromkeys(replies, Mark(1))
            for at, question in enumerate(questions):
                if (full := self._ledger.full_text.answer(trial.document, question)) is not None:
                    questions[at] = question.model_copy(update={"answers": (full,)})
        due = [at for at in replies if questions[at].has_gold]
        try:
            marks = self._judge.marks([(questions[at], replies[at]) for at in due])
        except TrialError as error:  # As when the judge runs out of memory.
            marks = [Mark(error=str(error))] * len(due)
        return dict(zip(due, marks, strict=True))


def _marked(outcome: Outcome, mark: Mark | None) -> Outcome:
    """The mark takes the place of `score`. The scores by gold answers stay beside it."""
    if mark is None:
        return outcome
    scores = (outcome.scores or Scores()).model_copy(update={"score": mark.score})
    return outcome.model_copy(update={"scores": scores, "judge_error": mark.error})
