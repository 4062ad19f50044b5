"""JSON and JSON lines: objects, lists of them, and tables in each of pandas' orientations."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from baton.errors import InputError
from baton.study.tasks.columns import Columns
from baton.study.tasks.rows import JSON, Row

# Not any bracket, since a table's title may be "[Draft] Questions". JSON under a comment or a code
# fence is still JSON, and is told what is wrong with it.
_START = re.compile(r'\s*+(?:(?:#|//|```).*\n\s*+)*+(\{|\[\s*[][{"])')
_NOT_SPACE = re.compile(r"\S")
_WRAPPERS = ("data", "rows", "records", "items", "examples", "samples", "goldens", "test_cases")


def is_json(text: str) -> bool:
    """Whether the text starts as JSON does."""
    return bool(_START.match(text))


def json_rows(text: str, path: Path, columns: Columns) -> Iterator[Row]:
    """The rows of each value of the text."""
    for line, value in json_values(text, path):
        records = _records(value, columns) if isinstance(value, dict) else value
        if not isinstance(records, list):
            yield _row(f"{path}, line {line}", value)
            continue
        for number, record in enumerate(records, start=1):
            yield _row(f"{path}, item {number}", record)


def json_values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each value and its first line. That covers JSON lines, and one value over many lines."""
    end, line = 0, 1
    while found := _NOT_SPACE.search(text, end):
        start = found.start()
        line += text.count("\n", end, start)
        try:
            value, end = JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not JSON: {error.msg}") from error
        except RecursionError as error:
            raise InputError(f"{path}, line {line}: the JSON is nested too deeply") from error
        yield line, value
        line += text.count("\n", start, end)


def _records(value: dict[str, Any], columns: Columns) -> list[Any] | None:
    """The rows of an object that is a whole table, or None for one that is a row itself."""
    roles = columns.roles(value) - {"title"}
    if not roles and (wrapped := _wrapped(value)) is not None:
        return wrapped
    if value and _all_are(dict, value.values()):
        if not roles and (
            all(map(str.isdecimal, value)) or any(map(columns.roles, value.values()))
        ):
            return list(value.values())  # orient="index"
        index = dict.fromkeys(key for column in value.values() for key in column)
        return [{name: column.get(key) for name, column in value.items()} for key in index]
    is_of_lists = "question" in roles and _all_are(list, value.values())
    if is_of_lists and len(set(map(len, value.values()))) == 1:  # As Dataset.to_dict() gives.
        return [dict(zip(value, cells, strict=True)) for cells in zip(*value.values(), strict=True)]
    return None


def _wrapped(value: dict[str, Any]) -> list[Any] | None:
    match value:
        case {"columns": list(names), "data": list(data)} if _all_are(list, data):  # "split"
            if all(len(cells) == len(names) for cells in data):
                return [dict(zip(map(str, names), cells, strict=True)) for cells in data]
    return next((value[key] for key in _WRAPPERS if isinstance(value.get(key), list)), None)


def _all_are(kind: type, values: Iterable[Any]) -> bool:
    return all(isinstance(value, kind) for value in values)


def _row(place: str, value: object) -> Row:
    if isinstance(value, list):
        raise InputError(
            f"{place}: expected a JSON object, and not a list of values without headings; with "
            'pandas, save it with orient="records"'
        )
    if not isinstance(value, dict):
        raise InputError(f"{place}: expected a JSON object")
    return Row(place, value)
