"""Showing a run as it goes: live in a terminal, as plain lines elsewhere, or not at all."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live

from baton.labels import short_label
from baton.study.record import events
from baton.study.record.events import Event
from baton.study.record.ledger import Ledger
from baton.study.units import format_bytes, format_seconds
from channel.tui.board import Board, dropping
from channel.tui.safe import literal, say
from channel.tui.screen import screen

_FRAME_S = 0.1
_CLOCK_S = 1
_STATUS_LINE_S = 5


class Display:
    """Shows nothing."""

    @contextmanager
    def showing(self, ledger: Ledger) -> Iterator[None]:
        """Hold the screen while the run of this ledger goes on."""
        self.board = Board(ledger)
        yield

    def announce(self, text: str) -> None:
        """Called with news of what goes on before the screen is held."""

    def show(self, event: Event) -> None:
        """Called with each event, once the ledger has had it."""

    def tick(self) -> None:
        """Called now and then while an agent is at work."""


class PlainDisplay(Display):
    """Prints a line for each trial, artefact and change of status."""

    _status_said = ("", 0.0)
    _dropped: frozenset[int] = frozenset()

    def announce(self, text: str) -> None:
        """Print it."""
        say(text, stderr=True)

    def show(self, event: Event) -> None:
        """Print the event's line, if it has one."""
        if isinstance(event, events.TrialFinished):
            self.board.add(event)
            self._dropped -= {event.method}
            say(self._trial_line(event), stderr=True)
        elif isinstance(event, events.AgentsReady | events.RunStarted):
            self.board.add(event)
        elif isinstance(event, events.MethodDropped):
            if event.method not in self._dropped:  # A change of its reason is no news.
                say(dropping(self.board.ledger, event), stderr=True)
            self._dropped |= {event.method}
        elif isinstance(event, events.ArtefactReady):
            made = event.artefact
            cost = f"{format_bytes(made.bytes)}, fitted in {format_seconds(made.fit_s)}"
            if made.cached:
                cost += " by an earlier run"
            if made.findings:
                cost += f"; {made.findings}"
            say(f"{made.recipe}: {cost}", stderr=True)
        elif isinstance(event, events.Status):
            doing, (said, when) = event.text.partition(":")[0], self._status_said
            if doing != said or time.monotonic() - when > _STATUS_LINE_S:
                self._status_said = doing, time.monotonic()
                say(event.text, stderr=True)

    def _trial_line(self, event: events.TrialFinished) -> str:
        ledger, left = self.board.ledger, self.board.seconds_left
        trial = ledger.finished[event.method][event.document]
        right, scored = trial.sums["contains"]
        errors = [outcome.error for outcome in event.outcomes if outcome.error is not None]
        facts = [f"{right:.0f} of {scored} right"] if scored else []
        facts += [f"{format_bytes(trial.counts['bytes_down'])} down"]
        facts += [f"{len(errors)} failed: {error}" for error in errors[:1]]
        return (
            f"[{ledger.trials_done}/{ledger.trials_due}] document {event.document + 1}, "
            f"{short_label(ledger.start.methods[event.method].label)}: {', '.join(facts)}"
            + (f" (about {left:,.0f} s left)" if left else "")
        )


class LiveDisplay(Display):
    """Draws between the agents' turns, and hardly at all during them, to keep timings clean."""

    def __init__(self, console: Console) -> None:
        self._live = Live(console=console, auto_refresh=False, vertical_overflow="crop")
        self._drawn = self._shown = 0.0
        self._stale = False

    def announce(self, text: str) -> None:
        """Print it, to stay above the screen."""
        self._live.console.print(literal(text))

    @contextmanager
    def showing(self, ledger: Ledger) -> Iterator[None]:
        """Draw in place while the run goes on, and leave its last frame."""
        with super().showing(ledger), self._live:
            self._live.console.show_cursor()  # Then even a kill leaves the terminal as it was.
            try:
                yield
            finally:
                if ledger.finished:
                    self._draw(footer=None)

    def show(self, event: Event) -> None:
        """Redraw if a trial has finished or a frame is due. A fit's findings stay above it."""
        if isinstance(event, events.ArtefactReady) and (made := event.artefact).findings:
            self._live.console.print(literal(f"{made.recipe}: {made.findings}"))
        self.board.add(event)
        self._stale, self._shown = True, time.monotonic()
        is_milestone = isinstance(event, events.TrialFinished)
        if is_milestone or time.monotonic() - self._drawn > _FRAME_S:
            self._draw()

    def tick(self) -> None:
        """Redraw what has changed since the last frame, and keep the clock moving."""
        now = time.monotonic()
        if self._stale or now - self._drawn > _CLOCK_S:
            self.board.now, self._shown = self.board.now + now - self._shown, now
            self._draw()

    def _draw(self, footer: str | None = "") -> None:
        width, height = self._live.console.size
        self._live.update(screen(self.board, width, height, footer), refresh=True)
        self._stale, self._drawn = False, time.monotonic()


def terminal() -> Console | None:
    """The console to draw on, if there is one. Standard output is left for results."""
    console = Console(stderr=True)
    return console if console.file.isatty() and not console.is_dumb_terminal else None


def choose_display() -> Display:
    """The live screen in a terminal, and plain lines elsewhere."""
    console = terminal()
    return LiveDisplay(console) if console else PlainDisplay()
