"""Fitting whichever of a scenario's artefacts the cache lacks."""

from functools import cache
from typing import Any

from baton.fitting.artefact import Metadata
from baton.fitting.context import FitContext
from baton.fitting.store import fit_unless_stored
from baton.models.checkpoint import Checkpoint, check_cache_pair
from baton.models.model import Model
from baton.models.spec import ModelSpec
from baton.observations import ArtefactInfo
from baton.plugins import load_plugins
from baton.steps.chain import Chain, fitted_steps
from baton.text.source import Role
from protocol.control import Fit, Fitted, OnProgress, Progress, Request


def fit_missing(request: Request[Any], on_progress: OnProgress) -> Fitted:
    """Every artefact that the methods need, each fitted unless it is in the cache."""
    assert isinstance(request, Fit)
    setup, checkpoint = request.setup, cache(Checkpoint.load)
    load_plugins(setup.plugins)
    given: dict[Role, ModelSpec] = {"sender": setup.model, "receiver": setup.receiver}
    # Fitting may need gradients, which only the torch back end gives.
    specs = {role: _on_torch(request.fit_with.get(role, spec)) for role, spec in given.items()}
    models = {role: checkpoint(spec) for role, spec in specs.items()}
    check_cache_pair(models["sender"], models["receiver"])
    chains = list(map(Chain.from_specs, setup.methods))
    for chain in chains:
        chain.check_mapping(models["sender"], models["receiver"])

    def load(role: Role, gradients: bool) -> Model:
        model = Model.load(specs[role], gradients)
        model.require_cache()
        return model

    context = FitContext(
        load,
        models,
        request.calibration,
        lambda doing: on_progress(Progress(status=doing)),
    )
    artefacts = []
    for recipe, step in fitted_steps(chains, request.calibration).items():
        path, cached = fit_unless_stored(step, context)
        about = Metadata.read(path).model_dump(include={"fit_s", "digest", "findings"})
        size = path.stat().st_size
        artefacts.append(
            ArtefactInfo(recipe=recipe, path=str(path), bytes=size, cached=cached, **about)
        )
    return Fitted(artefacts=tuple(artefacts))


def _on_torch(spec: ModelSpec) -> ModelSpec:
    device = "auto" if spec.backend != "torch" and spec.device == "gpu" else spec.device
    return spec.model_copy(update={"backend": "torch", "device": device, "server": None})
