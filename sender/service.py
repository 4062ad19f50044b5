"""The sender: it runs a method on the source, and serves the spans that it offered."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from baton.coding.raw import as_payload
from baton.errors import TrialError
from baton.fitting.artefact import Artefact
from baton.kv.cache import Cache
from baton.models.checkpoint import check_cache_pair
from baton.observations import AgentInfo, RetentionSnapshot
from baton.plugins import load_plugins
from baton.selection.retention import conversation_tokens, retention_map
from baton.servers.checkpoint import load_checkpoint
from baton.steps.chain import Chain
from baton.steps.context import StepContext
from baton.steps.receiver import warm_up
from baton.steps.runner import Runner
from baton.steps.timer import WorkTimer
from protocol.agent import Agent
from protocol.control import (
    OnProgress,
    Progress,
    Request,
    SenderSetup,
    SendReport,
    SetSource,
    SourceInfo,
    StartMethod,
)
from protocol.errors import ProtocolError
from protocol.framing import Frames
from protocol.messages import PROTOCOL_VERSION, Hello, Lookup, Message, Question, Span
from protocol.payloads import payload_messages
from sender.models import load_sender_model


class Sender(Agent):
    """The agent that holds the source. It never gets a question that did not cross the link."""

    def __init__(self, setup: SenderSetup) -> None:
        load_plugins(setup.plugins)
        self._chains = [Chain.from_specs(specs) for specs in setup.methods]
        self._own = own = load_sender_model(setup.model)
        model = own.model
        are_local = not (setup.model.is_text_only or setup.receiver.is_text_only)
        is_one_model = are_local and setup.receiver.folder == setup.model.folder
        self.context = context = StepContext(
            model,
            model.checkpoint if is_one_model else load_checkpoint(setup.receiver),
            WorkTimer(own.clock.now),
            setup.style,
            {recipe: Artefact.load(Path(file)) for recipe, file in setup.artefacts.items()},
            audits=setup.fidelity,
            show=self._show,
            server=own.server,
        )
        if any(chain.sends_cache for chain in self._chains):
            check_cache_pair(model.checkpoint, context.receiver)
            model.require_cache()
            for chain in self._chains:
                chain.check_mapping(model.checkpoint, context.receiver)
            warm_up(context.artefacts.values(), model)
        for step in dict.fromkeys(step for chain in self._chains for step in chain.steps):
            step.prepare(context)
        self._outbox: Iterator[Message] = iter([Hello(version=PROTOCOL_VERSION, role="sender")])
        self._spans: Mapping[int, str] = {}
        self._unreported: Cache | None = None

    def describe(self) -> AgentInfo:
        """The model, and how it runs."""
        return self._own.describe()

    def accelerator_bytes(self) -> int:
        """The back end's peak."""
        return self._own.accelerator_bytes()

    def handle(self, request: Request[Any], on_progress: OnProgress) -> object:
        """Take a source, or start a trial of a method."""
        match request:
            case SetSource():
                return self._set_source(request)
            case StartMethod(method=number, given=given):
                chain = self._chains[number]
                self.context.timer.start_trial()
                self._runner = Runner(chain, replace(self.context, given=given))
                self._spans, self._unreported = {}, None
                self._outbox = iter(()) if chain.aware else self._transfer()
                return None
        raise ProtocolError(f"the sender has no use for a {request.kind} request")

    def send_next(self, on_progress: OnProgress) -> tuple[Frames, SendReport]:
        """The next message for the receiver, if there is one, and what it took to make."""
        self._on_progress, timer, clock = on_progress, self.context.timer, self._own.clock
        left_out = clock.warm_up_s
        timer.resume()
        with clock.timing():
            message = next(self._outbox, None)
        frames = message.encode() if message else []
        work, notes = timer.collect()
        cache, self._unreported = self._unreported, None
        return frames, SendReport(
            sent=bool(frames),
            work=work,
            reading_s=timer.reading_s,
            warm_up_s=clock.warm_up_s - left_out,
            notes=notes,
            kept=cache and retention_map(cache, self.context.source),
        )

    def receive(self, message: Message) -> None:
        """Take the receiver's greeting, a question or a lookup."""
        match message:
            case Hello():
                message.check("receiver")
                self.context = replace(
                    self.context,
                    receiver_fingerprint=message.fingerprint,
                    prefix_ids=message.opening,
                )
                if message.opening:
                    self._own.model.prefix(message.opening)  # Prefilled now, outside any trial.
            case Question():
                self._outbox = self._transfer(message.text)
            case Lookup():
                self._outbox = self._serve(message)
            case _:
                raise ProtocolError(f"the sender has no use for a {message.kind} message")

    def _set_source(self, request: SetSource) -> SourceInfo:
        source, prompt = request.sources[0], self.context.prompt
        try:
            prompt.check_fits(source)
            tokenized = prompt.tokenize(source)
            held = SourceInfo(tokens=len(tokenized), conversation=conversation_tokens(tokenized))
        except TrialError:  # Each trial that needs the whole source, or its turns, will say so.
            held = SourceInfo(tokens=self.context.receiver.source_length(source.text))
        self.context = replace(self.context, sources=request.sources, source_tokens=held.tokens)
        self.context.timer.start_document()
        return held

    def _transfer(self, question: str | None = None) -> Iterator[Message]:
        output = self._runner.run(question)
        payload = as_payload(output.value, self.context)
        self._spans, self._unreported = payload.spans, output.last_cache
        yield from payload_messages(tuple(payload.segments))

    def _serve(self, lookup: Lookup) -> Iterator[Message]:
        self.context.timer.enter("live_s")
        if lookup.ref not in self._spans:
            raise ProtocolError(f"reference {lookup.ref} was never issued")
        fitting = self._spans[lookup.ref].encode()[: lookup.max_bytes]
        yield Span(text=fitting.decode(errors="ignore"))  # Drops a character cut in two.

    def _show(self, snapshot: RetentionSnapshot) -> None:
        self._on_progress(Progress(held=snapshot))
