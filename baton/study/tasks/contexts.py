"""A document's text, from a cell that holds it, lists its chunks or names its file."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from baton.errors import InputError
from baton.study.tasks.cells import structure
from baton.study.tasks.formats.documents import read_document
from baton.study.tasks.rows import Row, is_blank

_LONGEST_NAME = 1024
_FILE_NAME = re.compile(r".*\w\.(txt|md|rst|log|json|csv|tsv|html?|xml|ya?ml|py|pdf|docx?)", re.I)


class Contexts:
    """Reads the `context` cells of one task file. Each file that they name is read once."""

    def __init__(self, task_file: Path, rows: Iterable[Row]) -> None:
        self._folder = task_file.parent.resolve()
        self._texts: dict[str, str] = {}
        cells = {cell for row in rows if _may_be_a_name(cell := row.fields.get("context"))}
        self._names_files = any(map(self._is_file, cells))

    def text(self, row: Row) -> Any:
        """The row's text, or its value as it stands if that is not text at all."""
        cell = row.fields["context"]
        if (chunks := _chunks(structure(cell))) is None:
            return self._named(cell, row.place)
        return "\n\n".join(self._named(chunk, row.place) for chunk in chunks)

    def title(self, row: Row) -> str:
        """The name of the file that the row's text was read from, if any."""
        cell = row.fields["context"]
        return self._path(cell).stem if _may_be_a_name(cell) and cell in self._texts else ""

    def _named(self, cell: Any, place: str) -> Any:
        if not _may_be_a_name(cell):
            return cell
        if cell not in self._texts:
            # A sentence may end in a file's name too, so spaces leave a doubt.
            is_name = _FILE_NAME.fullmatch(cell.strip()) and (
                self._names_files or " " not in cell.strip()
            )
            if not is_name and not self._is_file(cell):
                return cell
            try:
                self._texts[cell] = read_document(self._permitted(cell))
            except InputError as error:
                raise InputError(f"{place}: {error}") from error
        return self._texts[cell]

    def _permitted(self, name: str) -> Path:
        """A task file may come from anyone, and what it names ends up in reports."""
        path = Path(os.path.realpath(self._path(name)))
        if not path.is_relative_to(self._folder):
            raise InputError(f"{name} is outside the task file's folder, {self._folder}")
        if any(part.startswith(".") for part in path.relative_to(self._folder).parts):
            raise InputError(f"{name} is a hidden file, which a task file may not name")
        if not self._is_file(name):
            raise InputError(f"there is no file {name} in the task file's folder, {self._folder}")
        return path

    def _path(self, name: str) -> Path:
        return self._folder / name.strip().replace("\\", "/")

    def _is_file(self, name: Any) -> bool:
        # Path.is_file raises for a name that is too long.
        return os.path.isfile(self._path(name))  # noqa: PTH113


def _may_be_a_name(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell) <= _LONGEST_NAME and cell.strip().isprintable()


def _chunks(value: Any) -> list[str] | None:
    """None unless it is a list of texts, or of a retriever's passages."""
    if not isinstance(value, list):
        return None
    chunks = [_chunk(each) for each in value if not is_blank(each)]
    return chunks if all(isinstance(chunk, str) for chunk in chunks) else None


def _chunk(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value.keys() == {"title", "text"}:
        return "\n".join(str(value[key]) for key in ("title", "text") if value[key])
    return value.get("page_content")
