"""An agent as the channel sees it, be it a process or a recording."""

from abc import ABC, abstractmethod
from typing import TypeVar

from protocol.agent import Report
from protocol.control import Control, Spoke
from protocol.framing import Frames

Expected = TypeVar("Expected", bound=Control)


class Peer(ABC):
    remote = False
    """Whether it has a machine of its own, at the end of an encrypted link."""

    @abstractmethod
    def call(
        self, command: Control, expect: type[Expected], report: Report | None = None
    ) -> Expected:
        """Give a command and wait for its reply. A failure is raised as a `TrialError`."""

    @abstractmethod
    def speak(self, report: Report | None = None) -> tuple[Frames, Spoke]:
        """Give it a turn, and take what it puts on the link."""

    @abstractmethod
    def post(self, frames: Frames) -> None:
        """Hand it a message."""

    @abstractmethod
    def taken(self) -> float:
        """Wait for it to take in the oldest message posted. Returns the seconds that it spent."""
