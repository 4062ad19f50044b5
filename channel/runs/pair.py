"""A sender and a receiver with the relay between them, ready for one document after another."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from baton.study.record import events
from baton.study.tasks.document import Document
from baton.text.source import Text
from channel.runs.loading import loading
from channel.runs.ordering import DocumentOrder
from channel.runs.trials import Trials
from channel.wire.connection import Connection
from channel.wire.processes import ProcessGroup
from channel.wire.relay import Emit, Relay, StorePayload
from channel.wire.remote import ListenConfig
from protocol.control import GetMemory, ReceiverSetup, SenderSetup, SetSource
from protocol.network.requests import Shutdown

_EXCERPT_CHARACTERS = 1500


@dataclass(frozen=True)
class RunConfig:
    """All that a pair needs to start."""

    run: events.RunStarted
    sender: SenderSetup
    receiver: ReceiverSetup


@dataclass(frozen=True)
class Job:
    """A document, and the methods that are to be tried on it."""

    number: int
    document: Document
    sources: list[Text]
    """What the sender holds: the document's text, then any others that a step needs."""
    methods: list[int]
    given: dict[int, dict[str, str]]
    """By method, the ready-made hand-offs that the sender gets for its trial alone."""


@dataclass(frozen=True)
class EventSink:
    """Where a pair's events, payloads and logs go."""

    logs: Path
    emit: Emit
    keep: StorePayload
    while_waiting: Callable[[], None] = lambda: None

    def say(self, text: str) -> None:
        """Tell the user what is being waited for."""
        self.emit(events.Status(text=text))


class Pair:
    """Two agents that have loaded their models and shaken hands."""

    def __init__(
        self, config: RunConfig, sender: Connection, receiver: Connection, sink: EventSink
    ) -> None:
        self._agents = {"sender": sender, "receiver": receiver}
        ready = {
            "sender": sender.result(config.sender),
            "receiver": receiver.result(config.receiver),
        }
        record = DocumentOrder(sink.emit)
        relay = Relay(sender, receiver, config.run.link, record.emit, sink.keep)
        sink.emit(events.AgentsReady(agents=ready, handshake_bytes=relay.handshake()))
        self._trials = Trials(config.run, sender, receiver, relay, record)

    def work(self, job: Job, is_last: bool = True) -> None:
        """Give the sender a document and run its trials. All are finished once one `is_last`."""
        document = job.document
        held = self._agents["sender"].call(SetSource(sources=job.sources))
        started = events.DocumentStarted(
            document=job.number,
            title=document.title or f"document {job.number + 1}",
            excerpt=document.text[:_EXCERPT_CHARACTERS],
            tokens=held.tokens,
            bytes=len(document.text.encode()),
            questions=document.questions,
            metric=document.metric,
            conversation=held.conversation,
        )
        self._trials.run(started, job.methods, is_last, job.given)

    def peaks(self) -> dict[str, int]:
        """Each agent's peak memory so far, and that of its accelerator if it has one."""
        peaks = {}
        for role, agent in self._agents.items():
            used = agent.call(GetMemory())
            peaks[role] = used.process_bytes
            peaks[f"{role}'s accelerator"] = used.accelerator_bytes
        return {name: peak for name, peak in peaks.items() if peak}


@contextmanager
def paired(
    config: RunConfig, sink: EventSink, listen: ListenConfig | None = None
) -> Iterator[Pair]:
    """Start a pair. The sender is local, so that the source crosses no network unmetered."""
    setup = config.receiver
    receiver: Connection
    with ProcessGroup(sink.logs, sink.while_waiting) as processes:
        if listen:
            receiver = remote = processes.accept(listen, setup.plugins, sink.say)
            setup = setup.model_copy(update={"artefacts": remote.upload(setup.artefacts, sink.say)})
        else:
            receiver = processes.start("receiver", "receiver")
        with loading((config.sender.model, setup.model), sink.say):
            sender = processes.start("sender", "sender")
            receiver.submit(setup)
            sender.submit(config.sender)
            pair = Pair(config, sender, receiver, sink)
        yield pair
        if listen:
            receiver.call(Shutdown())
