"""Finding out what the choice of methods depends on, without loading a model's weights."""

import sys
from functools import partial
from pathlib import Path
from statistics import median

from baton.fitting.store import artefact_origin, cache_path, stored_artefacts
from baton.methods.transform import Transform
from baton.models.cache_size import cache_row_bytes, carried_bytes
from baton.models.checkpoint import Checkpoint
from baton.models.model_files import count_tokens, locate, weight_files, window
from baton.models.spec import ModelSpec
from baton.study.scenario.load import Scenario
from baton.study.tasks.document import Document
from channel.advice.grid import SharedModel, Situation

_BYTES_PER_TOKEN = 4
_BYTES_PER_PARAMETER = 2


def survey(
    scenario: Scenario, documents: list[Document], *, blind: bool, may_fit: bool
) -> tuple[Situation, str | None]:
    """The situation, and why no cache can be sent in it, if that is so."""
    sender, receiver = scenario.end("sender"), scenario.end("receiver")
    folder = None if receiver.is_text_only else locate(str(receiver.model))
    tokens = round(median(len(each.text.encode()) for each in documents) / _BYTES_PER_TOKEN)
    shared = obstacle = None
    if folder is None or sender.is_text_only:
        obstacle = "a server takes and gives only text"
    elif locate(str(sender.model)) != folder:
        obstacle = "the two ends run different models"
    else:
        checkpoint = _checkpoint(str(receiver.model))
        if checkpoint.cache_obstacle:
            obstacle = f"{receiver.model} cannot send one: {checkpoint.cache_obstacle}"
        elif tokens > (limit := checkpoint.architecture.limit).tokens:
            obstacle = (
                f"a cache of {receiver.model} ends at {limit.tokens:,} tokens: {limit.reason}"
            )
        else:
            shared = _shared_model(folder, checkpoint, tokens, may_fit or _is_fitted(scenario))
    situation = Situation(
        tokens=tokens,
        window=window(folder) if folder else sys.maxsize,
        of_conversations=bool(documents[0].turns),
        link=scenario.settings.link,
        blind=blind,
        shared=shared,
    )
    return situation, obstacle


def _shared_model(
    folder: Path, checkpoint: Checkpoint, tokens: int, has_artefact: bool
) -> SharedModel:
    return SharedModel(
        parameters=_parameters(folder),
        row_bytes=cache_row_bytes(folder),
        head_dim=checkpoint.shape.head_dim,
        has_artefact=has_artefact,
        carried_bytes=carried_bytes(folder, tokens),
    )


def _parameters(folder: Path) -> int:
    """Roughly. Too few for a quantized model, which is seldom on the slowest of machines."""
    return sum(file.stat().st_size for file in weight_files(folder)) // _BYTES_PER_PARAMETER


def _is_fitted(scenario: Scenario) -> bool:
    """Whether a run would find the fitted codec's artefact in the cache."""
    step, end, task = Transform(), scenario.end("receiver"), scenario.settings.calibration
    if all(each.origin.get("recipe") != step.recipe for each in stored_artefacts().values()):
        return False  # Which spares reading every weight for the model's fingerprint.
    counter = partial(count_tokens, locate(str(end.model)))
    calibration = [each.source for each in task.load(counter)] if task else []
    checkpoint = _checkpoint(str(end.fit_with or end.model))
    origin = artefact_origin(step, {"receiver": checkpoint}, calibration)
    return cache_path(step.name, origin).exists()


def _checkpoint(name: str) -> Checkpoint:
    return Checkpoint.load(ModelSpec(name=name, folder=str(locate(name))))
