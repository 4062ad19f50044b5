"""Errors whose message is written for the user, and is shown without a traceback."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.metadata import requires
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_PLAIN_PROBLEMS = {
    "missing": "it is missing",
    "model_type": "expected keys and values",
    "tuple_type": "expected a list",
    "list_type": "expected a list",
    "path_type": "expected a file's name",
    "string_type": "expected text",
    "string_too_short": "expected some text",
    "string_unicode": "the text holds half of a character, as a cut emoji leaves",
    "too_short": "expected at least one",
}


class BatonError(Exception):
    """Any such error, with the status that a command exits with."""

    exit_status = 1


class InputError(BatonError):
    """A scenario, file, option or model cannot be used as it was given."""

    exit_status = 2


class TrialError(BatonError):
    """One trial cannot be finished. The run goes on."""


class TooLongError(TrialError):
    """A text does not fit a model's window."""


class ServerError(BatonError):
    """A model's server is gone or turns every request away. The run ends, and can be resumed."""


class DecodeError(TrialError):
    """Bytes that should hold a text or a cache are malformed."""


class MismatchError(InputError):
    """A blob is for another model or artefact. Its `ids` let the caller prefill instead."""

    def __init__(self, message: str, ids: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.ids = list(ids)


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """What to say of a name that is not among the valid ones."""
    names = sorted(valid)
    if near := get_close_matches(name, names, 1):
        return f"unknown {kind} `{name}`; did you mean `{near[0]}`?"
    return f"unknown {kind} `{name}`; expected {'one of ' + ', '.join(names) if names else 'none'}"


def first_fault(error: ValidationError) -> str:
    """The first of pydantic's findings, on one line."""
    fault = error.errors()[0]
    place = ".".join(str(part) for part in fault["loc"])
    problem = plain_problem(fault["type"], fault["msg"])
    return f"{place}: {problem}" if place else problem


def plain_problem(kind: str, message: str) -> str:
    """One of pydantic's findings, in the terms of a file and not of Python."""
    plain = re.sub("^(Value error|Assertion failed), ", "", message)
    return _PLAIN_PROBLEMS.get(kind, plain.replace("Input should be", "expected"))


def missing_extra(needer: str, extra: str) -> InputError:
    """Baton is on no index, so the command names the packages and not the project."""
    wanted = [each for each in requires("baton") or () if re.search(f"extra == .{extra}.", each)]
    packages = " ".join(shlex.quote(each.partition(";")[0].strip()) for each in wanted)
    command = f"{shlex.quote(sys.executable)} -m pip install {packages}"
    return InputError(f"{needer} needs Baton's `{extra}` extra: {command}")
