"""What is on the screen: a function of the events so far, with no facts of its own."""

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property

from baton.observations import Fact, RetentionMap, RetentionSnapshot
from baton.study.record import events
from baton.study.record.events import Event, Outcome
from baton.study.record.ledger import Ledger
from baton.study.record.results import Standing, standing
from baton.study.timeline import Conditions

_MESSAGES_KEPT = 100
_SPOTLIGHT_S = 4


@dataclass
class TrialView:
    """One trial of the latest document."""

    method: int
    messages: deque[events.Crossed] = field(default_factory=lambda: deque(maxlen=_MESSAGES_KEPT))
    """A cache's chunks are merged into the message that opened it."""
    question: int = 0
    lookups: int = 0
    fetched_bytes: int = 0
    """These two are of the present question, as the caps are."""
    facts: dict[str, Fact] = field(default_factory=dict)
    receiver_facts: dict[str, Fact] = field(default_factory=dict)
    kept: RetentionMap | None = None
    held: RetentionSnapshot | None = None
    held_for: dict[int | None, RetentionSnapshot | None] = field(default_factory=dict)
    """By question, since an aware method keeps other tokens for each."""
    drafts: dict[int, str] = field(default_factory=dict)
    outcomes: tuple[Outcome, ...] = ()

    def cross(self, message: events.Crossed) -> None:
        """Add a message that crossed the link."""
        self.lookups += message.kind == "lookup"
        self.fetched_bytes += message.fetched_bytes
        if message.progress is not None and self.messages:
            opening = self.messages.pop()
            grown = {"bytes": opening.bytes + message.bytes, "progress": message.progress}
            message = opening.model_copy(update=grown)
        self.messages.append(message)


class Board:
    """The state that the screen draws. Give it each event after the ledger has had it."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.status = ""
        self.now = 0.0
        self.trial: TrialView | None = None
        self.trials: dict[int, TrialView] = {}
        """By method. `trial` is the latest of them."""
        self._standings: dict[int, Standing] = {}
        self._set_off: tuple[float, int] = 0, 0
        self._seconds_per_trial = self._last_finish = 0.0

    def add(self, event: Event) -> None:
        """Update the state with the next event."""
        self.now = event.at
        match event:
            case events.Status():
                self.status = event.text
            case events.RunStarted():
                self._set_off = 0, 0
            case events.AgentsReady() if not self._set_off[0]:  # A cluster has many.
                self.status, self._set_off = "", (event.at, self.ledger.trials_started)
            case events.DocumentStarted():
                self.trial, self.trials = None, {}
            case events.TrialStarted():
                self.trial = self.trials[event.method] = TrialView(event.method)
            case events.TrialFinished():
                self._standings.pop(event.method, None)
                if event.method in self.trials:
                    self.trials[event.method].outcomes = event.outcomes
                # A batch finishes many trials at once, so those that were started count as done.
                began, done_before = self._set_off
                done = max(self.ledger.trials_started - done_before, 1)
                self._seconds_per_trial, self._last_finish = (event.at - began) / done, event.at
            case events.MethodDropped():
                self._standings.pop(event.method, None)
                self.status = dropping(self.ledger, event)
            case events.RunEnded():
                partial = "" if event.status == "done" else ": the results are partial"
                self.status = f"{event.status}{partial}"
        if self.trial:
            _update(self.trial, event)

    @property
    def seconds_left(self) -> float | None:
        """An estimate of the time until the run ends, once a trial has finished."""
        if not self._seconds_per_trial or self.ledger.end:
            return None
        remaining = self.ledger.trials_due - self.ledger.trials_done
        return max(remaining * self._seconds_per_trial - (self.now - self._last_finish), 0)

    @property
    def spotlight(self) -> int:
        """The question whose replies are shown side by side. They take turns."""
        assert self.ledger.document is not None
        return int(self.now / _SPOTLIGHT_S) % len(self.ledger.document.questions)

    def standing(self, method: int) -> Standing:
        """A method's results so far, for its row of the scoreboard."""
        if method not in self._standings:
            self._standings[method] = standing(self.ledger, method, self._conditions)
        return self._standings[method]

    @cached_property
    def _conditions(self) -> Conditions:
        return Conditions.on(self.ledger.start.link)


def dropping(ledger: Ledger, event: events.MethodDropped) -> str:
    """The line that tells of a dropped method."""
    return f"dropped {ledger.start.methods[event.method].label}: {event.reason}"


def _update(trial: TrialView, event: Event) -> None:
    match event:
        case events.Crossed():
            trial.cross(event)
        case events.QuestionPosed():
            trial.question, trial.lookups, trial.fetched_bytes = event.question, 0, 0
            trial.receiver_facts.clear()
        case events.Noted():
            if event.kept:
                trial.kept, trial.held = event.kept, event.kept.held
                trial.held_for[event.question] = event.kept.held
            for note in event.notes:
                (trial.receiver_facts if note.step == "receiver" else trial.facts).update(
                    note.facts
                )
        case events.Evicted():
            trial.held = event.held
        case events.Drafted():
            trial.drafts |= event.drafts
