"""Reading a user's file as text, and as JSON, JSON lines or a table, told apart by content."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BaseModel, StringConstraints, ValidationError

from protocol.errors import InputError, first_fault

Layout = TypeVar("Layout", bound=BaseModel)
Filled = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

MAX_FILE_BYTES = 2**30
_DELIMITERS = ",\t;|"
_HEADER_SEARCH_ROWS = 20
_SYNONYMS = {
    "ask": "question",
    "questions": "question",
    "answer": "answers",
    "document": "context",
    "passage": "context",
}
# Numbers keep their spelling, since an answer of 1.10 is not 1.1.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
# Not any bracket, since a table's title may be "[Draft] Questions".
_JSON_START = re.compile(r'\s*(\{|\[\s*[][{"])')
_HEADINGS = {"question", "context", "messages", "message_id"}
_SPACE = re.compile(r"\s*")


class Row(NamedTuple):
    place: str
    fields: dict[str, Any]
    """By their usual names, whatever the case or spelling that the file has."""


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(f"{path} has {size:,} bytes, which is over the limit of {limit:,}")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (see byte {error.start:,}): save it again as UTF-8"
        ) from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text (it holds NUL bytes): save it again as UTF-8")
    return text


def read_rows(path: Path) -> list[Row]:
    text = read_text(path)
    rows = list(_json_rows(text, path) if _JSON_START.match(text) else _table_rows(text, path))
    if not rows:
        raise InputError(f"{path} holds no rows")
    return rows


def parse_row(layout: type[Layout], row: Row) -> Layout:
    try:
        return layout.model_validate(row.fields)
    except ValidationError as error:
        raise InputError(f"{row.place}: {first_fault(error)}") from error


def json_cell(cell: Any) -> Any:
    """What a table's cell holds as JSON. A JSON file has given the value itself."""
    try:
        return _JSON.decode(cell) if isinstance(cell, str) else cell
    except RecursionError as error:
        raise ValueError("the JSON is nested too deeply") from error


def _json_rows(text: str, path: Path) -> Iterator[Row]:
    """JSON values one after another. That covers JSON lines, and one value over many lines."""
    end, line = 0, 1
    while (start := _skip_space(text, end)) < len(text):
        line += text.count("\n", end, start)
        try:
            value, end = _JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not JSON: {error.msg}") from error
        except RecursionError as error:
            raise InputError(f"{path}, line {line}: the JSON is nested too deeply") from error
        if isinstance(value, list):
            yield from (_row(f"{path}, item {n}", item) for n, item in enumerate(value, start=1))
        else:
            yield _row(f"{path}, line {line}", value)
        line += text.count("\n", start, end)


def _skip_space(text: str, at: int) -> int:
    match = _SPACE.match(text, at)
    return match.end() if match else at


def _row(place: str, value: object) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{place}: expected a JSON object")
    fields = {_usual_name(name): field for name, field in value.items()}
    if len(fields) < len(value):
        raise InputError(f"{place}: two of its keys mean the same: {', '.join(value)}")
    return Row(place, fields)


def _table_rows(text: str, path: Path) -> Iterator[Row]:
    csv.field_size_limit(MAX_FILE_BYTES)
    delimiter, header_line, names = _find_header(text, path)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 0
    try:
        for cells in reader:
            place, line = f"{path}, line {line + 1}", reader.line_num
            if line <= header_line or not any(cell.strip() for cell in cells):
                continue
            if list(map(_usual_name, cells)) == names:  # Two exports, pasted one below the other.
                continue
            if any(cell.strip() for cell in cells[len(names) :]):
                raise InputError(
                    f"{place}: {len(cells)} cells under {len(names)} headings; put quotes "
                    f"around text that holds {delimiter!r}"
                )
            yield Row(place, dict.fromkeys(names, "") | dict(zip(names, cells, strict=False)))
    except csv.Error as error:
        raise InputError(f"{path}, line {line + 1}: a quote is not closed: {error}") from error


def _find_header(text: str, path: Path) -> tuple[str, int, list[str]]:
    """The separator, line and names of the first row with a `question` or `context`."""
    headers = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for _, cells in zip(range(_HEADER_SEARCH_ROWS), reader, strict=False):
            if _HEADINGS & set(names := list(map(_usual_name, cells))):
                headers.append((delimiter, reader.line_num, names))
    if not headers:
        raise InputError(f"{path} is neither JSON nor a table with a `question` heading")
    # A title such as "Questions" looks like a header of one column, so the fullest one wins.
    header = max(
        headers, key=lambda header: len({"context", "question", "answers"} & set(header[2]))
    )
    if repeated := [name for name in header[2] if name and header[2].count(name) > 1]:
        raise InputError(f"{path}, line {header[1]}: two columns are headed `{repeated[0]}`")
    return header


def _usual_name(name: str) -> str:
    name = name.strip().lower()
    return _SYNONYMS.get(name, name)
