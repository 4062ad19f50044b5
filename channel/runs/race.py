"""The order of a run's trials where beaten methods are dropped."""

from collections.abc import Iterator

from baton.study.racing import beaten_methods
from baton.study.record.events import MethodDropped
from baton.study.record.ledger import Ledger
from channel.wire.relay import Emit


def raced_trials(ledger: Ledger, share: float, emit: Emit) -> Iterator[tuple[int, list[int]]]:
    """Each document with the methods to try on it, which must be done before the next is taken.

    A method that is no longer beaten goes through the documents that it missed first.
    """
    while True:
        beaten = beaten_methods(ledger, share)
        for method, reason in beaten.items():
            if ledger.dropped.get(method) != reason:
                emit(MethodDropped(method=method, reason=reason))
        done = {at: len(trials) for at, trials in enumerate(ledger.finished) if at not in beaten}
        if (document := min(done.values())) == ledger.start.documents:
            return
        yield document, [method for method in done if done[method] == document]
