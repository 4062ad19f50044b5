"""Reading a user's file as bytes or as text, and saying what it is when it is not text."""

import io
import zipfile
from pathlib import Path

from baton.errors import InputError

MAX_FILE_BYTES = 2**30

PDF_SIGNATURE = b"%PDF-"
PARQUET_SIGNATURE = b"PAR1\x15"
ZIP_SIGNATURE = b"PK\x03\x04"

_NOT_TEXT = {
    PDF_SIGNATURE: "a PDF: give it as the task's `document`",
    PARQUET_SIGNATURE: "a Parquet table: give it as the task's `file`",
    ZIP_SIGNATURE: "a ZIP archive, such as an Office file: unpack it, or save it as text",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Office file: save it as .docx, .xlsx or text",
    b"\x1f\x8b": "compressed with gzip: unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it first",
    b"ARROW1": "an Arrow file: save it as Parquet",
    b"\xff\xff\xff\xff": "an Arrow stream: save it as Parquet",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
}
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """A file's content, unless it is over `limit` bytes."""
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(f"{path} has {size:,} bytes, which is over the limit of {limit:,}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """A UTF-8 file's text, with line feeds for its line ends."""
    return as_text(read_bytes(path, limit), path)


def as_text(content: bytes, path: Path) -> str:
    """The text of what was read from `path`. Anything else is refused as what it is."""
    for signature, kind in _NOT_TEXT.items():
        if content.startswith(signature):
            raise InputError(f"{path} is not text, but {kind}")
    if b"\0" in content and not content.startswith(_UTF16_MARKS):
        raise InputError(f"{path} holds NUL bytes, so it is a binary file or UTF-16, and not text")
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (see byte {error.start:,}): save it again as UTF-8"
        ) from error


def is_zip_with(content: bytes, member: str) -> bool:
    """Whether it is a ZIP archive with this member, which tells one Office format from another."""
    if not content.startswith(ZIP_SIGNATURE):
        return False
    try:
        return member in zipfile.ZipFile(io.BytesIO(content)).namelist()
    except zipfile.BadZipFile:
        return False
