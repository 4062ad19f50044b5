"""A checkpoint's tensors as its files hold them, and their digests, which are worked out once."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from safetensors import safe_open

from baton.lazy import Tensor
from baton.memo import cache_folder
from baton.models.model_files import weight_files

Digests = list[tuple[str, str]]

# Some file systems count in steps this long, and a second change within one would not show.
_SETTLED_S = 2


@dataclass(frozen=True)
class StoredWeight:
    """What fetches one tensor from a file."""

    file: Any
    name: str
    stamp: str | None
    """Differs whenever the file's contents may. None if it has only just changed."""

    def __call__(self) -> Tensor:
        """The tensor."""
        return self.file.get_tensor(self.name)


def stored_weights(folder: Path) -> dict[str, StoredWeight]:
    """Every tensor in a model's folder, by its name."""
    weights: dict[str, StoredWeight] = {}
    for path in weight_files(folder):
        stamp, file = _stamp(path), safe_open(path, "pt")
        weights |= {name: StoredWeight(file, name, stamp) for name in file.keys()}  # noqa: SIM118
    return weights


def remembered(weights: Sequence[object], digests: Callable[[], Digests]) -> Digests:
    """What `digests` gives for these weights. It is kept on disk until their files change."""
    stamps = [(w.stamp, w.name) for w in weights if isinstance(w, StoredWeight) and w.stamp]
    if len(stamps) < len(weights):
        return digests()
    note = cache_folder() / "weight-digests" / hashlib.sha256(repr(stamps).encode()).hexdigest()
    with suppress(OSError, ValidationError):
        return TypeAdapter(Digests).validate_json(note.read_bytes())
    found = digests()
    with suppress(OSError):  # They will only be worked out again.
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(json.dumps(found))
    return found


def _stamp(path: Path) -> str | None:
    """As git tells that a file is unchanged. Unlike the other times, `st_ctime` cannot be set."""
    stat = path.stat()
    if time.time() - stat.st_ctime < _SETTLED_S:
        return None
    return f"{path.resolve()} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
