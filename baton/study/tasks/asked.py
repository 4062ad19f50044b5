"""A file of questions that names the document which each is about."""

from collections import Counter
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from baton.errors import InputError
from baton.study.tasks.columns import Columns, column_error, rows_by_role
from baton.study.tasks.document import Document, Material, merged
from baton.study.tasks.folder.listing import portable_name
from baton.study.tasks.folder.sampling import Folder
from baton.study.tasks.formats.read import read_table
from baton.study.tasks.own import from_row, table_material, with_question
from baton.study.tasks.rows import Row, is_blank

Found = TypeVar("Found")


def names_of(documents: Sequence[Document]) -> list[str]:
    """What such a file calls each document: its title, or its number if no title is its own."""
    uses = Counter(document.title for document in documents)
    return [
        document.title if document.title and uses[document.title] == 1 else f"document {number}"
        for number, document in enumerate(documents, start=1)
    ]


class QuestionsByFile:
    """The rows of such a file. Documents that it does not name are no part of the task."""

    def __init__(self, path: Path, columns: Columns) -> None:
        self._table = read_table(path, columns)
        self._all_rows, self._used = rows_by_role(self._table, columns)
        self._rows: dict[str, list[Row]] = {}
        for row in self._all_rows:
            self._rows.setdefault(_name(row), []).append(row)

    @property
    def names(self) -> Set[str]:
        """The documents that it has questions on."""
        return self._rows.keys()

    def of_folder(self, folder: Folder, count: int | None, first: Sequence[str]) -> Material:
        """So many of the folder's documents that are named, with their questions."""
        for name in self._rows:
            self._look_up(folder.check_listed, name)
        names = folder.in_order(list(self._rows), first)[:count]
        asked = self.asked({name: self._look_up(folder.titled, name) for name in names})
        files = len(set(map(folder.file_of, self._rows)))
        return replace(asked, sample=folder.material(asked.documents, files).sample)

    def of_file(self, documents: Sequence[Document]) -> Material:
        """Those of a file's documents that are named, with these questions in place of theirs."""
        named = dict(zip(names_of(documents), documents, strict=True))
        if len(documents) == 1 and "" in self._rows:
            named[""] = documents[0]

        def check(name: str) -> None:
            if name not in named:
                raise InputError(f"no document is called {name}; the first is {next(iter(named))}")

        for name in self._rows:
            self._look_up(check, name)
        return self.asked({name: each for name, each in named.items() if name in self._rows})

    def _look_up(self, find: Callable[[str], Found], name: str) -> Found:
        place = self._rows[name][0].place
        try:
            return find(name)
        except InputError as error:
            if not name:
                problem = "expected the name of the question's document, in `file`"
                raise column_error(place, problem, self._table.headings.values()) from error
            raise InputError(f"{place}: {error}") from error

    def asked(self, documents: dict[str, Document]) -> Material:
        """These documents, by the names that it has for them, with their questions."""
        asked = merged(
            from_row(with_question(document, row, self._table), row)
            for name, document in documents.items()
            for row in self._rows[name]
        )
        return table_material(list(asked), self._table, self._all_rows, self._used)


def _name(row: Row) -> str:
    return "" if is_blank(cell := row.fields.get("context")) else as_named(str(cell))


def as_named(cell: str) -> str:
    """A document's name, the same however its path was typed."""
    return portable_name(cell.strip()).replace("\\", "/").removeprefix("./")
