"""A run's drafted questions, in a CSV that its user may edit."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from baton.errors import InputError, first_fault
from baton.study.tasks.asked import QuestionsByFile, as_named
from baton.study.tasks.columns import Columns, rows_by_role
from baton.study.tasks.document import Document, Question
from baton.study.tasks.formats.read import read_table

QUESTIONS = "questions.csv"
_NAMES = "drafted.json"
_HEADINGS = ("file", "question", "answers", "written_by_model")
_ROLES = ("context", *_HEADINGS[1:])
# Without this mark, Excel would take the file for one in the system's code page.
_BOM = "\ufeff"
# A spreadsheet leaves these as they are. It would run "=A1", and rewrite "007", "May 5" or "true".
_SAFE_CELL = re.compile(r"(?!(?i:true|false)$)[^\W\d_]\D*|[1-9]\d{0,10}")


class SavedQuestions:
    """The CSV, and a note of the documents that have had their turn, so that none has two.

    A document is known by the digest of its text, which stays as others are added around it.
    """

    def __init__(self, folder: Path) -> None:
        self.path, self._note = folder / QUESTIONS, folder / _NAMES
        self._names: dict[str, str] = {}
        self._written: set[str] = set()
        if not self.path.exists():
            return
        self._written = set(QuestionsByFile(self.path, Columns()).names)
        if self._note.exists():
            try:
                self._names = TypeAdapter(dict[str, str]).validate_json(self._note.read_bytes())
            except ValidationError as error:
                raise InputError(f"{self._note} is damaged: {first_fault(error)}") from error

    def names(self, documents: dict[str, Document]) -> dict[str, str]:
        """What the file calls each document, by digest: its title, unless another text has that."""
        names, taken = {}, {"", *self._names.values()}
        for digest, document in documents.items():
            title = as_named(document.title)
            free = f"{title} ({digest[-8:]})".strip() if title in taken else title
            names[digest] = self._names.get(digest, free)
            taken.add(names[digest])
        return names

    def has_had_its_turn(self, name: str, digest: str) -> bool:
        """Whether a document was drafted for, though its rows may have been deleted since."""
        return digest in self._names or name in self._written

    def add(self, drafts: Iterable[tuple[str, str, Sequence[Question]]]) -> None:
        """Save each document's questions after all that is there, by its name and its digest."""
        rows = []
        for name, digest, questions in drafts:
            self._names[digest] = name
            rows += [_row(name, question) for question in questions]
        if rows:
            self._append(rows)
        _replace(self._note, json.dumps(self._names, indent=1))

    def read(self, documents: dict[str, Document]) -> tuple[list[Document], list[str]]:
        """Those of the named documents that have questions, and the file's names that fit none."""
        if not self.path.exists():
            return [], []
        rows = QuestionsByFile(self.path, Columns())
        asked = rows.asked({name: each for name, each in documents.items() if name in rows.names})
        return asked.documents, sorted(rows.names - documents.keys())

    def _append(self, rows: list[list[str]]) -> None:
        header = _BOM + _as_csv([_HEADINGS])
        if not self.path.exists():
            _replace(self.path, header + _as_csv(rows))
        elif (content := self.path.read_bytes()).startswith(header.encode()):
            with self.path.open("a", encoding="utf-8", newline="") as file:
                file.write(("" if content.endswith(b"\n") else "\r\n") + _as_csv(rows))
        else:
            _replace(self.path, _BOM + _as_csv([*self._as_edited(), *rows]))

    def _as_edited(self) -> list[list[str]]:
        """Every cell of a file that was saved with other columns, separators or encoding."""
        table = read_table(self.path, Columns())
        rows, used = rows_by_role(table, Columns())
        ours = {name for name in used if Columns().roles([name]) & set(_ROLES)}
        others = [name for name in table.headings if name not in {*ours, *_HEADINGS}]
        cells = [
            [str(by_role.fields.get(role) or "") for role in _ROLES]
            + [str(row.fields.get(name) or "") for name in others]
            for by_role, row in zip(rows, table.rows, strict=True)
        ]
        return [[*_HEADINGS, *(table.headings[name] for name in others)], *cells]


def _row(name: str, question: Question) -> list[str]:
    """No cell starts as a formula does, and each is read back as it was."""
    (answer,) = question.answers or ()
    if not _SAFE_CELL.fullmatch(answer):
        answer = f"[ {json.dumps(answer, ensure_ascii=False)} ]"
    file = name if name[0].isalpha() else f"./{name}"
    return [file, question.ask, answer, (question.written_by_model or "").lstrip("=+-@")]


def _as_csv(rows: Iterable[Sequence[str]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def _replace(path: Path, content: str) -> None:
    (scratch := path.with_name(f"{path.name}.new")).write_bytes(content.encode())
    scratch.replace(path)
