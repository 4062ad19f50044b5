"""Both agents in the test's own process, behind the real relay. It spares starting torch twice."""

import json
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from baton.study.record.results import recorded_rows, summarise
from baton.study.record.transcript import read_events
from channel.runs.conductor import Conductor
from channel.runs.plan import Plan
from channel.tui.display import Display
from channel.wire.peer import Peer
from protocol.completion import AnswerUnaided, CompletePrompts, LoadModel
from protocol.control import Fit, GetMemory, PeakMemory, Reply, Request, SenderSetup
from protocol.messages import Message
from receiver.service import Receiver
from sender.completion.service import Completer
from sender.fitting.fitter import fit_missing
from sender.service import Sender
from tests.support.models import QUESTIONS, SOURCE


class LocalAgent(Peer):
    """Everything still goes through the framing, and all that the agent is given is kept."""

    def __init__(self):
        self.commands, self.heard = [], []
        self.completer = Completer()

    def submit(self, setup):
        self.commands.append(setup.encode())
        setup = Request.decode(self.commands[-1])
        self.agent = (Sender if isinstance(setup, SenderSetup) else Receiver)(setup)

    def result(self, setup):
        return self.agent.describe()

    def call(self, request, on_progress=None):
        if isinstance(request, Fit):
            return fit_missing(request, on_progress)
        if isinstance(request, LoadModel | CompletePrompts | AnswerUnaided):
            result = self.completer.handle(Request.decode(request.encode()), on_progress)
            return request.result_of(Reply.decode(Reply(result=result).encode()))
        if isinstance(request, GetMemory):
            return PeakMemory(process_bytes=0)
        if not self.commands:
            self.submit(request)
            return self.result(request)
        self.commands.append(request.encode())
        result = self.agent.handle(Request.decode(self.commands[-1]), on_progress)
        return request.result_of(Reply.decode(Reply(result=result).encode()))

    def send_next(self, on_progress=None):
        frames, report = self.agent.send_next(on_progress)
        return [bytes(frame) for frame in frames], report

    def post(self, frames):
        self.heard.append(frames)

    def receive(self, frames):
        self.post(frames)
        self.wait_received()

    def wait_received(self):
        began = time.perf_counter()
        self.agent.receive(Message.decode(self.heard[-1]))
        return time.perf_counter() - began


class LocalProcesses:
    agents = {}  # noqa: RUF012 (the latest of each name, for tests to look into)

    def __init__(self, *_):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def start(self, name, module):
        self.agents[name] = LocalAgent()
        return self.agents[name]


@contextmanager
def in_process():
    """Runs started inside this block have their agents and their fitter in this process."""
    with ExitStack() as patches:
        for module in ("pair", "fitting", "rerun", "completion"):
            patches.enter_context(patch(f"channel.runs.{module}.ProcessGroup", LocalProcesses))
        yield


def write_scenario(folder, model, methods, **settings):
    scenario = {
        "model": str(model),
        "task": {"text": SOURCE, "questions": QUESTIONS},
        "methods": methods,
        "answer_tokens": 4,
        **settings,
    }
    for end in ("sender", "receiver"):
        scenario[end] = {"backend": "torch", "dtype": "float32", **scenario.get(end, {})}
    path = folder / "scenario.yaml"
    path.write_text(json.dumps(scenario, default=str, indent=1))
    return path


class LocalRun:
    def __init__(self, scenario, out, resume=False, record_all=False, display=None, plugins=()):
        plan = Plan(scenario, plugins=plugins)
        conductor = Conductor(plan, display or Display(), out, resume, record_all)
        conductor.run()
        self.folder, self.ledger, self.agents = out, conductor.ledger, dict(LocalProcesses.agents)
        self.results = {result.method: result for result in summarise(conductor.ledger)}
        self.rows = recorded_rows(out)

    def events(self, kind, method=None):
        labels, current = [info.label for info in self.ledger.start.methods], None
        for event in read_events(self.folder):
            current = labels[event.method] if event.event == "trial_started" else current
            if event.event == kind and method in (None, current):
                yield event

    def facts(self, method):
        notes = [note for event in self.events("noted", method) for note in event.notes]
        return {name: value for note in notes for name, value in note.facts.items()}

    def answers(self, method):
        return [row["answer"] for row in self.rows if row["method"] == method]

    def received(self, kind):
        messages = map(Message.decode, self.agents["receiver"].heard)
        return [message for message in messages if message.kind == kind]
