"""An agent's end of the protocol: obey the channel, one command at a time."""

import argparse
import os
import resource
import sys
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NoReturn

from protocol.control import (
    Control,
    Failed,
    Heard,
    Leave,
    Left,
    Listen,
    Progress,
    Speak,
    Spoke,
)
from protocol.errors import BatonError, InputError
from protocol.framing import Frames
from protocol.messages import Message
from protocol.sockets import Socket

Report = Callable[[Progress], None]


class Agent(ABC):
    """What a process does when told to. It touches no socket."""

    @abstractmethod
    def handle(self, command: Control, report: Report) -> Control: ...

    @abstractmethod
    def speak(self, report: Report) -> tuple[Frames, Spoke]:
        """The agent's next message, or no frames if it has nothing to say."""

    @abstractmethod
    def listen(self, message: Message) -> None: ...

    def peak_accelerator_bytes(self) -> int:
        return 0


def obey(start: Callable[[Control], tuple[Agent, Control]]) -> None:
    """Serve the channel named on the command line. `start` builds the agent from its setup."""
    control, link = connect()
    agent: Agent | None = None

    def respond(command: Control, report: Report) -> Control:
        nonlocal agent
        if agent is None:
            agent, ready = start(command)
            return ready
        if isinstance(command, Speak):
            frames, spoke = agent.speak(report)
            if frames:
                link.send(frames)
            return spoke
        if isinstance(command, Listen):
            frames = link.receive()
            began = time.perf_counter()
            agent.listen(Message.decode(frames))
            return Heard(seconds=time.perf_counter() - began)
        if isinstance(command, Leave):
            return Left(
                peak_memory_bytes=peak_memory_bytes(),
                peak_accelerator_bytes=agent.peak_accelerator_bytes(),
            )
        return agent.handle(command, report)

    serve(control, respond)


def connect() -> tuple[Socket, Socket]:
    """The control and link sockets named on the command line."""
    parser = argparse.ArgumentParser(description="One of Baton's processes; the channel starts it.")
    parser.add_argument("--control", required=True, metavar="ADDRESS")
    parser.add_argument("--link", required=True, metavar="ADDRESS")
    parser.add_argument("--leash", action="store_true", help="exit when standard input closes")
    arguments = parser.parse_args()
    if arguments.leash:
        threading.Thread(target=_exit_with_parent, daemon=True).start()
    return Socket(arguments.control, bind=False), Socket(arguments.link, bind=False)


def serve(control: Socket, respond: Callable[[Control, Report], Control]) -> None:
    """Reply to each command until told to leave. A failure is a reply like any other."""
    command = None
    while not isinstance(command, Leave):
        command = Control.decode(control.receive())
        try:
            frames = respond(command, lambda progress: control.send(progress.encode())).encode()
        except BatonError as error:
            frames = Failed(error=str(error), bad_input=isinstance(error, InputError)).encode()
        except Exception as error:
            traceback.print_exc()  # Into the agent's log; the user gets one line.
            frames = Failed(error=f"{type(error).__name__}: {error}").encode()
        control.send(frames)
    # The channel hangs up once it has the reply; until then the socket must stay open.
    control.readable(timeout_s=5)


def peak_memory_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def _exit_with_parent() -> NoReturn:
    # The channel holds the other end of this pipe, which closes however the channel ends.
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(0)
