"""One block of tokens, coded at a given step.

Each token is multiplied by its gain, so that tokens that matter get a finer step. An error that
neighbouring tokens share adds up in attention, where others average out; so the mean of each run of
tokens is coded first, and more finely.
"""

import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import msgpack
import torch
from pydantic import Field, ValidationError
from torch import Tensor

from engine.codecs.base import Cursor, Piece
from engine.codecs.transform.basis import IMPORTANCE_COMPONENTS, Basis, importance_features
from engine.codecs.transform.coefficients import Layout, Quantized
from protocol.errors import ProtocolError
from protocol.framing import Record

STEP_UNITS = 32
"""Steps lie on a ladder with this many rungs to each doubling."""
COARSEST = 30 * STEP_UNITS

# Importance is a guess, and a wild one on unfamiliar text, so no step is more than doubled.
_GAIN_UNITS, _LEAST_GAIN, _LARGEST_GAIN = 3, -3, 5
_RUN_TOKENS, _MEAN_GAIN = 64, 2
_SLAB = 512
# Components whose variance is below this, in steps squared, would all be coded as zero.
_NEGLIGIBLE = 0.07
_LARGEST_PREFACE_BYTES = 2**22


class Preface(Record):
    step: Annotated[int, Field(ge=-COARSEST, le=COARSEST)]
    gaps: tuple[Annotated[int, Field(ge=0, lt=2**31)], ...]
    """The positions skipped before each token."""
    gains: tuple[Annotated[int, Field(ge=_LEAST_GAIN, le=_LARGEST_GAIN)], ...]
    means: Layout
    tokens: Layout


