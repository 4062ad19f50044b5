"""Writes docs/settings.md from the fields, defaults and docstrings in the code: `make docs`."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from baton.steps.step import Step, known_steps
from baton.study.link import Link
from baton.study.price import Price
from baton.study.scenario.schema import End, Settings
from baton.study.tasks.columns import Columns
from baton.study.tasks.task import InlineQuestion, Task

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"

_INTRODUCTION = """\
# Settings

This page lists every key of a [scenario](scenarios.md) and every setting of a [step](methods.md).
A key may be left out unless it says *required*. `make docs` writes this page from the docstrings
in the code, so change those and not this file."""
_SCENARIO_PARTS: dict[str, type[BaseModel]] = {
    "Top level": Settings,
    "`sender`, `receiver` and `judge`": End,
    "`price`": Price,
    "`link`": Link,
    "`task` and `calibration`": Task,
    "`columns`": Columns,
    "An item of `questions`": InlineQuestion,
}
# These are held as plain numbers, but typed with their units.
_WITH_UNIT = {
    "bandwidth": lambda rate: f"{rate / 1e9:g} Gbit/s",
    "rtt": lambda seconds: f"{seconds * 1000:g} ms",
}


def reference() -> str:
    """The whole page, in Markdown."""
    parts = [_INTRODUCTION, "## A scenario"]
    for title, record in _SCENARIO_PARTS.items():
        parts += [f"### {title}", _table(record)]
    parts.append("## Steps")
    for name, step in sorted(known_steps().items()):
        if step.__module__.startswith("baton."):
            parts += [f"### `{name}`", _about(step), _table(step) if step.model_fields else ""]
    return "\n\n".join(filter(None, parts)) + "\n"


def _about(step: type[Step]) -> str:
    first_paragraph = inspect.cleandoc(step.__doc__ or "").partition("\n\n")[0]
    return first_paragraph if step.model_fields else f"{first_paragraph} It has no settings."


def _table(record: type[BaseModel]) -> str:
    docstrings = _field_docstrings(record)
    rows = ["| key | default | meaning |", "|---|---|---|"]
    for name, field in record.model_fields.items():
        if name not in docstrings:
            raise ValueError(f"{record.__name__}.{name} needs a docstring")
        meaning = " ".join([*docstrings[name].split(), *_allowed(field)])
        rows.append(f"| `{name}` | {_default(name, field)} | {meaning} |")
    return "\n".join(rows)


def _field_docstrings(record: type[BaseModel]) -> dict[str, str]:
    """Read here, since pydantic's `use_attribute_docstrings` would parse source at every start."""
    found = {}
    for base in reversed(record.__mro__[: record.__mro__.index(BaseModel)]):
        (definition,) = ast.parse(inspect.getsource(base)).body
        for statements in pairwise(definition.body):
            match statements:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = text
    return found


def _default(name: str, field: FieldInfo) -> str:
    if field.is_required():
        return "*required*"
    if field.default in (None, ()) or isinstance(field.default, BaseModel):
        return ""
    if isinstance(field.default, bool):
        return f"`{str(field.default).lower()}`"
    return f"`{_WITH_UNIT.get(name, str)(field.default)}`"


def _allowed(field: FieldInfo) -> Iterator[str]:
    """Sentences on the words that a field takes, or on its range if that has an upper end."""
    parts = list(_parts(field))
    literals = [part for part in parts if get_origin(part) is Literal]
    if words := [f"`{word}`" for literal in literals for word in get_args(literal)]:
        yield f"One of {', '.join(words)}."
    least = next((part.ge for part in parts if hasattr(part, "ge")), None)
    most = next((part.le for part in parts if hasattr(part, "le")), None)
    if most is not None:
        yield f"At most {most:,}." if least is None else f"From {least:,} to {most:,}."


def _parts(annotation: Any) -> Iterator[Any]:
    """A type with all its arguments and constraints, at any depth."""
    yield annotation
    inner = get_args(annotation)
    if isinstance(annotation, FieldInfo):
        inner = annotation.annotation, *annotation.metadata
    for each in inner:
        yield from _parts(each)


if __name__ == "__main__":
    PAGE.write_text(reference())
