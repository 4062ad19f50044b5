"""`linear_map`: a ridge regression from each layer of one model's cache to a layer of another's."""

from dataclasses import replace

from pydantic import PositiveFloat, PositiveInt

from baton.fitting.artefact import Artefact
from baton.fitting.context import FitContext
from baton.kv.cache import Cache
from baton.kv.linalg import Regression
from baton.kv.rows import from_token_rows, positions, token_rows
from baton.lazy import torch
from baton.steps.context import StepContext
from baton.steps.step import FittedStep, Form, Size, Trait


class LinearMap(FittedStep):
    """Turn the sender's KV cache into the receiver's, by a ridge regression for each layer."""

    name = "linear_map"
    takes = gives = Form.CACHE
    wp30 = "C2"
    is_experimental = True
    needs = (Trait.OWN_CACHE, Trait.SAME_TOKENS)
    spoils = (Trait.OWN_CACHE,)
    receiver_needs_artefact = False

    fit_tokens: PositiveInt = 16384
    """How many tokens of calibration text the fit reads."""
    ridge: PositiveFloat = 0.001
    """The strength of the regression's L2 penalty."""

    @property
    def recipe(self) -> str:
        """Both settings change the map."""
        return f"linear_map(fit_tokens={self.fit_tokens}, ridge={self.ridge})"

    def fit(self, context: FitContext) -> Artefact:
        """One regression for each of the receiver's layers."""
        sender, receiver = context.sender, context.receiver
        layers, source_layers = receiver.checkpoint.shape.layers, sender.checkpoint.shape.layers
        regressions = [Regression() for _ in range(layers)]
        for window in context.track(
            context.windows(self.fit_tokens), "reading calibration windows"
        ):
            source, target = context.read(sender, window), context.read(receiver, window)
            for index, regression in enumerate(regressions):
                aligned = _aligned_layer(index, layers, source_layers)
                regression.add(
                    token_rows(source, aligned, sender.checkpoint.rope).cpu().double(),
                    token_rows(target, index, receiver.checkpoint.rope),
                )
        weights, biases = zip(*(each.solve(self.ridge) for each in regressions), strict=True)
        return Artefact({"weights": torch.stack(weights), "biases": torch.stack(biases)})

    def apply(self, cache: Cache, context: StepContext) -> Cache:
        """The receiver's cache, as the regressions predict it."""
        tensors = context.artefacts[self.recipe].tensors
        weights, first, at = tensors["weights"], cache.layers[0], positions(cache)
        layers = []
        for index, (weight, bias) in enumerate(zip(weights, tensors["biases"], strict=True)):
            aligned = _aligned_layer(index, len(weights), len(cache.layers))
            rows = token_rows(cache, aligned, context.checkpoint.rope)
            mapped = torch.addmm(bias.to(rows), rows, weight.to(rows)).to(first.keys.dtype)
            layers.append(from_token_rows(mapped, at, index, context.receiver.rope).tracing(first))
        return replace(cache.with_layers(layers), fingerprint=context.receiver_fingerprint)

    def estimate(self, size: Size) -> Size:
        """Rows of the receiver's size."""
        return replace(size, bytes_per_token=size.receiver_row_bytes)


def _aligned_layer(layer: int, layers: int, source_layers: int) -> int:
    """The source's layer at the same relative depth."""
    return round(layer * (source_layers - 1) / max(layers - 1, 1))
