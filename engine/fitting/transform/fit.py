"""From calibration text to the transform codec's artefact."""

from collections.abc import Sequence

import torch
from torch import Tensor

from engine.backends.devices import native_dtype
from engine.codecs.transform.basis import IMPORTANCE_COMPONENTS, Basis, importance_features, weigh
from engine.codecs.transform.coefficients import BAND
from engine.fitting.artefact import Artefact
from engine.fitting.transform.pca import principal_components
from engine.fitting.transform.sensitivity import (
    answer_gradient,
    log_importance,
    sensitivity_weights,
)
from engine.fitting.workshop import Workshop
from engine.kv.rows import head_vectors
from protocol.errors import InputError

_ROWS_BYTES = 3 * 2**30
_SAMPLED_TOKENS = 16384
_MOST_COMPONENTS, _TOKENS_PER_COMPONENT = 4096, 6
_WINDOWS_PER_GRADIENT = 3
# In theory a gain is the square root of importance. A prediction is uncertain, so less does better.
_GAIN_POWER = 0.3
_RIDGE = 30


def fit_transform(workshop: Workshop, tokens: int | None, weighted: bool) -> Artefact:
    layers, heads, head_dim = workshop.receiver_shape
    vectors = 2 * layers * heads
    if tokens is None:
        tokens = _ROWS_BYTES // (2 * vectors * head_dim)
        tokens = tokens if workshop.has_calibration else min(tokens, _SAMPLED_TOKENS)
    windows = workshop.windows(tokens)
    total = sum(map(len, windows))
    if total < BAND * _TOKENS_PER_COMPONENT:
        raise InputError(
            f"transform needs {BAND * _TOKENS_PER_COMPONENT} tokens to be fitted on, not {total}"
        )
    model = workshop.differentiable_receiver
    rows = torch.empty(total, vectors * head_dim, dtype=torch.bfloat16)
    shelves = [_as_vectors(shelf, vectors) for shelf in rows.split(list(map(len, windows)))]
    probed = -(-len(windows) // _WINDOWS_PER_GRADIENT) * weighted
    weights, costs, gradients = torch.eye(head_dim).expand(vectors, -1, -1), None, []
    for number, window in enumerate(workshop.track(windows, "reading calibration windows")):
        opening, cache = workshop.read(model, window)
        shelves[number].copy_(head_vectors(cache, model.checkpoint.rope))
        if number < probed:
            text = model.checkpoint.decode(window)
            gradients.append(answer_gradient(model, workshop.prompt, opening, cache, text, number))
        if number + 1 == probed:  # Used up now, before the rest of the rows need the memory.
            weights = sensitivity_weights(gradients)
            costs = log_importance(gradients, weights.inverse())
            gradients.clear()
    device = model.backend.cache_device
    del model, opening, cache
    workshop.unload()

    mean = torch.stack([shelf.sum(1, keepdim=True, dtype=torch.float32) for shelf in shelves]).sum(
        0
    )
    mean, weights = mean / total, _sorted_by_variance(weights, shelves[0] - mean / total)
    rounding = _four_bit_noise(shelves[0], weights)
    for shelf, window_rows in zip(shelves, rows.split(list(map(len, windows))), strict=True):
        window_rows.copy_(weigh(shelf, mean, weights))
    count = min(_MOST_COMPONENTS, vectors * head_dim, total // _TOKENS_PER_COMPONENT) // BAND * BAND
    components, deviations = (
        found.cpu()
        for found in principal_components(rows, count, native_dtype(device), device, workshop.say)
    )
    importance = torch.zeros(min(count, IMPORTANCE_COMPONENTS) + 4)
    if costs is not None:
        importance = _fit_importance(rows, windows[:probed], components, deviations, costs)
    basis = Basis(
        mean, weights, weights.inverse(), components.bfloat16(), deviations, importance, rounding
    )
    return Artefact(dict(vars(basis)))


def _as_vectors(rows: Tensor, vectors: int) -> Tensor:
    return rows.unflatten(1, (vectors, -1)).transpose(0, 1)


def _sorted_by_variance(weights: Tensor, centred: Tensor) -> Tensor:
    """Turn each head to its own principal axes, so that a plain remainder codes well in bands."""
    weighted = centred @ weights
    return weights @ torch.linalg.eigh(weighted.mT @ weighted).eigenvectors.flip(-1)


def _four_bit_noise(vectors: Tensor, weights: Tensor) -> Tensor:
    steps = (vectors.amax(2) - vectors.amin(2)).float() / 15
    return (steps.square().mean(1) / 12) @ weights.square().sum((1, 2))


def _fit_importance(
    rows: Tensor,
    windows: Sequence[list[int]],
    components: Tensor,
    deviations: Tensor,
    costs: Tensor,
) -> Tensor:
    """A ridge regression for a token's log gain, scaled so that squared gains average 1."""
    leading = components[:IMPORTANCE_COMPONENTS].T
    scores = torch.cat([batch.float() @ leading for batch in rows[: len(costs)].split(1024)])
    place = torch.cat([torch.arange(len(window)) for window in windows])
    length = torch.cat([torch.full((len(window),), len(window)) for window in windows])
    features = importance_features(scores, deviations, place, length)
    gram = features.T @ features + _RIDGE * torch.eye(features.shape[1])
    importance: Tensor = _GAIN_POWER * torch.linalg.solve(gram, features.T @ (costs - costs.mean()))
    importance[-1] -= (2 * features @ importance).exp().mean().log() / 2
    return importance
