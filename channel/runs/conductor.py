"""A whole run: fit, start the agents, try every method on every document, and record it all."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from baton.errors import BatonError, InputError, TrialError
from baton.labels import StepSpec
from baton.study.record import events
from baton.study.record.events import FORMAT_VERSION, Event
from baton.study.record.results import BASELINE
from channel.cluster.cluster import Cluster
from channel.runs.drafting import draft_questions
from channel.runs.environment import environment
from channel.runs.fitting import fit_artefacts
from channel.runs.folder import RunFolder, new_folder
from channel.runs.given import given_to
from channel.runs.growth import edited_drafts
from channel.runs.identity import identity, step_parts
from channel.runs.invocation import remember_plugins
from channel.runs.marking import marking
from channel.runs.pair import EventSink, Job, RunConfig, paired
from channel.runs.plan import Plan
from channel.runs.race import Race
from channel.runs.recorder import Recorder
from channel.tui.display import Display
from channel.wire.remote import ListenConfig


class Conductor:
    """Carries out a plan, in a new folder or in that of a run to be resumed."""

    def __init__(
        self,
        plan: Plan,
        display: Display,
        out: Path | None,
        resume: bool,
        record_all: bool,
        hosts: ListenConfig | Cluster | None = None,
        invocation: events.Invocation | None = None,
    ) -> None:
        """Without `hosts`, both agents are started on this machine."""
        self._plan, self._display, self._hosts = plan, display, hosts
        self._resume, self._invocation = resume, invocation
        if out and (read := plan.settings.task.file) and out.resolve() == read.resolve():
            raise InputError(
                f"{out} holds the documents, and a run's own files would be read as more of them: "
                "choose another --out, which may be a folder inside it"
            )
        # This is where models are downloaded, before the screen is taken over.
        plan.judge_model()
        self._read_plan()  # Plugins' properties run here, before a folder is made.
        self.path = out or new_folder(plan.scenario.name)
        self._folder = RunFolder(self.path, resume=resume, record_all=record_all)
        self._recorder = Recorder(self._folder, display)
        self.ledger = self._recorder.ledger
        self._sink = EventSink(self.path, self._recorder.emit, self._folder.keep, display.tick)

    def run(self, race: Race | None = None) -> None:
        """Do every trial that is due. A resume that is refused leaves the record as it was.

        In a `race`, beaten methods are dropped on the way.
        """
        refused = False
        try:
            if self._plan.awaits_questions:
                is_remote = self._hosts is not None
                draft_questions(self._plan, self.path, self._display.announce, is_remote)
                self._read_plan()
            if self._resume:
                self._recall()
            with self._display.showing(self.ledger):
                self._record(race)
        except (InputError, TrialError):
            refused = not self.ledger.document
            raise
        finally:
            self._folder.close(discard=refused)

    def _read_plan(self) -> None:
        plan = self._plan
        self._fit, self._sender_setup = plan.fit_command(), plan.sender_setup({})
        self._identity = identity(plan) | step_parts(self._sender_setup)
        self._start = self._started()

    def _recall(self) -> None:
        self._recorder.recall(self._start)
        if self.ledger.finished:
            edited = edited_drafts(self.ledger.start, self._start)
            self._start = self._start.model_copy(update={"asked_anew": edited})

    def _record(self, race: Race | None) -> None:
        emit = self._recorder.emit
        try:
            emit(self._start)
            remember_plugins(self.path, self._plan.plugins)
            emit(events.RunEnded(status="done", peak_memory_bytes=self._conduct(race)))
        except KeyboardInterrupt:
            emit(events.RunEnded(status="interrupted"))
            raise
        except (BatonError, OSError) as error:
            with suppress(BatonError):  # The disk may be what failed.
                emit(events.RunEnded(status="failed", error=str(error)))
            raise

    def _started(self) -> events.RunStarted:
        plan, recorded = self._plan, set(events.ReceiverInfo.model_fields)
        task = plan.settings.task
        source = task.file or task.document
        return events.RunStarted(
            format=FORMAT_VERSION,
            scenario=plan.scenario.name,
            task=source.name if source else task.generate or "",
            identity=self._identity,
            invocation=self._invocation,
            methods=plan.methods,
            documents=len(plan.documents),
            link=plan.settings.link,
            sender_model=self._sender_setup.model.name,
            receiver=events.ReceiverInfo(**plan.receiver_setup({}).model_dump(include=recorded)),
            fidelity=plan.settings.fidelity,
            environment=environment(),
            prices=plan.scenario.prices,
            judge=plan.settings.judge.model if plan.settings.judge else None,
            scorer=plan.settings.scorer,
            judged_against_text=plan.is_judged_against_text,
            questions_by=plan.questions_by,
            sample=plan.material.sample,
        )

    def _conduct(self, race: Race | None) -> dict[str, int]:
        plan, sink = self._plan, race.timed(self._sink) if race else self._sink
        jobs = [job for job in map(self._job, range(len(plan.documents))) if job.methods]
        if not jobs:
            sink.say("every trial is done already; checking that the models are the same")
            with marking(plan, self.ledger, sink):
                self._check_models()
            self._recorder.release()
            return {}
        artefacts = {}
        if self._fit:
            if self.ledger.trials_done and not self._hosts:
                self._check_models()  # Or another model would be refused only after a long fit.
            fitted = fit_artefacts(self._fit, self.path, sink.emit, sink.while_waiting)
            artefacts = {artefact.recipe: artefact.path for artefact in fitted}
        setups = plan.sender_setup(artefacts), plan.receiver_setup(artefacts)
        config = RunConfig(self.ledger.start, *setups)
        with marking(plan, self.ledger, sink) as marked:
            if race is None:
                return self._work(config, jobs, marked)
            return self._race(config, race, marked)

    def _race(self, config: RunConfig, race: Race, sink: EventSink) -> dict[str, int]:
        with paired(config, sink) as pair:
            for document, methods in race.trials(self.ledger, sink.emit):
                pair.work(replace(self._job(document), methods=self._text_first(methods)))
            return pair.peaks()

    def _check_models(self) -> None:
        """Start the agents with nothing to do, to see what they load."""

        def check(event: Event) -> None:
            if isinstance(event, events.Status):
                self._recorder.emit(event)
            self._recorder.check(event)

        sender = self._sender_setup.model_copy(update={"methods": ((StepSpec(name=BASELINE),),)})
        config = RunConfig(self.ledger.start, sender, self._plan.receiver_setup({}))
        self._work(config, [replace(self._job(0), methods=[])], replace(self._sink, emit=check))

    def _work(self, config: RunConfig, jobs: list[Job], sink: EventSink) -> dict[str, int]:
        if isinstance(self._hosts, Cluster):
            return self._hosts.work(config, jobs, sink, self._folder.record_all)
        with paired(config, sink, self._hosts) as pair:
            for job in jobs:
                pair.work(job, is_last=job is jobs[-1])
            return pair.peaks()

    def _job(self, number: int) -> Job:
        documents = self._plan.documents
        needed = max(chain.sources_needed for chain in self._plan.chains)
        sources = [documents[(number + at) % len(documents)].source for at in range(needed)]
        given = {at: given_to(each, documents[number]) for at, each in enumerate(self._plan.chains)}
        return Job(number, documents[number], sources, self._due(number), given)

    def _due(self, document: int) -> list[int]:
        methods = range(len(self._plan.methods))
        return self._text_first([at for at in methods if not self.ledger.succeeded(document, at)])

    def _text_first(self, due: list[int]) -> list[int]:
        """A judge may need its answers. `kl` needs its logits, so even if it is done."""
        reference = [method.label for method in self._plan.methods].index(BASELINE)
        if reference in due or (due and self._plan.settings.fidelity):
            return list(dict.fromkeys([reference, *due]))
        return due
