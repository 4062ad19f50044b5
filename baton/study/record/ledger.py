"""Folding a run's events into the numbers of each trial."""

import copy
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from baton.errors import InputError
from baton.observations import ArtefactInfo, Note
from baton.study.record import events
from baton.study.record.agreement import FullTextAnswers
from baton.study.record.events import Event, Outcome
from baton.study.record.transcript import read_events
from baton.study.timeline import Conditions, Hop, Timelines

BASELINE = "text"
SCORES = ("exact", "f1", "contains", "score")


@dataclass(slots=True)
class Trial:
    """One method on one document."""

    source_tokens: int
    counts: Counter[str] = field(default_factory=Counter)
    """Bytes each way, lookups, fetched bytes, transfers, questions, failures and tokens."""
    hops: list[Hop] = field(default_factory=list)
    """The messages that the first question waited for."""
    first_token: events.FirstToken | None = None
    sums: dict[str, tuple[float, int]] = field(default_factory=dict)
    """For each score and for `kl`, a total and what it is to be divided by."""
    measures: dict[str, float] = field(default_factory=dict)
    """What its steps measured of themselves."""
    error: str | None = None
    """Of the first question that failed."""
    marks: tuple[float | None, ...] = ()
    """Each question's `score`, where it has one that is not counted apart."""
    judge_error: str | None = None
    """Of the first answer that the judge or the scorer failed on."""
    timed: tuple[Conditions, float] | None = None
    """Its latest time to the first token, which a live scoreboard asks for after every trial."""

    @property
    def transfers(self) -> int:
        """How many payloads were sent: one, or one for each question if the method is aware."""
        return max(self.counts["questions_sent"], 1)

    @property
    def succeeded(self) -> bool:
        """Whether every question was answered and, if need be, judged."""
        return not self.counts["failed"] and not self.counts.get("judge_failed")

    def cross(self, message: events.Crossed) -> None:
        """Count a message that crossed the link."""
        self.counts["bytes_down" if message.down else "bytes_up"] += message.bytes
        self.counts["encryption_bytes"] += message.encryption_bytes
        self.counts["shared_bytes"] += message.bytes if message.question is None else 0
        self.counts["lookups"] += message.kind == "lookup"
        self.counts["questions_sent"] += message.kind == "question"
        self.counts["fetched_bytes"] += message.fetched_bytes
        if not message.question:
            work = message.making
            seconds = work.read_s, work.blind_s, work.live_s, message.taking_s
            self.hops.append(Hop(message.down, message.bytes, *seconds))

    def take(self, note: Note) -> None:
        """Keep a step's measures, and count the tokens that it had the sender's model use."""
        self.measures |= note.measures
        for name in ("tokens_in", "tokens_out"):
            if isinstance(count := note.facts.get(name), int):
                self.counts[f"sender_{name}"] += count

    def finish(self, outcomes: tuple[Outcome, ...], on_topic: Sequence[bool]) -> None:
        """Add up the outcomes. The questions that are `on_topic` are scored apart."""
        self.counts["questions"] = len(outcomes)
        self.counts["failed"] = sum(outcome.error is not None for outcome in outcomes)
        self.counts["cut_off"] = sum(outcome.stop == "length" for outcome in outcomes)
        self.counts["receiver_tokens_in"] = sum(outcome.tokens_in for outcome in outcomes)
        self.counts["receiver_tokens_out"] = sum(outcome.tokens for outcome in outcomes)
        self.error = next((each.error for each in outcomes if each.error is not None), None)
        judged = [(each.scores, apart) for each, apart in zip(outcomes, on_topic, strict=True)]
        scored = [scores for scores, apart in judged if scores and not apart]
        self.marks = tuple(each.score if each and not apart else None for each, apart in judged)
        unjudged = [each.judge_error for each in outcomes if each.judge_error is not None]
        self.counts["judge_failed"], self.judge_error = len(unjudged), next(iter(unjudged), None)
        for name in SCORES:
            self.add_up(name, (getattr(scores, name) for scores in scored))
        self.add_up("topic", (scores.contains for scores, apart in judged if scores and apart))
        self.sums["kl"] = (
            sum((outcome.kl or 0) * outcome.kl_tokens for outcome in outcomes),
            sum(outcome.kl_tokens for outcome in outcomes),
        )
        self.add_up("exp(−kl)", [math.exp(-each.kl) for each in outcomes if each.kl is not None])

    def add_up(self, name: str, values: Iterable[float | None]) -> None:
        """Keep the total and the number of the values that there are."""
        known = [value for value in values if value is not None]
        self.sums[name] = sum(known), len(known)


def stack_trials(trials: Iterable[Trial]) -> Timelines:
    """The trials' timelines. One that failed before its first token is timed up to its failure."""
    return Timelines(
        [(each.hops, each.first_token.receiver_s if each.first_token else 0) for each in trials]
    )


