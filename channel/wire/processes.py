"""The agents' processes, owned from start to finish."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Self

from channel.wire.peer import Expected, Peer
from protocol.agent import Report
from protocol.control import Control, Failed, Heard, Listen, Progress, Speak, Spoke
from protocol.errors import AgentError, InputError, TrialError
from protocol.framing import Frames
from protocol.sockets import Socket

_POLL_S = 0.25
_GRACE_S = 2
# A socket's path is limited to about 100 bytes, and TMPDIR alone may be longer.
_SHORT_TEMPORARY_FOLDER = "/tmp"
_TUNING = {
    # glibc would hand each layer's activations back to the system, and fault them in again.
    "MALLOC_TOP_PAD_": str(32 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    # OpenMP's idle threads would go on spinning well into the other agent's turn.
    "GOMP_SPINCOUNT": "20000",
    "KMP_BLOCKTIME": "1",
}


class Crew(ExitStack):
    """Starts agents on private sockets. None outlives the `with` block, or this process."""

    def __init__(self, logs: Path, while_waiting: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self._logs = logs
        self._while_waiting = while_waiting
        self._agents: list[AgentProcess] = []

    def __enter__(self) -> Self:
        self._sockets = Path(tempfile.mkdtemp(prefix="baton-", dir=_SHORT_TEMPORARY_FOLDER))
        self.callback(shutil.rmtree, self._sockets, ignore_errors=True)
        return super().__enter__()

    def start(self, name: str, module: str) -> "AgentProcess":
        control, link = self._bind(f"{name}-control"), self._bind(f"{name}-link")
        agent = AgentProcess(name, module, control, link, self._logs / f"{name}.log", self._watch)
        self.callback(agent.stop)
        self._agents.append(agent)
        return agent

    def seal(self) -> None:
        """Once all have connected, remove the sockets' names, so nothing is left by a crash."""
        shutil.rmtree(self._sockets, ignore_errors=True)

    def _bind(self, name: str) -> Socket:
        return self.enter_context(closing(Socket(f"ipc://{self._sockets}/{name}", bind=True)))

    def _watch(self) -> None:
        for agent in self._agents:
            agent.check_alive()
        self._while_waiting()


class AgentProcess(Peer):
    def __init__(
        self,
        name: str,
        module: str,
        control: Socket,
        link: Socket,
        log: Path,
        watch: Callable[[], None],
    ) -> None:
        self._name, self._control, self._link, self._log = name, control, link, log
        self._watch = watch
        addresses = ["--control", control.address, "--link", link.address]
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *addresses, "--leash"],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=_TUNING | dict(os.environ),
                start_new_session=True,  # Ctrl-C is for the channel to act on.
            )

    def send(self, command: Control) -> None:
        self._wait(self._control.writable)
        self._control.send(command.encode())

    def reply(self, expect: type[Expected], report: Report | None = None) -> Expected:
        while True:
            self._wait(self._control.readable)
            reply = Control.decode(self._control.receive())
            if isinstance(reply, expect):
                return reply
            if isinstance(reply, Failed):
                raise (InputError if reply.bad_input else TrialError)(reply.error)
            if not isinstance(reply, Progress):
                raise AgentError(f"the {self._name} replied {reply.kind}, not {expect.kind}")
            if report:
                report(reply)

    def call(
        self, command: Control, expect: type[Expected], report: Report | None = None
    ) -> Expected:
        self.send(command)
        return self.reply(expect, report)

    def speak(self, report: Report | None = None) -> tuple[Frames, Spoke]:
        spoke = self.call(Speak(), Spoke, report)
        if not spoke.sent:
            return [], spoke
        self._wait(self._link.readable)
        return self._link.receive(), spoke

    def listen(self, frames: Frames) -> float:
        self._wait(self._link.writable)
        self._link.send(frames)
        return self.call(Listen(), Heard).seconds

    def stop(self) -> None:
        """Close its leash, on which it exits at once, and kill it if it does not."""
        assert self._process.stdin is not None
        self._process.stdin.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE_S)
        finally:
            self._process.kill()
            self._process.wait()

    def check_alive(self) -> None:
        status = self._process.poll()
        if status is None:
            return
        if status < 0:
            how = f"was killed by {signal.Signals(-status).name}"
            how += ", which may mean that memory ran out" if -status == signal.SIGKILL else ""
        else:
            last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            how = f"exited with status {status}: {last_words[-200:]}"
        raise AgentError(f"the {self._name} {how} (its log is {self._log})")

    def _wait(self, ready: Callable[[float], bool]) -> None:
        # There is no deadline: a slow prefill is not a death.
        while not ready(_POLL_S):
            self._watch()
