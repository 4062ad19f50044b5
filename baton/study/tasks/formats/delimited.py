"""CSV and its relatives, with any usual separator."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from baton.errors import InputError
from baton.study.tasks.columns import Columns
from baton.study.tasks.files import MAX_FILE_BYTES
from baton.study.tasks.formats.grid import (
    HEADER_SEARCH_ROWS,
    Line,
    likeness_to_header,
    no_header_error,
    rows_under,
)
from baton.study.tasks.rows import Row

_DELIMITERS = ",\t;|"
_HEADER_SEARCH_CHARACTERS = 2**16
_QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')


def has_a_header(text: str, path: Path) -> bool:
    """Whether it starts as a table of documents does, which prose and code hardly ever do."""
    return any(
        len(roles) > 1 or line.number == 1
        for _, line in _first_lines(text, path)
        if (roles := Columns().roles(line.cells)) & {"context", "messages"}
    )


def delimited_rows(text: str, path: Path, columns: Columns) -> Iterator[Row]:
    """The rows under the header, by whichever separator makes the likeliest one."""
    candidates = _first_lines(text, path)
    if not any(columns.roles(line.cells) for _, line in candidates):
        raise no_header_error(path, (line for _, line in candidates))
    delimiter, header = max(candidates, key=lambda each: likeness_to_header(each[1], columns))
    if delimiter == "\t" and _has_literal_quotes(text, header):
        lines = _tabbed_lines(text)
    else:
        lines = _quoted_lines(text, delimiter, path, strict=True)
    hint = f"; put quotes around text that holds {delimiter!r}"
    return rows_under(header, lines, f"{path}, line", hint)


def _first_lines(text: str, path: Path) -> list[tuple[str, Line]]:
    """Those that could be the header, as each separator would split them."""
    csv.field_size_limit(MAX_FILE_BYTES)
    start = text[:_HEADER_SEARCH_CHARACTERS]
    return [
        (delimiter, line)
        for delimiter in _DELIMITERS
        for line in islice(_quoted_lines(start, delimiter, path, strict=False), HEADER_SEARCH_ROWS)
    ]


def _quoted_lines(text: str, delimiter: str, path: Path, strict: bool) -> Iterator[Line]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    number = 1
    try:
        for cells in reader:
            yield Line(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: a quote is not closed, or does not end its cell: {error}"
        ) from error


def _tabbed_lines(text: str) -> Iterator[Line]:
    for number, line in enumerate(text.split("\n"), start=1):
        yield Line(number, line.split("\t"))


def _has_literal_quotes(text: str, header: Line) -> bool:
    """Spreadsheets quote a TSV's cells as in CSV, but most other writers quote nothing.

    It is the second kind if every line is a row by itself, and some cell opens with a quotation
    mark that does not enclose it.
    """
    width, has_stray_quote = len(header.cells), False
    for number, cells in _tabbed_lines(text):
        filled = [cell for cell in map(str.strip, cells) if cell]
        if number <= header.number or not filled:
            continue
        is_row = len(cells) >= width - 1 and not any(cells[width:]) and len(filled) > 1
        if not is_row:
            return False
        if any(cell[0] == '"' and not _QUOTED_CELL.fullmatch(cell) for cell in filled):
            has_stray_quote = True
    return has_stray_quote
