"""Choosing a block's step: the finest within a number of bytes, or the one that meets an error."""

import math
from collections.abc import Callable

from baton.lazy import Tensor, torch
from baton.methods.transform.block import COARSEST, STEP_UNITS
from baton.methods.transform.encoder import Attempt, BlockEncoder

# How near its limit a block must come. An error is an aim, and may be missed either way.
_NEAR_BYTES, _NEAR_ERROR, _ERROR_MARGIN = 0.95, 0.88, 1.06
_TRIES = 12
_LARGEST_MOVE = 2 * STEP_UNITS
# Bytes fall, and the error grows, roughly as the step does. A small error grows as its square.
_STEEPEST = 2
# A step squared, as a multiple of the water level that gives the same error.
_STEP_TO_WATER = 8


def first_step(deviations: Tensor, error: float) -> int:
    """About the step that gives this error on text like the calibration's, by water-filling."""
    variances = deviations.cpu().square().flip(0)
    errors = variances.cumsum(0) + variances * torch.arange(len(variances)).flip(0)
    level = max(float(variances[errors <= error].max()) if errors[0] <= error else 0, 1e-12)
    level = max(level, error / len(variances))
    return round(STEP_UNITS * math.log2(_STEP_TO_WATER * level) / 2)


def within_bytes(encoder: BlockEncoder, limit: float, first: int) -> Attempt | None:
    """None if even a block of zeros is too large."""
    found = _search(encoder, lambda each: each.block.nbytes / limit, first, _NEAR_BYTES, safer=1)
    found = found or encoder.code(COARSEST)
    return found if found.block.nbytes <= limit else None


def near_error(encoder: BlockEncoder, aim: float, first: int) -> Attempt:
    """The block whose error is within a few percent of the aim, or else the finest there is."""
    limit = aim * _ERROR_MARGIN
    found = _search(encoder, lambda each: each.error / limit, first, _NEAR_ERROR, safer=-1)
    return found or encoder.code(encoder.finest)


def _search(
    encoder: BlockEncoder, load: Callable[[Attempt], float], step: int, near: float, safer: int
) -> Attempt | None:
    """The attempt whose load is nearest to 1 and not over it. The load falls towards `safer`."""
    best: tuple[float, Attempt] | None = None
    tried: dict[int, float] = {}
    slope, middle = 1.0, (1 + near) / 2
    while (step := min(max(step, encoder.finest), COARSEST)) not in tried and len(tried) < _TRIES:
        share = max(load(attempt := encoder.code(step)), 1e-9)
        if share <= 1 and (best is None or share > best[0]):
            best = share, attempt
        if near <= share <= 1:
            break
        if tried:
            last_step, last_share = list(tried.items())[-1]
            seen = abs(math.log2(share / last_share) * STEP_UNITS / (step - last_step))
            slope = min(max(seen, 1), _STEEPEST)
        tried[step] = share
        move = round(abs(math.log2(share / middle)) * STEP_UNITS / slope)
        step += min(max(move, 1), _LARGEST_MOVE) * (safer if share > 1 else -safer)
    return best[1] if best else None
