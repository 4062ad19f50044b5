"""Writing a run's events, once it is sure that they belong with those already there."""

import time

from baton.errors import InputError
from baton.study.record import events
from baton.study.record.events import Event
from baton.study.record.ledger import Ledger
from baton.study.record.results import result_rows
from baton.study.record.transcript import has_events, read_events
from channel.runs.folder import RunFolder
from channel.runs.growth import binding_parts, style_changes, with_lost_files
from channel.runs.identity import Parts, conflicts, differences, listed, loaded_parts
from channel.runs.invocation import require_resumable
from channel.tui.display import Display


class Recorder:
    """Passes each event to the folder, the ledger and the display, and refuses a foreign one."""

    def __init__(self, folder: RunFolder, display: Display) -> None:
        self._folder, self._display = folder, display
        self._began = time.perf_counter()
        self.ledger = Ledger()
        self._loaded: Parts = {}
        self._unchecked: Parts = {}
        """Artefacts are checked with the models, since another model is why they would differ."""
        self._held: list[Event] | None = None
        """A resumed run's events wait here until its agents have been seen to be the same."""

    def recall(self, start: events.RunStarted) -> None:
        """Read what the folder holds, and refuse to go on if this start would make it wrong."""
        run = self._folder.path
        if not has_events(run):
            return
        self._held = []
        for event in self.ledger.follow(read_events(run)):
            self._loaded |= loaded_parts(event)
        earlier = self.ledger.start
        then, now = require_resumable(run, earlier), require_resumable(run, start)
        binding = (binding_parts(parts, then, earlier, start) for parts in (then, now))
        styles = earlier.receiver.style, start.receiver.style
        changes = with_lost_files(differences(*binding), earlier, start)
        self._refuse([*changes, *style_changes(*styles)])
        if not self.ledger.trials_done:  # There is nothing that other models could be mixed with.
            self._loaded = {}

    def check(self, event: Event) -> None:
        """Refuse models or artefacts other than those that the run has had so far."""
        self._unchecked |= loaded_parts(event)
        if isinstance(event, events.AgentsReady):
            self._refuse(conflicts(self._loaded, self._unchecked))
            self._loaded |= self._unchecked

    def emit(self, event: Event) -> None:
        """Check an event, record it and show it."""
        self.check(event)
        event = event.model_copy(update={"at": round(time.perf_counter() - self._began, 4)})
        if isinstance(event, events.AgentsReady):
            self.release()
        if self._held is None:
            self._folder.append(event)
        else:
            self._held.append(event)
        # A trial that is done again has its rows replaced when the folder is closed.
        is_first_try = (
            isinstance(event, events.TrialFinished)
            and event.document not in self.ledger.finished[event.method]
        )
        self.ledger.add(event)
        if isinstance(event, events.TrialFinished) and is_first_try:
            self._folder.add_results(result_rows(self.ledger, event))
        self._display.show(event)

    def release(self) -> None:
        """Write the events that were held back, and hold back no more."""
        held, self._held = self._held or [], None
        for event in held:
            self._folder.append(event)

    def _refuse(self, changes: list[str]) -> None:
        if not changes:
            return
        run = self._folder.path
        if self._held is None:
            raise InputError(f"{run} cannot go on: from one worker to another, {listed(changes)}")
        raise InputError(
            f"{run} cannot be resumed: {listed(changes)}. Put that back as it was, or start a "
            "new run with another --out"
        )
