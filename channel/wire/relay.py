"""The link: every message in either direction is checked, metered, paced and recorded here."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from baton.errors import InputError, TrialError
from baton.study.link import Link
from baton.study.record.events import Crossed, Event, Evicted, Noted
from baton.study.tcp import Flow
from baton.study.units import format_count
from baton.text.source import Role
from channel.wire.peer import Peer
from protocol.control import Progress
from protocol.errors import ProtocolError
from protocol.framing import ZMTP_HANDSHAKE_BYTES, Frames, encryption_bytes, wire_bytes
from protocol.messages import CacheChunk, CacheHeader, Hello, Message
from protocol.order import Order, fetched_bytes

Emit = Callable[[Event], None]
StorePayload = Callable[[Frames, int], str | None]
"""Stores a message of a payload of about so many bytes, if it will, and gives its digest."""

# The report shows all that was sent. This is about 250,000 tokens, more than most models read.
_PREVIEW_CHARACTERS = 1_000_000
_MESSAGES_IN_FLIGHT = 16


class Relay:
    """Carries the messages between the two agents."""

    def __init__(
        self, sender: Peer, receiver: Peer, link: Link, emit: Emit, keep: StorePayload
    ) -> None:
        self._peers: dict[Role, Peer] = {"sender": sender, "receiver": receiver}
        self._link, self._emit, self._keep = link, emit, keep
        self._in_flight: deque[Crossed] = deque()
        self.words_sent: list[str] = []
        """The text that has gone down, or whose rows have, since this was last cleared."""

    def handshake(self) -> int:
        """Let the agents greet each other. Returns the bytes, which belong to no method."""
        total = 0
        for role in ("receiver", "sender"):
            frames, _ = self._peers[role].send_next()
            hello = Message.decode(frames)
            if not isinstance(hello, Hello):
                raise ProtocolError(f"the {role} began with a {hello.kind}, not a greeting")
            hello.check(role)
            self._peers[_other(role)].post(frames)
            self._peers[_other(role)].wait_received()
            total += ZMTP_HANDSHAKE_BYTES + wire_bytes(frames)
        return total

    def start_trial(self, order: Order) -> None:
        """Begin a trial whose messages must follow this order, on a connection that was idle."""
        self._order, link = order, self._link
        self._flows = {
            down: Flow(link.bandwidth if down else link.up, link.rtt, link.kept_warm)
            for down in (True, False)
        }
        self._pieces = self._pieces_done = 0
        self.reading_s = 0.0
        """What the sender has really spent on reading the source in this trial."""
        self.warm_up_s = 0.0
        """What the agents have spent on warm-up passes in this trial, which no method pays for."""
        self.words_sent.clear()

    def deliver(self, question: int | None) -> None:
        """Relay the sender's next payload or span, to its last message."""
        # On one machine the agents take turns. On two, making, carrying and taking in overlap.
        window = _MESSAGES_IN_FLIGHT if self._peers["receiver"].remote else 0
        with self._draining():
            message = self._forward("sender", question)
            while message and message.more:
                self._drain(leaving=window)
                if not (message := self._forward("sender", question)):
                    raise ProtocolError("the sender stopped in the middle of a payload")

    def ask(self, question: int) -> bool:
        """Give the receiver a turn. False if it has nothing to ask."""
        with self._draining():
            return self._forward("receiver", question) is not None

    def _forward(self, role: Role, question: int | None) -> Message | None:
        frames, report = self._peers[role].send_next(self._show)
        self.reading_s += report.reading_s
        self.warm_up_s += report.warm_up_s
        if report.kept:
            self.words_sent.append(report.kept.text)
        if report.notes or report.kept:
            kept = report.kept and report.kept.model_copy(
                update={"text": _excerpt(report.kept.text)}
            )
            self._emit(Noted(question=question, notes=report.notes, kept=kept))
        if not frames:
            return None
        message, size, down = Message.decode(frames), wire_bytes(frames), role == "sender"
        self._order.admit(role, message)
        text = message.text_carried()
        if down and text is not None:
            self.words_sent.append(text)
        progress = self._progress(message)
        digest = self._keep(frames, size * self._pieces if progress else size) if down else None
        if self._link.pace:
            self._pace(size, down, last=not message.more)
        self._peers[_other(role)].post(frames)
        self._in_flight.append(
            Crossed(
                down=down,
                kind=message.kind,
                bytes=size,
                encryption_bytes=encryption_bytes(frames) if self._peers["receiver"].remote else 0,
                question=question,
                making=report.work,
                taking_s=0,
                fetched_bytes=fetched_bytes(message),
                progress=progress,
                preview=_excerpt(message.preview() if text is None else text),
                digest=digest,
            )
        )
        return message

    @contextmanager
    def _draining(self) -> Iterator[None]:
        """Whatever goes wrong with the trial, every message posted is waited for and recorded."""
        try:
            yield
            self._drain(leaving=0)
        except (TrialError, InputError):
            while self._in_flight:
                with suppress(TrialError, InputError):
                    self._drain(leaving=0)
            raise

    def _drain(self, leaving: int) -> None:
        while len(self._in_flight) > leaving:
            crossed, taking_s = self._in_flight.popleft(), 0.0
            try:
                taking_s = self._peers["receiver" if crossed.down else "sender"].wait_received()
            finally:  # It crossed, even if it was then refused.
                self._emit(crossed.model_copy(update={"taking_s": taking_s}))

    def _show(self, progress: Progress) -> None:
        if progress.held:
            self._emit(Evicted(held=progress.held))

    def _progress(self, message: Message) -> float | None:
        if isinstance(message, CacheHeader):
            self._pieces, self._pieces_done = message.pieces, 0
        elif isinstance(message, CacheChunk) and self._pieces:
            self._pieces_done += not message.partial
            return min((self._pieces_done + message.partial / 2) / self._pieces, 1)
        return None

    def _pace(self, size: int, down: bool, last: bool) -> None:
        """Chunks follow each other down a real link, so its delay shows once, after the last."""
        now = time.perf_counter()
        sending_s = float(self._flows[down].send(size, now)) - now
        time.sleep(max(sending_s, 0) + (self._link.rtt / 2 if last else 0))


def _other(role: Role) -> Role:
    return "receiver" if role == "sender" else "sender"


def _excerpt(text: str) -> str:
    left_out = len(text) - _PREVIEW_CHARACTERS
    if left_out <= 0:
        return text
    return f"{text[:_PREVIEW_CHARACTERS]}… [{format_count(left_out, 'more character')}]"
