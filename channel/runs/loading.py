"""Saying how long the models will take to load, by how long they took the last time."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from baton.memo import cache_folder
from baton.models.spec import ModelSpec
from baton.progress import roughly


@contextmanager
def loading(models: tuple[ModelSpec, ...], say: Callable[[str], None]) -> Iterator[None]:
    """Announce that these models are loaded in this block, and note how long that takes."""
    note = cache_folder() / "loading" / hashlib.sha256(repr(models).encode()).hexdigest()
    expected = ""
    with suppress(OSError, ValueError):
        expected = f": last time that took {roughly(float(note.read_text()))}"
    say(f"loading the models{expected}")
    began = time.monotonic()
    yield
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(str(time.monotonic() - began))
