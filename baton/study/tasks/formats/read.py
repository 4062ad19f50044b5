"""Reading a task file's rows, in the format that its content shows."""

import io
from collections.abc import Iterator
from pathlib import Path

from baton.errors import InputError
from baton.study.tasks.columns import Columns
from baton.study.tasks.files import PARQUET_SIGNATURE, as_text, read_bytes
from baton.study.tasks.formats.binary import is_workbook, parquet_rows, workbook_rows
from baton.study.tasks.formats.delimited import delimited_rows, has_a_header
from baton.study.tasks.formats.documents import HTML_SUFFIXES
from baton.study.tasks.formats.json_values import is_json, json_rows
from baton.study.tasks.rows import Row, Table

TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".xlsx")

_CHARACTERS_LOOKED_AT = 2**16


def is_table(path: Path) -> bool:
    """Whether a file is meant as a table. With another suffix, it must have a table's content."""
    suffix = path.suffix.lower()
    if not suffix or suffix in TABLE_SUFFIXES:
        return True
    if suffix in (*HTML_SUFFIXES, ".md", ".ipynb"):
        return False
    content = read_bytes(path)
    if content.startswith(PARQUET_SIGNATURE) or is_workbook(content):
        return True
    start = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read(
        _CHARACTERS_LOOKED_AT
    )
    return is_json(start) or has_a_header(start, path)


def read_table(path: Path, columns: Columns) -> Table:
    """The rows of a Parquet, xlsx, JSON, JSON lines, CSV or TSV file."""
    return Table.of(path, _rows(path, columns))


def _rows(path: Path, columns: Columns) -> Iterator[Row]:
    content = read_bytes(path)
    if content.startswith(PARQUET_SIGNATURE):
        return parquet_rows(content, path)
    if is_workbook(content):
        return workbook_rows(content, path, columns)
    text = as_text(content, path)
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    return json_rows(text, path, columns) if is_json(text) else delimited_rows(text, path, columns)
