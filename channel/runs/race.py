"""A run that drops its beaten methods, and that may have a time limit."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

from baton.study.racing import beaten_methods
from baton.study.record.events import MethodDropped
from baton.study.record.ledger import Ledger
from channel.runs.pair import EventSink
from channel.wire.relay import Emit


class OutOfTime(KeyboardInterrupt):
    """The time limit has come, which ends a run just as Ctrl-C does."""


@dataclass
class Race:
    """Decides which trials come next, from the results so far."""

    share: float
    """Of text's score, that a method must keep."""
    deadline: float = math.inf
    """By `time.monotonic`."""

    def timed(self, sink: EventSink) -> EventSink:
        """The sink, with the deadline checked while an agent is waited for."""

        def while_waiting() -> None:
            sink.while_waiting()
            self._check_time()

        return replace(sink, while_waiting=while_waiting)

    def trials(self, ledger: Ledger, emit: Emit) -> Iterator[tuple[int, list[int]]]:
        """Each document with the methods to try on it, to be done before the next is taken.

        Trials that failed before a resume come first. A method that is no longer beaten goes
        through the documents that it missed before any other goes on.
        """
        for document in range(ledger.start.documents):
            tried = (at for at, trials in enumerate(ledger.finished) if document in trials)
            if failed := [method for method in tried if not ledger.succeeded(document, method)]:
                self._check_time()
                yield document, failed
        while True:
            beaten = beaten_methods(ledger, self.share)
            for method, reason in beaten.items():
                if ledger.dropped.get(method) != reason:
                    emit(MethodDropped(method=method, reason=reason))
            due = {
                method: next(document for document in count() if document not in trials)
                for method, trials in enumerate(ledger.finished)
                if method not in beaten
            }
            if (document := min(due.values())) == ledger.start.documents:
                return
            self._check_time()
            yield document, [method for method in due if due[method] == document]

    def _check_time(self) -> None:
        if time.monotonic() >= self.deadline:
            self.deadline = math.inf  # Stopping the agents waits for them too.
            raise OutOfTime
