"""Drawing a folder's documents in a seeded order. Only the files that are drawn are read."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from pathlib import Path

from baton.errors import InputError
from baton.study.tasks.document import Document, Material
from baton.study.tasks.folder.listing import list_files
from baton.study.tasks.folder.secrets import holds_a_key
from baton.study.tasks.formats.documents import MAX_DOCUMENT_BYTES
from baton.study.tasks.sample import LeftOut, Sample
from baton.study.tasks.traces import TRACE_SUFFIXES, documents_in

USUAL_SAMPLE = 100

# How many files show whether a folder is one of conversations.
_FILES_LOOKED_AT = 9
_NUMBER_IN_FILE = re.compile(r"#\d+$")


class Folder:
    """A folder or a glob. A file's place in its order depends only on its name and the seed."""

    def __init__(self, path: Path, seed: int) -> None:
        self._path, self._seed = path, seed
        listing = list_files(path)
        self._files = listing.files
        self._left_out = {each.name: each for each in listing.left_out}
        self._unreadable: dict[str, LeftOut] = {}
        self._opened: set[str] = set()
        self._read = cache(self._read_file)

    def sample(self, count: int, first: Sequence[str] = ()) -> Material:
        """So many documents, no two alike. Any that are titled in `first` lead, in that order."""
        documents = list(islice(self._distinct(first), count))
        return self.material(documents, len(self._files))

    def material(self, documents: list[Document], files: int) -> Material:
        """Documents that were drawn from so many files, with what was met on the way."""
        sample = Sample(
            files=files,
            opened=len(self._opened),
            titles=tuple(document.title for document in documents),
            left_out=tuple(each for _, each in sorted(self._left_out.items())),
            unreadable=tuple(each for _, each in sorted(self._unreadable.items())),
        )
        if not documents:
            raise InputError(" ".join([f"{self._path} has no file to read.", *sample.remarks()]))
        return Material(documents, sample=sample)

    def in_order(self, titles: Sequence[str], first: Sequence[str] = ()) -> list[str]:
        """These titles, in the order that they are drawn in."""
        wanted = set(titles)
        drawn = sorted(titles, key=lambda title: self._rank(self.file_of(title)))
        return list(dict.fromkeys([*(title for title in first if title in wanted), *drawn]))

    def file_of(self, title: str) -> str:
        """The name of the file that a document of this title would be in."""
        return title if title in self._files else _NUMBER_IN_FILE.sub("", title)

    def check_listed(self, title: str) -> None:
        """Refuse a title whose file is not there to be read."""
        if (name := self.file_of(title)) not in self._files:
            raise self._absence(name)

    def titled(self, title: str) -> Document:
        """The one document of this title."""
        name = self.file_of(title)
        if not (found := self._documents(name) if name in self._files else {}):
            raise self._absence(name)
        if title not in found:
            raise InputError(f"{name} holds {len(found):,}, named as in {next(iter(found))}")
        return found[title]

    def _absence(self, name: str) -> InputError:
        if name in self._unreadable:
            return InputError(f"{name} {self._unreadable[name].reason}")
        if name in self._left_out:
            return InputError(f"{name} is left out ({self._left_out[name].reason})")
        return InputError(f"there is no file {name} in {self._path}")

    def _distinct(self, first: Sequence[str]) -> Iterator[Document]:
        titles: dict[str, str] = {}
        for document in self._drawn(first):
            if document.text not in titles:
                titles[document.text] = document.title
                yield document
            elif titles[document.text] != document.title:
                self._leave_out(document.title, "a copy of another")

    def _drawn(self, first: Sequence[str]) -> Iterator[Document]:
        for title in first:
            with suppress(InputError):  # Whoever asked for it finds that the document has gone.
                yield self.titled(title)
        for name in self._order:
            yield from self._documents(name).values()

    @cached_property
    def _order(self) -> list[str]:
        return sorted(self._files, key=self._rank)

    def _rank(self, name: str) -> bytes:
        return hashlib.sha256(f"{self._seed} {name}".encode()).digest()

    @cached_property
    def _is_of_conversations(self) -> bool:
        """A task is of one kind, and which must not depend on how many documents it has."""
        names = self._order[:_FILES_LOOKED_AT]
        traces = [name for name in names if name.lower().endswith(TRACE_SUFFIXES)]
        kinds = [any(each.turns for each in read) for read in map(self._read, traces) if read]
        return sum(kinds) > len(kinds) - sum(kinds) + len(names) - len(traces)

    def _documents(self, name: str) -> dict[str, Document]:
        documents = self._read(name)
        if not self._is_of_conversations:
            return {each.title: replace(each, turns=()) for each in documents}
        if documents and not documents[0].turns:
            self._leave_out(name, "a document among conversations")
            return {}
        return {each.title: each for each in documents}

    def _read_file(self, name: str) -> list[Document]:
        self._opened.add(name)
        path = Path(self._files[name])
        try:
            documents = documents_in(path, name)
        except InputError as error:
            reason = str(error).replace(str(path), "").removeprefix(",").lstrip(": ")
            self._unreadable[name] = LeftOut(name=name, reason=reason)
            return []
        return [each for each in documents if self._may_be_used(each)]

    def _may_be_used(self, document: Document) -> bool:
        if len(document.text.encode()) > MAX_DOCUMENT_BYTES:
            self._leave_out(document.title, f"over {MAX_DOCUMENT_BYTES:,} bytes of text")
        elif holds_a_key(document.text):
            self._leave_out(document.title, "seems to hold a key")
        return document.title not in self._left_out

    def _leave_out(self, name: str, reason: str) -> None:
        self._left_out[name] = LeftOut(name=name, reason=reason)
