"""A task file's rows, whatever its format, and the checking of one row."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from baton.errors import InputError, first_fault

Filled = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Number(str):
    """A number's spelling, which is text to all but `with_numbers`."""


JSON = json.JSONDecoder(
    parse_int=Number,
    parse_float=Number,
    parse_constant=lambda name: None if name == "NaN" else name,
)
"""Numbers keep their spelling, since an answer of 1.10 is not 1.1. NaN is a missing value."""


class Row(NamedTuple):
    """One record of a file, and where it stands."""

    place: str
    fields: dict[str, Any]


class Layout(BaseModel):
    """The fields that are wanted of a row. Others are allowed."""

    # Any constraint makes pydantic refuse half of a surrogate pair, which cannot be encoded.
    model_config = ConfigDict(str_min_length=0)


Wanted = TypeVar("Wanted", bound=Layout)


@dataclass(frozen=True)
class Table:
    """All the rows of a file, with their fields under plain names."""

    path: Path
    rows: list[Row]
    headings: dict[str, str]
    """For each plain name, how the file spells it."""

    @classmethod
    def of(cls, path: Path, written: Iterable[Row]) -> "Table":
        """The table of rows whose fields are named as the file has them."""
        rows, headings = [], dict[str, str]()
        for place, fields in written:
            plain = {plain_name(heading): value for heading, value in fields.items()}
            if len(plain) < len(fields):
                raise InputError(f"{place}: two of its keys mean the same: {listed(fields)}")
            if not plain.keys() <= headings.keys():
                headings |= {plain_name(heading): heading for heading in fields}
            rows.append(Row(place, plain))
        if not rows:
            raise InputError(f"{path} holds no rows")
        return cls(path, rows, headings)

    @cached_property
    def filled(self) -> set[str]:
        """The columns that have a value in some row."""
        return {
            name for row in self.rows for name, value in row.fields.items() if not is_blank(value)
        }


@lru_cache(maxsize=1024)
def plain_name(heading: str) -> str:
    """A heading in lower case, with underscores between its words."""
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def is_blank(value: Any) -> bool:
    """Whether a field holds nothing."""
    return value in (None, "", []) or (isinstance(value, str) and value.isspace())


def with_numbers(value: Any) -> Any:
    """A value with numbers where its file had them, at any depth."""
    match value:
        case Number():
            return int(value) if value.lstrip("-").isdecimal() else float(value)
        case dict():
            return {key: with_numbers(each) for key, each in value.items()}
        case list():
            return [with_numbers(each) for each in value]
    return value


def listed(headings: Iterable[str]) -> str:
    """Headings as a message shows them."""
    shown = ", ".join(f"`{heading[:60]}`" for heading in headings if heading)
    return shown.encode(errors="replace").decode()


def parse_row(layout: type[Wanted], row: Row) -> Wanted:
    """The row's fields, checked. An error gives its place."""
    try:
        return layout.model_validate(row.fields)
    except ValidationError as error:
        raise InputError(f"{row.place}: {first_fault(error)}") from error
