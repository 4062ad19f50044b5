"""The cache of artefacts. Each is fitted once, and found again by all that it was made from."""

from __future__ import annotations

import fcntl
import hashlib
import json
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from baton.errors import InputError
from baton.fitting.artefact import Artefact, Metadata, written_whole
from baton.fitting.checkpoint import FitCheckpoint
from baton.lazy import torch
from baton.memo import cache_folder

if TYPE_CHECKING:
    from baton.fitting.context import FitContext
    from baton.models.checkpoint import Checkpoint
    from baton.steps.step import FittedStep
    from baton.text.source import Role, Text

_KEYED = ("recipe", "code", "calibration", "_fingerprint", "_template")
_KIND = re.compile(r"[\w-]{0,48}")


def stored_files() -> list[Path]:
    """Every artefact's file in the cache, damaged or not."""
    return [path for path in sorted(cache_folder().glob("*.safetensors")) if not path.is_dir()]


def stored_artefacts() -> dict[Path, Metadata]:
    """Every artefact in the cache whose header can be read."""
    found = {}
    for path in stored_files():
        with suppress(InputError):
            found[path] = Metadata.read(path)
    return found


def stored_with_digest(digest: str) -> Path | None:
    """The cached artefact that has this digest."""
    return next((path for path, each in stored_artefacts().items() if each.digest == digest), None)


def find_stored(name: str) -> list[Path]:
    """The files of the one cached artefact that a file's name or the start of a digest means."""
    if named := [path for path in stored_files() if name in (path.name, path.stem, str(path))]:
        return named
    digests = {path: about.digest for path, about in stored_artefacts().items()}
    found = {path: digest for path, digest in digests.items() if name and digest.startswith(name)}
    if not found:
        raise InputError(
            f"there is no artefact `{name}` in {cache_folder()}: see `baton artefacts`"
        )
    if len(meant := sorted(set(found.values()))) > 1:
        raise InputError(f"`{name}` could be {' or '.join(meant)}: give more of the digest")
    return list(found)


def import_artefact(file: Path) -> Path:
    """Check an exported artefact and copy it into the cache, where it replaces no other."""
    if not file.is_file():
        raise InputError(f"{file} is not a file")
    artefact = Artefact.load(file)
    if not _KIND.fullmatch(artefact.kind):
        raise InputError(f"{file} is no step's artefact: its kind is {artefact.kind!r:.80}")
    path = cache_path(artefact.kind or "unknown", artefact.origin)
    present = stored_artefacts().get(path)
    # Two machines' fits differ in their rounding, and blobs may have been packed with each.
    if present and present.digest != artefact.digest:
        path = path.with_stem(f"{path.stem}-{artefact.digest}")
    with written_whole(path) as scratch:
        shutil.copyfile(file, scratch)
    return path


def cache_path(kind: str, origin: Mapping[str, str]) -> Path:
    """Where the artefact of this origin belongs. The models' names make no difference."""
    key = _digest(sorted(item for item in origin.items() if item[0].endswith(_KEYED)))
    return cache_folder() / f"{Path(kind).name}-{key}.safetensors"


def artefact_origin(
    step: FittedStep, models: Mapping[Role, Checkpoint], calibration: Sequence[Text]
) -> dict[str, str]:
    """All that the step's artefact for these models is made from."""
    origin = {"recipe": step.recipe, "code": step.version()}
    origin["calibration"] = _digest([[each.text, each.turns] for each in calibration])
    for role in step.fitted_on:
        origin[role] = models[role].name
        origin[f"{role}_fingerprint"] = models[role].fingerprints.exact
        origin[f"{role}_float16"] = models[role].fingerprints.float16
        origin[f"{role}_template"] = models[role].template_digest
    return origin


def fit_unless_stored(step: FittedStep, context: FitContext) -> tuple[Path, bool]:
    """The file of the step's artefact for these models, and whether it was there already."""
    origin = artefact_origin(step, context.checkpoints, context.calibration)
    path = cache_path(step.name, origin)
    if path.exists():
        return path, True
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            context.say(f"waiting for another process to fit {step.recipe}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():
            return path, True
        context.saved = FitCheckpoint(path.with_suffix(".unfinished"))
        # A fit seeds torch and may need gradients, whatever the program around it is doing.
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            fitted = step.fit(context)
        replace(fitted, fit_s=context.saved.seconds, kind=step.name, origin=origin).save(path)
        context.saved.discard()
        path.with_suffix(".lock").unlink(missing_ok=True)
    return path, False


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]
