"""Which files a folder or a glob has. None of them is opened, so a large folder lists quickly."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from baton.study.tasks.folder.secrets import is_named_as_a_secret
from baton.study.tasks.sample import LeftOut

RUN_MARKER = ".baton-run"
"""A file that marks a run's folder before the run has begun, so that it is read as no document."""

_WILDCARD = re.compile(r"[*?[]")
_ANY_FOLDERS = "**"
_MADE_BY_TOOLS = {"__MACOSX", "__pycache__", "node_modules", "site-packages"}
# Office's lock files start so, and are hidden on Windows.
_HIDDEN = (".", "~$")
_BINARY = re.compile(
    r"\.(png|jpe?g|gif|bmp|ico|icns|tiff?|webp|heic|svg|mp[34]|m4a|wav|flac|ogg|mov|avi|mkv|webm"
    r"|zip|tar|t?gz|bz2|xz|zst|7z|jar|whl|dmg|iso|exe|dll|so|dylib|[oa]|class|pyc|wasm|bin"
    r"|woff2?|[ot]tf|eot|db|sqlite3?|np[yz]|pkl|pt|onnx|gguf|safetensors)$",
    re.IGNORECASE,
)

Pattern = tuple[str, ...]
"""The parts of a glob that are still to be matched."""


@dataclass
class Listing:
    """The files that may be read, by their names inside the folder, and the rest."""

    files: dict[str, str] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)


def is_glob(path: Path) -> bool:
    """Whether it has wildcards. A file or folder that is really named so has none."""
    return bool(_WILDCARD.search(str(path.relative_to(_root(path)))))


def is_many(path: Path) -> bool:
    """Whether it is a folder or a glob."""
    return _root(path) == path or is_glob(path)


def list_files(path: Path) -> Listing:
    """The files at any depth of a folder, or those that match a glob."""
    root = _root(path)
    pattern = path.relative_to(root).parts or (_ANY_FOLDERS,)
    if pattern[-1] == _ANY_FOLDERS:
        pattern += ("*",)
    listing = Listing()
    for name, file, reason in _walk(Path(os.path.realpath(root)), pattern):
        if reason:
            listing.left_out.append(LeftOut(name=name, reason=reason))
        else:
            listing.files[name] = file
    return listing


def portable_name(name: str) -> str:
    """A file's name as valid text that is the same on every system, as macOS splits accents."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def _root(path: Path) -> Path:
    """The folder above any wildcards, or the path itself if it is a folder or a file's parent."""
    # Unlike Path's, these two do not raise for a name that is too long.
    if os.path.isfile(path):  # noqa: PTH113
        return path.parent
    return next(filter(os.path.isdir, (path, *path.parents)), path)


def _walk(root: Path, pattern: Pattern) -> Iterator[tuple[str, str, str | None]]:
    """Each match's name and path, and any reason to leave it out."""
    waiting = [(str(root), "", {pattern})]
    while waiting:
        folder, above, patterns = waiting.pop()
        try:
            with os.scandir(folder) as entries:
                found = list(entries)
        except OSError as error:
            yield above or "./", folder, f"cannot be read: {error.strerror}"
            continue
        for entry in found:
            name, rests = above + portable_name(entry.name), _rests(patterns, entry.name)
            if not _is_folder(entry):
                if () in rests:
                    yield name, entry.path, _reason_against_file(entry, root)
            elif rests := rests - {()}:
                if reason := _reason_against_folder(entry):
                    yield f"{name}/", entry.path, reason
                else:
                    waiting.append((entry.path, f"{name}/", rests))


def _rests(patterns: set[Pattern], name: str) -> set[Pattern]:
    """What is left of each pattern once it has matched this name."""
    rests = set()
    for pattern in patterns:
        while pattern[0] == _ANY_FOLDERS:
            rests.add(pattern)
            pattern = pattern[1:]
        if pattern[0] == "*" or fnmatchcase(name, pattern[0]):
            rests.add(pattern[1:])
    return rests


def _is_folder(entry: os.DirEntry[str]) -> bool:
    if entry.is_symlink():
        return os.path.isdir(entry.path)  # noqa: PTH112
    return entry.is_dir()


def _reason_against_folder(entry: os.DirEntry[str]) -> str | None:
    if entry.name.startswith(_HIDDEN):
        return "hidden"
    if entry.is_symlink():
        return "a link to a folder"
    if is_named_as_a_secret(entry.name):
        return "named like a secret"
    if entry.name in _MADE_BY_TOOLS or _has(entry, "pyvenv.cfg"):
        return "installed or generated"
    return "a run of Baton's" if _is_a_run(entry) else None


def _is_a_run(folder: os.DirEntry[str]) -> bool:
    """One that stopped while it drafted has gold answers, though no sender has started."""
    if _has(folder, RUN_MARKER) or _has(folder, "drafter.log"):
        return True
    return _has(folder, "transcript.jsonl") and _has(folder, "sender.log")


def _has(folder: os.DirEntry[str], name: str) -> bool:
    return os.path.exists(f"{folder.path}/{name}")  # noqa: PTH110


def _reason_against_file(entry: os.DirEntry[str], root: Path) -> str | None:
    parts = [entry.name]
    if entry.is_symlink():
        target = Path(os.path.realpath(entry.path))
        if not target.is_relative_to(root):
            return "a link that leads outside"
        if not os.path.isfile(target):  # noqa: PTH113
            return "a broken link"
        parts += target.relative_to(root).parts
    elif not entry.is_file():
        return "not a regular file"
    for part in parts:
        if part.startswith(_HIDDEN):
            return "hidden"
        if is_named_as_a_secret(part):
            return "named like a secret"
    return "binary" if _BINARY.search(entry.name) else None