class Ledger:
    """The state of a run, as far as its events have been added."""

    def __init__(self) -> None:
        self.start: events.RunStarted
        self.end: events.RunEnded | None = None
        self.agents: events.AgentsReady | None = None
        self.document: events.DocumentStarted | None = None
        self.artefacts: dict[str, ArtefactInfo] = {}
        self.peak_memory_bytes: dict[str, int] = {}
        self.finished: list[dict[int, Trial]] = []
        """For each method, its trials by document. A trial done again replaces the earlier."""
        self.dropped: dict[int, str] = {}
        """The methods that were dropped and have not caught up since, each with the reason."""
        self.full_text = FullTextAnswers()
        self.current = Trial(0)
        self.trials_started = 0
        self._open: dict[tuple[int, int], Trial] = {}

    @classmethod
    def of(cls, run: Path) -> Self:
        """The ledger of a recorded run."""
        ledger = cls()
        for _ in ledger.follow(read_events(run)):
            pass
        return ledger

    def follow(self, stream: Iterable[Event]) -> Iterator[Event]:
        """Add each recorded event, then pass it on."""
        for number, event in enumerate(stream, start=1):
            if not self._fits(event):
                raise InputError(f"the transcript is damaged: event {number} is out of place")
            self.add(event)
            yield event

    def add(self, event: Event) -> None:
        """Take in the run's next event."""
        match event:
            case events.Crossed():
                self.current.cross(event)
            case events.RunStarted():
                self.start, self.end = event, None
                self.finished += [{} for _ in event.methods[len(self.finished) :]]
                for document in event.asked_anew:
                    self._forget(document)
            case events.ArtefactReady(artefact=artefact):
                self.artefacts[artefact.recipe] = artefact
            case events.AgentsReady():
                self.agents = event
            case events.DocumentStarted():
                self.document = event
            case events.TrialStarted():
                assert self.document is not None
                self.trials_started += 1
                self.current = self._open[event.document, event.method] = Trial(
                    self.document.tokens
                )
            case events.Noted():
                for note in event.notes:
                    self.current.take(note)
            case events.FirstToken():
                self.current.first_token = event
            case events.TrialFinished():
                trial = self._open.pop((event.document, event.method))
                assert self.document is not None
                trial.finish(event.outcomes, [each.topic for each in self.document.questions])
                if self.start.methods[event.method].sends_cache:
                    trial.counts["sender_tokens_in"] += trial.source_tokens
                self.add_trial(event.method, event.document, trial)
                self._compare_with_full_text(self.document, event)
            case events.MethodDropped():
                self.dropped[event.method] = event.reason
            case events.RunEnded():
                self.end = event
                for role, peak in event.peak_memory_bytes.items():
                    self.peak_memory_bytes[role] = max(peak, self.peak_memory_bytes.get(role, 0))

    def add_trial(self, method: int, document: int, trial: Trial) -> None:
        """Take in a finished trial, with which a dropped method may have caught up."""
        self.finished[method][document] = trial
        running = (trials for at, trials in enumerate(self.finished) if at not in self.dropped)
        if method in self.dropped and len(self.finished[method]) >= min(map(len, running)):
            del self.dropped[method]

    def on_documents(self, documents: Sequence[int]) -> Self:
        """A view of the run with the trials of these documents alone.

        A dropped method that has tried them all does not count as dropped in it.
        """
        view = copy.copy(self)
        view.finished = [
            {each: trials[each] for each in documents if each in trials} for trials in self.finished
        ]
        view.dropped = {
            method: reason
            for method, reason in self.dropped.items()
            if len(view.finished[method]) < len(documents)
        }
        return view

    def succeeded(self, document: int, method: int) -> bool:
        """Whether this trial finished with no failure."""
        trial = self.finished[method].get(document) if self.finished else None
        return trial is not None and trial.succeeded

    @property
    def first_error(self) -> str | None:
        """The error of some failed trial of the first method that has one."""
        errors = (trial.error for trials in self.finished for trial in trials.values())
        return next(filter(None, errors), None)

    @property
    def trials_done(self) -> int:
        """How many trials have finished, well or not."""
        return sum(map(len, self.finished))

    @property
    def trials_due(self) -> int:
        """How many trials the whole run has, without those that dropped methods are spared."""
        spared = sum(self.start.documents - len(self.finished[method]) for method in self.dropped)
        return self.start.documents * len(self.start.methods) - spared

    def _forget(self, document: int) -> None:
        self.full_text.forget(document)
        for trials in self.finished:
            trials.pop(document, None)

    def _compare_with_full_text(
        self, document: events.DocumentStarted, finished: events.TrialFinished
    ) -> None:
        replies = [outcome.answer for outcome in finished.outcomes]
        is_text = self.start.methods[finished.method].label == BASELINE
        for method, agreements in self.full_text.add(document, finished.method, replies, is_text):
            self.finished[method][finished.document].add_up("agreement", agreements)

    def _fits(self, event: Event) -> bool:
        asked = len(self.document.questions) if self.document else 0
        match event:
            case events.RunStarted():
                earlier = [info.label for info in self.start.methods] if self.finished else []
                labels = [info.label for info in event.methods]
                return bool(labels) and labels[: len(earlier)] == earlier
            case events.MethodDropped():
                others = set(range(len(self.finished))) - {event.method, *self.dropped}
                return 0 <= event.method < len(self.finished) and bool(others)
            case events.TrialStarted():
                return asked > 0 and 0 <= event.method < len(self.finished)
            case events.TrialFinished():
                return (event.document, event.method) in self._open and len(event.outcomes) == asked
            case events.QuestionPosed():
                return 0 <= event.question < asked
        return bool(self.finished)
