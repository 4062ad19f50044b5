"""Fitting the distilled map: ridge regression, then training on the receiver's KL."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from baton.fitting.artefact import Artefact
from baton.fitting.checkpoint import Tensors
from baton.fitting.context import WINDOW_TOKENS, FitContext
from baton.fitting.synthetic_questions import cloze_items, divergence, recital_items
from baton.fitting.training import train
from baton.kv.linalg import Regression
from baton.methods.distilled_map.network import (
    Correction,
    DistilledMap,
    Regressed,
    all_channels,
    raw_inputs,
)

_MOST_SOURCE_CHANNELS = 4096
_WINDOWS_AT_ONCE = 8
# As a multiple of the inputs' count over the tokens', so that little text is trusted little.
_RIDGE = 0.4
_QUESTIONS, _RECITALS = 6, 3
_RATE = 4e-3
_LEAST_TRAINING_SHARE = 1 / 4


def fit_distilled_map(context: FitContext, tokens: int, steps: int) -> Artefact:
    """Regress on so many calibration tokens, then train the correction for so many steps."""
    receiver, sender = context.differentiable_receiver, context.sender
    backend = receiver.backend
    windows, training_windows = split_windows(context, tokens, steps)
    fitted = context.saved.once("regression", partial(_regress, context, windows))
    regressed = Regressed(fitted, backend.dtype, backend.cache_device)
    torch.manual_seed(0)
    correction = Correction(len(fitted["weights"]), receiver.checkpoint.shape)
    correction.load_state_dict(fitted, strict=False)
    mapper = DistilledMap(regressed, correction.to(backend.cache_device))

    def loss_at(step: int) -> Tensor:
        window = training_windows[step % len(training_windows)]
        items = cloze_items(receiver, context.prompt, window, _QUESTIONS, step)
        items += recital_items(window, _RECITALS, step)
        source, own = context.read(sender, window), context.read(receiver, window)
        mapped = mapper(
            source, torch.tensor(window), sender.checkpoint.rope, receiver.checkpoint.rope
        )
        return divergence(receiver, own.with_prefix, (*own.prefix, mapped), items)

    return Artefact(fitted | train(context, correction, loss_at, steps, _RATE))


def split_windows(
    context: FitContext, tokens: int, steps: int
) -> tuple[list[list[int]], list[list[int]]]:
    """Those to regress on and those to train on. Only other text shows a regression's errors."""
    wanted = context.affordable(steps * WINDOW_TOKENS)
    windows = context.windows(tokens + wanted)
    total = sum(map(len, windows))
    # Where there is too little text for both, the regression gives up a share of its own.
    room = min(tokens, total - min(wanted, int(total * _LEAST_TRAINING_SHARE)))
    regressed, trained = [], []
    for window in windows:
        regressed.append(window[:room])
        trained.append(window[room:])
        room = max(room - len(window), 0)
    return list(filter(None, regressed)), list(filter(None, trained)) or windows


def _regress(context: FitContext, windows: list[list[int]]) -> Tensors:
    receiver, source = context.differentiable_receiver, context.sender.checkpoint.shape
    count = min(
        max(_MOST_SOURCE_CHANNELS // (2 * source.heads * source.head_dim), 2), source.layers
    )
    layers = [int((at + 0.5) * source.layers / count) for at in range(count)]
    embeddings = receiver.backend.embedding_tables()[0]
    batches = [
        windows[at : at + _WINDOWS_AT_ONCE] for at in range(0, len(windows), _WINDOWS_AT_ONCE)
    ]
    read = partial(_read, context, layers, embeddings)
    # The first batch sets the scales, so that the rest can be summed in the model's own floats.
    first_inputs, first_targets, first_alike = first = read(batches[0])
    input_mean, input_scale = first_inputs.mean(0), 1 / _deviation(first_inputs)
    mean, deviation = first_targets.float().mean(0), _deviation(first_targets)
    carry = _slopes(first_alike, first_targets) if first_alike.numel() else torch.empty(0)
    alike_mean = first_alike.float().mean(0)

    def centred(inputs: Tensor, targets: Tensor, alike: Tensor) -> tuple[Tensor, Tensor]:
        left = targets - mean - ((alike - alike_mean) * carry if len(carry) else 0)
        return ((inputs - input_mean) * input_scale).to(targets), left.to(targets)

    regression = Regression()
    for number, batch in enumerate(context.track(batches, "regressing on calibration text")):
        regression.add(*centred(*(read(batch) if number else first)))
    inputs, left = centred(*first)
    solved = regression.solve(_RIDGE * inputs.shape[1] / sum(map(len, windows)))
    weights, bias = (each.to(inputs.device) for each in solved)
    # Regression shrinks rows towards their mean, which blurs attention. The gains undo that.
    predicted = first_targets - left + inputs @ weights.to(inputs) + bias
    by_head = partial(torch.reshape, shape=(-1, 1, receiver.checkpoint.shape.head_dim))
    spreads = [
        by_head(each).norm(dim=-1, keepdim=True) for each in (deviation, _deviation(predicted))
    ]
    return {
        "source_layers": torch.tensor(layers),
        "embeddings": embeddings.bfloat16(),
        "input_mean": input_mean,
        "input_scale": input_scale,
        "weights": weights.bfloat16(),
        "bias": bias + mean - (alike_mean * carry if len(carry) else 0),
        "carry": carry,
        "mean": by_head(mean),
        "deviation": by_head(deviation),
        "log_gain": (spreads[0] / spreads[1]).log(),
    }


def _read(
    context: FitContext, layers: list[int], embeddings: Tensor, windows: Sequence[list[int]]
) -> tuple[Tensor, Tensor, Tensor]:
    """The inputs, the receiver's channels and, if they are of the same shape, the sender's."""
    sender, receiver = context.sender, context.differentiable_receiver
    rope, same_shape = sender.checkpoint.rope, sender.checkpoint.shape == receiver.checkpoint.shape
    parts = []
    for window in windows:
        source, target = context.read(sender, window), context.read(receiver, window)
        targets = all_channels(target, receiver.checkpoint.rope)
        inputs = raw_inputs(source, torch.tensor(window), layers, embeddings, rope)
        parts.append(
            (
                inputs,
                targets,
                all_channels(source, rope).to(targets) if same_shape else targets[:, :0],
            )
        )
    inputs, targets, alike = map(torch.cat, zip(*parts, strict=True))
    return inputs, targets, alike


def _deviation(rows: Tensor) -> Tensor:
    return rows.float().std(0, correction=0).clamp_min(1e-4)


def _slopes(alike: Tensor, targets: Tensor) -> Tensor:
    """How much of each channel carries over as it is: nearly all, from a model to its fine-tune."""
    centred = alike - alike.float().mean(0)
    return (centred * targets).mean(0) / _deviation(alike).square()
