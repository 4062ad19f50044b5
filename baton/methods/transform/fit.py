"""From calibration text to the transform codec's artefact."""

from __future__ import annotations

from baton.fitting.artefact import Artefact
from baton.fitting.context import FitContext
from baton.kv.rows import head_vectors
from baton.lazy import Tensor, torch
from baton.methods.transform.aim import find_aim
from baton.methods.transform.basis import StagedBasis, weigh
from baton.methods.transform.importance import COMPONENTS, fit_importance, token_features
from baton.methods.transform.pca import fit_rotations
from baton.methods.transform.sensitivity import (
    answer_gradient,
    log_importance,
    normalised,
    sensitivity_weights,
)
from baton.methods.transform.sinks import is_sink, log_value_norms
from baton.methods.transform.windows import Windows, mixed_windows
from baton.models.checkpoint import Checkpoint

# A fit's time goes on prefill and its memory on rows, so a larger model reads fewer tokens.
_MOST_TOKENS, _LEAST_TOKENS, _ROWS_BYTES = 49_152, 19_456, 3 * 2**30
_TOKENS_TIMES_WEIGHTS = 3e12
# The search for the aim starts at this multiple of 4-bit packing's error on centred rows.
_FIRST_AIM = 2


def fit_transform(context: FitContext, tokens: int | None, weighted: bool) -> Artefact:
    """Weights, rotations and token gains from most of the text, and the aim from the rest."""
    checkpoint = context.checkpoints["receiver"]
    device = context.differentiable_receiver.backend.cache_device
    windows = mixed_windows(context, tokens or context.affordable(_usual_tokens(checkpoint)))
    tensors = _fit_basis(context, windows, weighted, device)
    finding = find_aim(
        context, StagedBasis(tensors, device), windows.held_out, float(tensors["aim"])
    )
    return Artefact(tensors | {"aim": torch.tensor(finding.error)}, findings=str(finding))


def _usual_tokens(checkpoint: Checkpoint) -> int:
    layers, heads, head_dim = checkpoint.shape
    by_time = int(
        _TOKENS_TIMES_WEIGHTS / (layers * checkpoint.config.get_text_config().hidden_size ** 2)
    )
    by_memory = _ROWS_BYTES // (4 * layers * heads * head_dim)
    return min(max(by_time, _LEAST_TOKENS), by_memory, _MOST_TOKENS)


def _fit_basis(
    context: FitContext, windows: Windows, weighted: bool, device: str
) -> dict[str, Tensor]:
    layers, heads, head_dim = context.checkpoints["receiver"].shape
    lengths = list(map(len, windows.fitted))
    # The one large array. It holds the caches, then their weighted rows, then their coefficients.
    rows = torch.empty(2 * layers * heads * head_dim, sum(lengths), dtype=torch.bfloat16)
    by_window = rows.split(lengths, 1)
    caches = [each.unflatten(0, (-1, head_dim)).mT for each in by_window]
    offset, value_norm, gradients = _read_windows(context, windows.fitted, caches, weighted)
    weights = torch.eye(head_dim).expand(2 * layers * heads, -1, -1)
    if weighted:
        weights = sensitivity_weights(list(gradients.values()))
    weights = weights.bfloat16().float()
    costs = log_importance(list(gradients.values()), weights.inverse()) if weighted else None
    probed = list(gradients)
    del gradients

    mean = torch.stack([e.sum(1, keepdim=True, dtype=torch.float32) for e in caches]).sum(0)
    mean /= sum(lengths)
    four_bit_error = _four_bit_error(caches[0] - mean, weights)
    for cache, window_rows in zip(caches, by_window, strict=True):
        window_rows.copy_(weigh(cache, mean, weights))
    tensors = fit_rotations(rows, layers, device, context.say)
    importance = torch.zeros(COMPONENTS + 3)
    if costs is not None:
        leading, first = tensors["order"][:COMPONENTS], len(context.prompt.prefix)
        features = [
            token_features(
                by_window[number][leading].T.float(),
                tensors["deviations"],
                torch.arange(first, first + lengths[number]),
                first + lengths[number],
            )
            for number in probed
        ]
        importance = fit_importance(torch.cat(features), costs)
    return tensors | {
        "mean": offset + mean,
        "weights": weights.bfloat16(),
        "importance": importance,
        "value_norm": value_norm,
        "aim": _FIRST_AIM * four_bit_error,
    }


def _read_windows(
    context: FitContext, windows: list[list[int]], caches: list[Tensor], probing: bool
) -> tuple[Tensor, Tensor, dict[int, Tensor]]:
    """Fill `caches` with each window's, less an offset so that a key bias costs no precision.

    Returns the offset, the usual log norm of a value, and every other window's gradient.
    """
    model, gradients = context.differentiable_receiver, {}
    for number, window in enumerate(context.track(windows, "reading calibration windows", len)):
        cache = context.read(model, window)
        unrotated = head_vectors(cache, model.checkpoint.rope).cpu()
        norms = log_value_norms(unrotated, len(cache.layers))
        if number == 0:
            value_norm = norms.median()
            offset = unrotated.mean(1, keepdim=True, dtype=torch.float32)
        caches[number].copy_(unrotated - offset)
        if probing and number % 2 == 1:
            text = model.checkpoint.decode(window)
            gradient = answer_gradient(model, context.prompt, cache, text, number)
            gradients[number] = normalised(gradient, is_sink(norms, float(value_norm)))
    return offset, value_norm, gradients


def _four_bit_error(centred: Tensor, weights: Tensor) -> Tensor:
    steps = (centred.amax(2) - centred.amin(2)) / 15
    return (steps.square().mean(1) / 12) @ weights.square().sum((1, 2))
