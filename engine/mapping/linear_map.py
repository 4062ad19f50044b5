"""A ridge regression from each layer of one model's cache to a layer of another's."""

import torch

from engine.fitting.artefact import Artefact
from engine.fitting.workshop import Workshop
from engine.kv.cache import Cache
from engine.kv.rope import Rope
from engine.kv.rows import from_token_rows, positions, token_rows
from engine.mapping.ridge import Regression


def aligned_layer(layer: int, layers: int, source_layers: int) -> int:
    """The source's layer at the same relative depth."""
    return round(layer * (source_layers - 1) / max(layers - 1, 1))


def fit_linear_map(workshop: Workshop, tokens: int, ridge: float) -> Artefact:
    sender, receiver = workshop.sender, workshop.receiver
    layers, source_layers = receiver.checkpoint.shape.layers, sender.checkpoint.shape.layers
    regressions = [Regression() for _ in range(layers)]
    for window in workshop.track(workshop.windows(tokens), "reading calibration windows"):
        (_, source), (_, target) = workshop.read(sender, window), workshop.read(receiver, window)
        for index, regression in enumerate(regressions):
            aligned = aligned_layer(index, layers, source_layers)
            regression.add(
                token_rows(source, aligned, sender.checkpoint.rope).cpu().double(),
                token_rows(target, index, receiver.checkpoint.rope),
            )
    weights, biases = zip(*(regression.solve(ridge) for regression in regressions), strict=True)
    return Artefact({"weights": torch.stack(weights), "biases": torch.stack(biases)})


def apply_linear_map(cache: Cache, artefact: Artefact, source: Rope, target: Rope) -> Cache:
    weights, biases = artefact.tensors["weights"], artefact.tensors["biases"]
    first, at = cache.layers[0], positions(cache)
    layers = []
    for index, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        rows = token_rows(cache, aligned_layer(index, len(weights), len(cache.layers)), source)
        mapped = torch.addmm(bias.to(rows), rows, weight.to(rows)).to(first.keys.dtype)
        layers.append(from_token_rows(mapped, at, index, target).tracing(first))
    return cache.with_layers(layers)
