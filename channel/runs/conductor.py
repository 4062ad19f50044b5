"""A whole run: fit, start the agents, try every method on every document, and record it all."""

import time
from contextlib import suppress
from pathlib import Path

from channel.runs.environment import environment
from channel.runs.fitting import fit_artefacts
from channel.runs.folder import RunFolder, latest_folder, new_folder
from channel.runs.plan import Plan
from channel.runs.trials import Trials
from channel.tui.display import Display
from channel.wire.peer import Peer
from channel.wire.processes import Crew
from channel.wire.relay import Relay
from protocol.control import Leave, Left, Ready, Source, SourceHeld
from protocol.errors import BatonError, InputError
from study.record import events
from study.record.events import FORMAT_VERSION, Event
from study.record.ledger import Ledger
from study.record.results import BASELINE, result_rows
from study.record.transcript import read_events

_EXCERPT_CHARACTERS = 1500


class Conductor:
    def __init__(
        self, plan: Plan, display: Display, out: Path | None, resume: bool, record_all: bool
    ) -> None:
        self._plan, self._display = plan, display
        self.ledger = Ledger()
        name = plan.scenario.name
        if resume:
            out = out or latest_folder(name)
            self._recall(out)
        # This is where models are downloaded, before the screen is taken over.
        self._fit, self._sender_setup = plan.fit_command(), plan.sender_setup({})
        self._folder = RunFolder(out or new_folder(name), resume=resume, record_all=record_all)
        self.path = self._folder.path

    def run(self) -> None:
        self._began = time.perf_counter()
        refused = False
        with self._display.showing(self.ledger):
            try:
                self._emit(self._started())
                self._emit(self._conduct())
            except KeyboardInterrupt:
                self._emit(events.RunEnded(status="interrupted"))
                raise
            except (BatonError, OSError) as error:
                refused = not self.ledger.document
                with suppress(OSError):  # The disk may be what failed.
                    self._emit(events.RunEnded(status="failed", error=str(error)))
                raise
            finally:
                self._folder.close(discard=refused)

    def _recall(self, run: Path) -> None:
        for _ in self.ledger.follow(read_events(run)):
            if self.ledger.start.identity != self._plan.identity:
                raise InputError(
                    f"{run} cannot be resumed: the scenario, its files or its --set options have "
                    "changed since it was started"
                )

    def _started(self) -> events.RunStarted:
        plan = self._plan
        return events.RunStarted(
            format=FORMAT_VERSION,
            scenario=plan.scenario.name,
            identity=plan.identity,
            methods=plan.methods,
            documents=len(plan.documents),
            link=plan.settings.link,
            sender_model=self._sender_setup.model.name,
            receiver=plan.receiver_setup({}),
            fidelity=plan.settings.fidelity,
            environment=environment(),
        )

    def _conduct(self) -> events.RunEnded:
        plan, tick = self._plan, self._display.tick
        due = {at: methods for at in range(len(plan.documents)) if (methods := self._due(at))}
        if not due:
            return events.RunEnded(status="done")
        fitted = fit_artefacts(self._fit, self.path, self._emit, tick) if self._fit else ()
        artefacts = {artefact.recipe: artefact.path for artefact in fitted}
        self._emit(events.Status(text="loading the models"))
        with Crew(self.path, tick) as crew:
            sender, receiver = crew.start("sender", "sender"), crew.start("receiver", "receiver")
            sender.send(plan.sender_setup(artefacts))
            receiver.send(plan.receiver_setup(artefacts))
            agents = {"sender": sender.reply(Ready), "receiver": receiver.reply(Ready)}
            relay = Relay(sender, receiver, plan.settings.link, self._emit, self._folder.keep)
            self._emit(events.AgentsReady(agents=agents, handshake_bytes=relay.handshake()))
            crew.seal()
            trials = Trials(self.ledger.start, sender, receiver, relay, self._emit)
            for number, methods in due.items():
                trials.run(self._hand_over(number, sender), methods)
            peaks = _dismiss("sender", sender) | _dismiss("receiver", receiver)
        return events.RunEnded(status="done", peak_memory_bytes=peaks)

    def _due(self, document: int) -> list[int]:
        """The methods still to try. `kl` needs the full text's answers first, even if done."""
        methods = self._plan.methods
        due = [at for at in range(len(methods)) if not self.ledger.succeeded(document, at)]
        if due and self._plan.settings.fidelity:
            reference = [method.label for method in methods].index(BASELINE)
            return list(dict.fromkeys([reference, *due]))
        return due

    def _hand_over(self, number: int, sender: Peer) -> events.DocumentStarted:
        documents = self._plan.documents
        document, decoy = documents[number], None
        if any(chain.needs_decoy for chain in self._plan.chains):
            decoy = documents[(number + 1) % len(documents)].passage
        held = sender.call(Source(source=document.passage, decoy=decoy), SourceHeld)
        started = events.DocumentStarted(
            document=number,
            title=document.title or f"document {number + 1}",
            excerpt=document.text[:_EXCERPT_CHARACTERS],
            tokens=held.tokens,
            bytes=len(document.text.encode()),
            questions=document.questions,
            metric=document.metric,
            conversation=held.conversation,
        )
        self._emit(started)
        return started

    def _emit(self, event: Event) -> None:
        event = event.model_copy(update={"at": round(time.perf_counter() - self._began, 4)})
        self._folder.append(event)
        self.ledger.add(event)
        if isinstance(event, events.TrialFinished):
            self._folder.add_results(result_rows(self.ledger, event))
        self._display.show(event)


def _dismiss(role: str, agent: Peer) -> dict[str, int]:
    """Returns its peak memory, and that of its accelerator if it has one."""
    left = agent.call(Leave(), Left)
    peaks = {role: left.peak_memory_bytes, f"{role}'s accelerator": left.peak_accelerator_bytes}
    return {name: peak for name, peak in peaks.items() if peak}
