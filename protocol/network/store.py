"""Where artefacts are cached, and how one that another host sends is kept: once, by its digest."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from baton.memo import cache_folder
from protocol.errors import AgentError
from protocol.framing import Buffer

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]

_PIECE_BYTES = 4 * 2**20


def file_digest(path: str | Path) -> str:
    """The SHA-256 of a file's content."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def pieces_of(path: str | Path) -> Iterator[bytes]:
    """A file's content, in pieces small enough for a message."""
    with Path(path).open("rb") as file:
        yield from iter(partial(file.read, _PIECE_BYTES), b"")


def stored(digest: str) -> Path:
    """Where the file with this digest is kept, if this host has it."""
    return cache_folder() / "received" / digest


def store(digest: str, pieces: Iterable[Buffer]) -> None:
    """Write a file from its pieces. It appears whole and checked, or not at all."""
    (path := stored(digest)).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        with (unchecked := Path(scratch, digest)).open("wb") as file:
            file.writelines(pieces)
        if file_digest(unchecked) != digest:
            raise AgentError(f"the file {digest[:16]} was damaged on its way")
        unchecked.replace(path)
