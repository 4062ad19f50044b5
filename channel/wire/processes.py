"""The agents' processes, owned from start to finish."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from channel.wire.connection import Connection
from channel.wire.remote import ListenConfig, Listener, OnStatus, RemoteReceiver
from protocol.errors import AgentError
from protocol.network.sockets import SILENCE_S, Socket, State

_CONNECT_S = 20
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


class ProcessGroup(ExitStack):
    """Starts agents on private sockets. None outlives the `with` block, or this process."""

    def __init__(self, logs: Path, while_waiting: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self._logs = logs
        self._while_waiting = while_waiting
        self._agents: list[Connection] = []

    def start(self, name: str, module: str) -> "AgentProcess":
        """Run a module as an agent. Its first request waits for it, so several start at once."""
        folder = tempfile.TemporaryDirectory(prefix="baton-", dir=_SHORT_TEMPORARY_FOLDER)
        self.callback(folder.cleanup)
        control = Socket(f"ipc://{folder.name}/control", bind=True, heartbeats=True)
        link = self.enter_context(closing(Socket(f"ipc://{folder.name}/link", bind=True)))
        self.callback(control.close)
        log = self._logs / f"{name}.log"
        # The sockets' names are removed once it has connected, so that a crash leaves nothing.
        agent = AgentProcess(name, module, control, link, log, self._watch, folder.cleanup)
        self.callback(agent.stop)
        self._agents.append(agent)
        return agent

    def accept(
        self, config: ListenConfig, plugins: Sequence[str], on_status: OnStatus
    ) -> RemoteReceiver:
        """Wait for a receiver on another host, and watch over it like the others."""
        listener = self.enter_context(closing(Listener(config, plugins, on_status)))
        self._agents.append(receiver := listener.accept(self._watch))
        return receiver

    def __exit__(self, *details: Any) -> bool | None:
        for agent in self._agents:  # Each takes a while to free its model, so all begin at once.
            if isinstance(agent, AgentProcess):
                agent.dismiss()
        return super().__exit__(*details)

    def _watch(self) -> None:
        for agent in self._agents:
            agent.check_alive()
        self._while_waiting()


class AgentProcess(Connection):
    """An agent in a child process, whose output goes to a log."""

    def __init__(
        self,
        name: str,
        module: str,
        control: Socket,
        link: Socket,
        log: Path,
        watch: Callable[[], None],
        on_connected: Callable[[], None],
    ) -> None:
        super().__init__(name, control, link, watch)
        self._log, self._on_connected, self._has_connected = log, on_connected, False
        addresses = ["--control", control.address, "--link", link.address]
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *addresses],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=_TUNING | dict(os.environ),
                start_new_session=True,  # Ctrl-C is for the channel to act on.
            )

    def _wait(self, ready: Callable[[float], bool]) -> None:
        if not self._has_connected:
            self._await_connection()
        super()._wait(ready)

    def _await_connection(self) -> None:
        deadline = time.monotonic() + _CONNECT_S
        while State.WAITING in (self._control.state(), self._link.state()):
            if time.monotonic() > deadline:
                raise AgentError(
                    f"the {self._name} is frozen: it did not connect in {_CONNECT_S} s"
                )
            time.sleep(0.01)
            self._watch()
        self._has_connected = True
        self._on_connected()

    def dismiss(self) -> None:
        """Close its standard input, which tells it to exit."""
        assert self._process.stdin is not None
        self._process.stdin.close()

    def stop(self) -> None:
        """Dismiss it, and kill it if it does not exit."""
        self.dismiss()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE_S)
        finally:
            self._process.kill()
            self._process.wait()

    def check_alive(self) -> None:
        """Raises an `AgentError` if the process has exited or frozen."""
        if is_lost := self._control.state() not in (State.WAITING, State.CONNECTED):
            with suppress(subprocess.TimeoutExpired):  # If it is dying, that says more.
                self._process.wait(_GRACE_S)
        status = self._process.poll()
        if status is None and is_lost:
            self._process.kill()
            raise AgentError(
                f"the {self._name} is frozen: it gave no sign of life for {SILENCE_S} s"
            )
        if status is None:
            return
        if status < 0:
            how = f"was killed by {signal.Signals(-status).name}"
            if -status == signal.SIGKILL:
                how += ", which may mean that memory ran out"
        else:
            last_line = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            how = f"exited with status {status}: {last_line[-200:]}"
        raise AgentError(f"the {self._name} {how} (its log is {self._log})")
