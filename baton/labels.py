"""Methods by name: `snapkv(budget=25%)+packed(bits=4)`, as the report labels them."""

import json
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress

from pydantic import Field

from baton.errors import InputError
from baton.record import Record

_STRING = r'"(?:[^"\\]|\\.)*+"'
_PIECE = rf"(?>=\s*{_STRING}(?=\s*(?:[,)]|\Z))|.)"
_STEP = re.compile(rf"\s*([\w-]+)\s*(?:\(({_PIECE}*?)\))?\s*(\+(?=.)|\Z)", re.DOTALL)
# A value may hold a comma, as a folder's name may.
_SETTING = re.compile(rf"({_PIECE}+?)(?:,(?=\s*\w+\s*=)|\Z)", re.DOTALL)
# Prose, and whatever would not be read back, is written as a JSON string.
_NEEDS_QUOTES = re.compile(r"""[=\x00-\x1f]|\)\s*\+|^['"\s]|['"\s]$|(\s\S+){6}""")
_SHOWN_CHARACTERS = 24


class StepSpec(Record):
    """A step's name with the settings that were given."""

    name: str
    settings: dict[str, str] = Field(default_factory=dict)
    """As they were typed. The step converts each by its field's type."""

    def __str__(self) -> str:
        settings = ", ".join(f"{key}={_quoted(value)}" for key, value in self.settings.items())
        return f"{self.name}({settings})" if settings else self.name


def format_label(steps: Iterable[StepSpec]) -> str:
    """The label of a method."""
    return "+".join(map(str, steps))


def short_label(label: str) -> str:
    """A label for a table's row. A long prompt is cut, and a checksum tells it from others."""

    def cut(string: re.Match[str]) -> str:
        if len(string[0]) <= 2 * _SHOWN_CHARACTERS:
            return string[0]
        return f'{string[0][:_SHOWN_CHARACTERS]}…{zlib.crc32(string[0].encode()) % 16**4:04x}"'

    return re.sub(_STRING, cut, label)


def parse_label(label: str) -> tuple[StepSpec, ...]:
    """The steps that a label stands for."""
    steps, at = [], 0
    while match := _STEP.match(label, at):
        steps.append(StepSpec(name=match[1].lower(), settings=_parse_settings(match[2], label)))
        if not match[3]:
            return tuple(steps)
        at = match.end()
    raise _malformed(label)


def _parse_settings(text: str | None, label: str) -> dict[str, str]:
    if not text or not text.strip():
        return {}
    settings: dict[str, str] = {}
    for setting in _SETTING.findall(text):
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not (key and equals and value):
            raise _malformed(label)
        if key.lower() in settings:
            raise InputError(f"the method {label!r} gives `{key}` twice")
        settings[key.lower()] = _unquoted(value)
    return settings


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False) if _NEEDS_QUOTES.search(value) else value


def _unquoted(value: str) -> str:
    if re.fullmatch(_STRING, value):
        with suppress(ValueError):
            return str(json.loads(value))
    return value.strip("'\"")


def _malformed(label: str) -> InputError:
    return InputError(
        f"{label!r:.200} is not a method: expected a label as the report gives it, such as "
        "`transform` or `snapkv(budget=25%)+packed(bits=4)`"
    )
