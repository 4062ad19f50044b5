"""Errors whose message is written for the user, and is shown without a traceback."""

import re
import shlex
import sys
from importlib.metadata import requires

from pydantic import ValidationError


class BatonError(Exception):
    exit_status = 1


class InputError(BatonError):
    """A scenario, file, option or model cannot be used as it was given."""

    exit_status = 2


class TrialError(BatonError):
    """One trial cannot be finished. The run goes on."""


class ProtocolError(TrialError):
    """The peer sent something malformed, out of order or over a cap."""


class AgentError(BatonError):
    """An agent is gone, and the run cannot go on."""


def first_fault(error: ValidationError) -> str:
    """The first of pydantic's findings, on one line."""
    fault = error.errors()[0]
    place = ".".join(str(part) for part in fault["loc"])
    return f"{place}: {fault['msg']}" if place else fault["msg"]


def missing_extra(needer: str, extra: str) -> InputError:
    """Baton is on no index, so the command names the packages and not the project."""
    wanted = [each for each in requires("baton") or () if re.search(f"extra == .{extra}.", each)]
    packages = " ".join(shlex.quote(each.partition(";")[0].strip()) for each in wanted)
    command = f"{shlex.quote(sys.executable)} -m pip install {packages}"
    return InputError(f"{needer} needs Baton's `{extra}` extra: {command}")
