"""Coding one block at any step, so that a search can try several."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

from baton.lazy import Tensor, torch
from baton.methods.transform.basis import Basis
from baton.methods.transform.block import (
    COARSEST,
    GAIN_UNITS,
    LARGEST_STRETCH,
    LEAST_GAIN,
    RUN_TOKENS,
    STEP_UNITS,
    STRETCH_UNITS,
    CodedBlock,
    FineRows,
    Preface,
    Sinks,
    Spread,
    pack_references,
    step_size,
)
from baton.methods.transform.coefficients import BAND, Quantized, rounded
from baton.methods.transform.importance import gain_levels, token_features
from baton.methods.transform.prediction import History, choose_references
from baton.methods.transform.sinks import SINK_GAIN

# Components whose variance is below this, in steps squared, would nearly all be coded as zero.
_NEGLIGIBLE = 0.12
_TREND_BANDS = 8
# Past this ratio of a row's length to the step, 16-bit floats have nothing left to give.
_LARGEST_CODE = 2**11
# An error that tokens share costs as the square of their number, so its gain grows with each.
_OFFSET_GAIN_PER_TOKEN = 3 / 16


class Tokens(NamedTuple):
    """What a block is made from."""

    rows: Tensor
    sinks: Tensor
    """Which of the rows are attention sinks."""
    at: Tensor
    """Their positions."""
    start: int
    """How many rows the blocks before held."""
    end: int
    """The position at which the whole text ends."""


class Attempt(NamedTuple):
    """A block coded at one step."""

    block: CodedBlock
    error: float
    """The mean squared error of a token, times its gain, before the stretch and the offset."""
    decoded: list[Tensor]
    """What the decoder will remember of each run."""


class BlockEncoder:
    """The rows are projected only as far as a step makes worthwhile."""

    def __init__(self, tokens: Tokens, basis: Basis, history: History) -> None:
        rows, self._sinks, self._at, self._start, self._end = tokens
        self._rows, self._basis, self._history = rows, basis, history
        self._energies = rows.square().sum(0, dtype=torch.float32).to(basis.coefficient_device)
        longest = float(self._energies.max().sqrt())
        self.finest = math.ceil(STEP_UNITS * math.log2(longest / _LARGEST_CODE + 1e-8))
        ordinary = torch.ones(len(self._at)).index_fill_(0, self._sinks, 0)
        self._averaging = (ordinary / ordinary.sum().clamp_min(1)).to(self._energies)
        self.width = 0
        """How many components have been worked out."""

    def project(self, width: int) -> None:
        """Work out the coefficients as far as one of the basis's widths."""
        basis, self.width = self._basis, width
        self._coefficients = basis.project(self._rows, width)
        features = token_features(self._coefficients, basis.deviations, self._at, self._end)
        self._levels = gain_levels(features, basis.importance).cpu()
        self._levels[self._sinks] = LEAST_GAIN  # They are sent again, and must not sway a mean.
        shares = (4 ** (self._levels / GAIN_UNITS) / len(self._levels)).to(self._energies)
        self._variances = (shares @ self._coefficients.square()).view(-1, BAND).mean(1).cpu()
        self._energy, self._left = float(shares @ self._energies), 0.0
        if width < basis.widths[-1]:
            self._left = max(self._energy - BAND * float(self._variances.sum()), 0)

    def code(self, step: int) -> Attempt:
        """Predict, quantize and remember each run in turn, as the decoder will."""
        size, history = step_size(step), self._history
        width = self._width_at(size)
        scales = (self._basis.deviations.square() + size**2 / 4).rsqrt()
        history.forget(self._start, self._start + len(self._at))
        references, codes, decoded, error = [], [], [], 0.0
        mean = self._coefficients.new_zeros(1, self._basis.widths[-1])
        for first in range(0, len(self._at), RUN_TOKENS):
            run, start = slice(first, first + RUN_TOKENS), self._start + first
            residual = self._coefficients[run, :width].clone()
            spread = Spread(self._levels[run], residual.device)
            references.append(choose_references(history, start, residual, scales))
            predicted = history.predict(references[-1])
            residual[:, : history.width] -= predicted
            steps = spread.apply(residual).div_(size)
            codes.append(rounded(steps))
            error += float(torch.dist(steps[:-1], codes[-1][:-1])) ** 2
            arrived = spread.undo(codes[-1] * size)
            decoded.append(arrived[:, : history.width].add_(predicted))
            history.remember(start, decoded[-1])
            mean[0, :width] += self._averaging[run] @ arrived
        sinks, sink_codes = self._code_sinks(step)
        left_out = self._left + BAND * float(self._variances[width // BAND :].sum())
        error = error * size**2 / len(self._at) + left_out
        # Errors shorten tokens, and so blur attention. Scaling them up again undoes that.
        lost_share = error / max(self._energy, 1e-30)
        stretch = min(round(lost_share * STRETCH_UNITS), LARGEST_STRETCH)
        offset, offset_codes = self._code_offset(mean * (1 + stretch / STRETCH_UNITS), step)
        quantized = Quantized.of(torch.cat([*(c[:-1] for c in codes), *(c[-1:] for c in codes)]))
        preface = Preface.model_construct(
            step=step,
            gaps=tuple((self._at.diff(prepend=torch.tensor([-1])) - 1).tolist()),
            gains=tuple(self._levels.tolist()),
            layout=quantized.layout,
            references=pack_references(torch.cat(references)),
            sinks=sinks,
            stretch=stretch,
            offset=offset,
        )
        return Attempt(CodedBlock(preface, quantized, sink_codes, offset_codes), error, decoded)

    def commit(self, attempt: Attempt) -> None:
        """Leave the history as the decoder will have it after this attempt."""
        for number, run in enumerate(attempt.decoded):
            self._history.remember(self._start + number * RUN_TOKENS, run)

    def _code_sinks(self, step: int) -> tuple[Sinks, Quantized]:
        if not len(self._sinks):
            return Sinks(), Quantized.none(0)
        step = max(_refined(step, SINK_GAIN), self.finest - STEP_UNITS)
        rows, codes = _code_rows(self._sink_coefficients, step)
        return Sinks(places=self._sinks.tolist(), **dict(rows)), codes

    def _code_offset(self, decoded_mean: Tensor, step: int) -> tuple[FineRows, Quantized]:
        if len(self._at) < RUN_TOKENS:  # So few tokens would not repay its tables.
            return FineRows(), Quantized.none(1)
        step = max(_refined(step, _OFFSET_GAIN_PER_TOKEN * len(self._at)), -COARSEST)
        return _code_rows(self._true_mean() - decoded_mean, step)

    def _true_mean(self) -> Tensor:
        """[1, components]. In 16-bit floats the projected mean's leading ones are too coarse."""
        leading = self._averaging[None] @ self._coefficients
        return torch.cat([leading, self._projected_mean[:, self.width :]], 1)

    @cached_property
    def _projected_mean(self) -> Tensor:
        mean = self._rows @ self._averaging[:, None].to(self._rows)
        return self._basis.project(mean, self._basis.widths[-1])

    @cached_property
    def _sink_coefficients(self) -> Tensor:
        return self._basis.project(self._rows[:, self._sinks], self._basis.widths[-1])

    def _width_at(self, size: float) -> int:
        """How many components are worth coding at this step. More are worked out if need be."""
        least = _NEGLIGIBLE * size**2
        for wider in (each for each in self._basis.widths if each > self.width):
            # The next components vary about as the last ones do, unless the rest holds more.
            trend = float(self._variances[-_TREND_BANDS:].mean())
            if max(trend, self._left / self._basis.channels) < least:
                break
            self.project(wider)
        worthwhile = (self._variances >= least).nonzero()
        return max(BAND * (int(worthwhile[-1]) + 1) if len(worthwhile) else 0, self._history.width)


def _refined(step: int, gain: float) -> int:
    return step - round(STEP_UNITS * math.log2(gain))


def _code_rows(coefficients: Tensor, step: int) -> tuple[FineRows, Quantized]:
    codes = Quantized.of(rounded(coefficients / step_size(step)))
    if not codes.width:  # Then the preface need not mention them.
        return FineRows(), codes
    return FineRows(step=step, layout=codes.layout), codes
