"""Every question's answers side by side, with what each method sent, in a form fit for the page."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from study.record import events
from study.record.events import Event

Sent = dict[int | None, list[str]]
"""What was sent for each question, and under None what was sent for all."""


def collect_answers(stream: Iterable[Event]) -> list[dict[str, Any]]:
    documents: dict[int, dict[str, Any]] = {}
    under_way: dict[int, Sent] = {}
    sent: Sent = defaultdict(list)
    for event in stream:
        match event:
            case events.Crossed(down=True, progress=None):
                sent[event.question].append(event.preview)
            case events.Noted() if event.kept:
                sent[event.question].append(event.kept.text)
            case events.DocumentStarted():
                questions = [[each.ask, each.answers] for each in event.questions]
                fresh = {"title": event.title, "questions": questions, "trials": {}}
                documents.setdefault(event.document, fresh)
            case events.TrialStarted():
                sent = under_way[event.method] = defaultdict(list)
            case events.TrialFinished():
                documents[event.document]["trials"][event.method] = _trial(
                    event, under_way[event.method]
                )
    return [documents[number] for number in sorted(documents)]


def _trial(finished: events.TrialFinished, sent: Sent) -> dict[str, Any]:
    rows = [
        [
            outcome.answer,
            outcome.error,
            outcome.scores and outcome.scores.contains,
            outcome.survived,
            "\n\n".join(sent[question]),
        ]
        for question, outcome in enumerate(finished.outcomes)
    ]
    return {"sent": "\n\n".join(sent[None]), "rows": rows}