@dataclass(frozen=True)
class Block:
    preface: Preface
    means: Quantized
    tokens: Quantized

    @cached_property
    def piece(self) -> Piece:
        fields = msgpack.packb(self.preface.model_dump(exclude_defaults=True))
        preface = torch.frombuffer(bytearray(zlib.compress(fields, wbits=-15)), dtype=torch.uint8)
        length = torch.tensor([len(preface)], dtype=torch.int32)
        return length, preface, *self.means.write(), *self.tokens.write()

    @classmethod
    def read(cls, piece: Cursor, tokens: int, basis: Basis) -> Self:
        packed = piece.take(torch.uint8, int(piece.take(torch.uint32, 1)[0])).numpy().tobytes()
        try:
            fields = zlib.decompressobj(wbits=-15).decompress(packed, _LARGEST_PREFACE_BYTES)
            preface = Preface.model_validate(msgpack.unpackb(fields))
        except (zlib.error, ValueError, ValidationError, msgpack.UnpackException) as error:
            raise ProtocolError("a block of the cache has a corrupt preface") from error
        if not len(preface.gaps) == len(preface.gains) == tokens:
            raise ProtocolError("a block of the cache does not have the rows in its header")
        widest = sum(basis.components.shape)
        means = Quantized.read(piece, preface.means, -(-tokens // _RUN_TOKENS), widest)
        return cls(preface, means, Quantized.read(piece, preface.tokens, tokens, widest))

    def rows(self, basis: Basis) -> Tensor:
        """The weighted rows that the block stands for."""
        gains, step = _Gains(torch.tensor(self.preface.gains)), _step_size(self.preface.step)
        rows = basis.synthesise(self.tokens.steps().mul_(step / gains.tokens))
        return rows.add_(basis.synthesise(self.means.steps().mul_(step / gains.means))[gains.runs])


class _Gains:
    def __init__(self, levels: Tensor) -> None:
        self.tokens = 2 ** (levels[:, None] / _GAIN_UNITS)
        self.runs = torch.arange(len(levels)) // _RUN_TOKENS
        shares = torch.nn.functional.one_hot(self.runs).T * self.tokens.T.square()
        self.averaging = shares / shares.sum(1, keepdim=True)
        """[runs, tokens]: gives each run's mean, weighted by importance."""
        self.means = _MEAN_GAIN * shares.sum(1, keepdim=True).sqrt()


class _Coefficients:
    """Rows times their gains, projected only as far as a step makes worthwhile."""

    def __init__(self, rows: Tensor, gains: Tensor, basis: Basis) -> None:
        self._rows, self._gains, self._basis = rows, gains, basis
        self._slabs: list[Tensor] = []
        self._variances: list[float] = []
        sizes = torch.linalg.vector_norm(rows, dim=1, dtype=torch.float32).cpu() * gains[:, 0]
        self.energy, self.peak = float(sizes.square().sum()), float(sizes.max())
        self._left = self.energy

    def in_steps(self, step: float) -> Tensor:
        slabs = -(-len(self._basis.components) // _SLAB) + 1
        for count in range(1, slabs + 1):
            if count > len(self._slabs):
                self._extend()
            if self._variances[count - 1] < _NEGLIGIBLE * step**2:
                break
        return torch.cat(self._slabs[:count], 1).mul_(self._gains / step)

    def _extend(self) -> None:
        start = len(self._slabs) * _SLAB
        if start < len(self._basis.components):
            slab = self._basis.project(self._rows, start, start + _SLAB).cpu()
        else:  # What the basis cannot carry, as in text unlike its calibration set.
            slab = (self._rows - self._basis.synthesise(torch.cat(self._slabs, 1))).float().cpu()
        self._slabs.append(slab)
        gained = (slab * self._gains).square_()
        self._left -= float(gained.sum())
        # The next components vary about as the last ones do, unless the rest holds more than that.
        rest = self._left / self._rows.numel()
        self._variances.append(max(float(gained[:, -_SLAB // 8 :].mean()), rest))


class BlockCoder:
    """Codes one block at any step, so that a search can try several."""

    def __init__(self, rows: Tensor, gaps: list[int], place: Tensor, length: int, basis: Basis):
        """The rows are weighted, and are those at `place` among the cache's `length`."""
        leading = basis.project(rows, end=IMPORTANCE_COMPONENTS)
        features = importance_features(leading, basis.deviations, place, torch.tensor(length))
        self._levels = _gain_levels((features @ basis.importance).cpu())
        self._gaps, gains = gaps, _Gains(self._levels)
        means = gains.averaging.to(rows) @ rows
        self._means = _Coefficients(means, gains.means, basis)
        self._tokens = _Coefficients(rows - means[gains.runs], gains.tokens, basis)
        self.peak = max(self._tokens.peak, self._means.peak / _RUN_TOKENS**0.5)
        """No token's coefficient is larger."""

    def code(self, step: int) -> Block:
        means = Quantized.of(self._means.in_steps(_step_size(step)))
        tokens = Quantized.of(self._tokens.in_steps(_step_size(step)))
        preface = Preface.model_construct(
            step=step,
            gaps=tuple(self._gaps),
            gains=tuple(self._levels.tolist()),
            means=means.layout,
            tokens=tokens.layout,
        )
        return Block(preface, means, tokens)

    def error(self, block: Block) -> float:
        """The squared error for each token, times its gain, with all that was left out."""
        step, total = _step_size(block.preface.step), 0.0
        for exact, coded, share in [
            (self._tokens, block.tokens.steps(), 1),
            (self._means, block.means.steps(), _MEAN_GAIN**-2),
        ]:
            steps = exact.in_steps(step)[:, : coded.shape[1]]
            removed = float((coded * (2 * steps - coded)).sum(dtype=torch.float64)) * step**2
            total += share * (exact.energy - removed)
        return max(total, 0) / len(self._gaps)


def _gain_levels(log_gains: Tensor) -> Tensor:
    """Gains are relative to the block's own, so that a whole text cannot be judged unimportant."""
    levels = (log_gains - log_gains.median()) * _GAIN_UNITS / math.log(2)
    return levels.round().clamp(_LEAST_GAIN, _LARGEST_GAIN).int()


def _step_size(step: int) -> float:
    return float(2 ** (step / STEP_UNITS))
