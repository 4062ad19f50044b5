"""Parquet files and xlsx workbooks. Their values become text, as a CSV file's are."""

import io
import math
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any

from baton.errors import InputError
from baton.study.tasks.columns import Columns
from baton.study.tasks.files import is_zip_with
from baton.study.tasks.formats.grid import (
    HEADER_SEARCH_ROWS,
    Line,
    likeness_to_header,
    no_header_error,
    rows_under,
)
from baton.study.tasks.rows import Number, Row


def parquet_rows(content: bytes, path: Path) -> Iterator[Row]:
    """The rows of a Parquet file."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        records = ParquetFile(pyarrow.BufferReader(content)).read().to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} is Parquet, but cannot be read: {error}") from error
    for number, record in enumerate(records, start=1):
        yield Row(f"{path}, row {number}", _spelled(record))


def is_workbook(content: bytes) -> bool:
    """Whether it is an xlsx file, and not some other ZIP archive."""
    return is_zip_with(content, "xl/workbook.xml")


def workbook_rows(content: bytes, path: Path, columns: Columns) -> Iterator[Row]:
    """The rows of every sheet that is a task. A sheet of notes has fewer of the known headings."""
    sheets = _sheets(content, path)
    headers = {
        name: max(lines[:HEADER_SEARCH_ROWS], key=lambda line: likeness_to_header(line, columns))
        for name, lines in sheets.items()
        if lines
    }
    known = {name: len(columns.roles(header.cells)) for name, header in headers.items()}
    if not any(known.values()):
        raise no_header_error(path, (line for lines in sheets.values() for line in lines))
    for name, header in headers.items():
        if known[name] >= min(2, max(known.values())):
            # Unlike in CSV, a cell beyond the headings is no sign that the others have shifted.
            unheaded = [""] * (max(len(line.cells) for line in sheets[name]) - len(header.cells))
            whole = Line(header.number, header.cells + unheaded)
            yield from rows_under(whole, sheets[name], f"{path}, sheet {name}, row")


def _sheets(content: bytes, path: Path) -> dict[str, list[Line]]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    sheets = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles.
            for sheet in load_workbook(io.BytesIO(content), read_only=True, data_only=True):
                sheet.reset_dimensions()  # Some writers state them wrongly.
                sheets[sheet.title] = [
                    Line(number, [unescape(_cell_text(value)) for value in values])
                    for number, values in enumerate(sheet.values, start=1)
                ]
    except Exception as error:  # openpyxl raises whatever its ZIP and XML parsers do.
        raise InputError(f"{path} is a workbook, but cannot be read: {error}") from error
    return sheets


def _cell_text(value: Any) -> str:
    return "" if value is None else str(_spelled(value)).replace("\r\n", "\n")


def _spelled(value: Any) -> Any:
    """The value with text for its numbers and dates, at any depth."""
    match value:
        case None | str() | bool() | bytes():
            return value
        case dict():
            return {str(key): _spelled(each) for key, each in value.items()}
        case list() | tuple():
            return [_spelled(each) for each in value]
        case float() if math.isnan(value):
            return None
        case int() | float():
            return Number(value)
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value)
