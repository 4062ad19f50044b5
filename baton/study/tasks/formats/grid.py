"""Rows from a grid of cells, as in a CSV file or a worksheet, under a header found by its names."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from baton.errors import InputError
from baton.study.tasks.columns import Columns, column_error
from baton.study.tasks.rows import Row, plain_name

HEADER_SEARCH_ROWS = 20


class Line(NamedTuple):
    """One row of cells, and the number of the line that it starts on."""

    number: int
    cells: list[str]


def likeness_to_header(line: Line, columns: Columns) -> tuple[int, int]:
    """Greater for a likelier header. A title such as "Questions" is like one of a single column."""
    return len(columns.roles(line.cells)), _width(line)


def no_header_error(place: object, lines: Iterable[Line]) -> InputError:
    """The error for a grid whose first lines have no known heading."""
    if wide := [line for line in lines if _width(line) > 1]:
        first = min(wide, key=lambda line: (line.number, -_width(line)))
        return column_error(place, "no column is headed `context` or `question`", first.cells)
    return InputError(
        f"{place} is neither JSON nor a table with a `question` heading; if it is one text, give "
        "it as the task's `document`"
    )


def rows_under(header: Line, lines: Iterable[Line], place: str, hint: str = "") -> Iterator[Row]:
    """The lines below the header, less blank ones. A row's place is `place` and its number."""
    headings = _headings(header, place)
    for number, cells in lines:
        if number <= header.number or not any(map(str.strip, cells)):
            continue
        if _is_same_header(cells, header.cells):  # Two exports, pasted one below the other.
            continue
        if any(map(str.strip, cells[len(headings) :])):
            raise InputError(
                f"{place} {number}: {len(cells)} cells under {len(headings)} headings{hint}"
            )
        fields = dict.fromkeys(headings, "") | dict(zip(headings, cells, strict=False))
        yield Row(f"{place} {number}", fields)


def _width(line: Line) -> int:
    return sum(1 for cell in line.cells if cell.strip())


def _is_same_header(cells: Sequence[str], header: Sequence[str]) -> bool:
    pairs = zip_longest(cells, header, fillvalue="")
    return all(cell.strip().lower() == heading.strip().lower() for cell, heading in pairs)


def _headings(header: Line, place: str) -> list[str]:
    """A first column without a heading is pandas' index. Any other goes by its number."""
    headings = [
        cell.strip() or ("" if number == 1 else f"column {number}")
        for number, cell in enumerate(header.cells, start=1)
    ]
    name, count = Counter(map(plain_name, headings)).most_common(1)[0]
    if count > 1:
        raise InputError(f"{place} {header.number}: two columns are headed `{name}`")
    return headings
