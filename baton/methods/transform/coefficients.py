"""Quantizing and entropy-coding a matrix of coefficients, [tokens, components].

A cell is one token's band of neighbouring components. Its level, about log2 of its variance in
steps squared, is the sum of a level for its band and one for its token. The cells of a level share
one table, counted from the block itself and sent with it, so the code fits any kind of text.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from baton.coding.entropy import read_streams, write_streams
from baton.coding.pieces import Cursor, Piece
from baton.errors import DecodeError
from baton.lazy import Tensor, torch
from baton.record import Record

BAND = 16

_LOWEST, _HIGHEST = -7, 16
_LEVELS = _HIGHEST - _LOWEST + 1
# The squared error, in steps, that one bit is worth. A code is rounded down where that pays.
_BIT_PRICE = 0.12
_VARIANCES = 2 ** np.arange(_LOWEST, _HIGHEST + 1, dtype=np.float32)
_ROUNDING = 0.5 - (_BIT_PRICE / (4 * math.log(2) * _VARIANCES)).clip(max=0.6)
_SHIFT_UNITS = 64

Small = Annotated[int, Field(ge=-256, lt=256)]


class Layout(Record):
    """What the decoder needs before it can read the codes."""

    bands: tuple[Small, ...] = ()
    """The level of each band, up to the last that holds a code other than zero."""
    tokens: tuple[Small, ...] = ()
    counts: tuple[Annotated[tuple[Small, ...], Field(min_length=1)], ...] = ()
    """For each level, how often each magnitude occurs, on a logarithmic scale."""
    shifts: tuple[Small, ...] = ()
    """For each level, how far the mean coefficient lies beyond its code. Only 0.2 sent these."""

    @model_validator(mode="after")
    def _one_table_for_each_level(self) -> Self:
        tables = _LEVELS if self.bands else 0
        if len(self.counts) != tables or len(self.shifts) not in (0, tables):
            raise ValueError(f"expected {_LEVELS} tables")
        return self


def rounded(steps: Tensor) -> Tensor:
    """Codes, as floats, for coefficients in units of the quantizer's step."""
    cells = steps.unflatten(1, (-1, BAND))
    levels = _levels(*_fit_levels(_energies(cells)))
    rounding = torch.from_numpy(_ROUNDING).to(steps.device)
    magnitudes = cells.abs().add_(rounding[levels, None]).trunc_()
    return magnitudes.copysign_(cells).flatten(1)


@dataclass(frozen=True)
class Quantized:
    """Codes, with the layout of their tables."""

    layout: Layout
    codes: Tensor
    """int32 [tokens, bands * BAND]"""

    @classmethod
    def of(cls, codes: Tensor) -> Self:
        """Count the tables for `rounded`'s codes."""
        cells = codes.unflatten(1, (-1, BAND))
        energies = _energies(cells)
        if not len(in_use := energies.sum(0).nonzero()):
            return cls.none(len(codes))
        used = int(in_use[-1]) + 1
        bands, tokens = _fit_levels(energies[:, :used])
        integers = cells[:, :used].int()
        magnitudes = integers.abs()
        span = int(magnitudes.max()) + 1
        bins = magnitudes.add_(_levels(bands, tokens)[..., None].int() * span).flatten()
        counts = bins.bincount(minlength=_LEVELS * span).view(_LEVELS, span)
        layout = Layout.model_construct(
            bands=tuple(bands.tolist()),
            tokens=tuple(tokens.tolist()),
            counts=tuple(map(_coarse_counts, counts.cpu().numpy())),
        )
        return cls(layout, integers.flatten(1))

    @classmethod
    def none(cls, tokens: int) -> Self:
        """For rows whose every code is zero."""
        return cls(Layout(), torch.zeros(tokens, 0, dtype=torch.int32))

    @property
    def width(self) -> int:
        """The number of components, as far as the last band in use."""
        return self.codes.shape[1]

    def steps(self, device: torch.device | str = "cpu") -> Tensor:
        """The coefficients that the codes stand for."""
        if not self.layout.shifts:
            return self.codes.to(device).float()
        shifts = torch.tensor(self.layout.shifts)[_cell_levels(self.layout), None] / _SHIFT_UNITS
        cells = self.codes.to(device).unflatten(1, (-1, BAND)).float()
        return cells.addcmul_(cells.sign(), shifts.to(device)).flatten(1)

    def write(self) -> Piece:
        """The bitstream, level by level."""
        if not self.layout.bands:
            return ()
        order, sizes = _by_level(self.layout)
        cells = self.codes.cpu().numpy().reshape(-1, BAND)
        runs = np.split(cells.take(order, axis=0).ravel(), np.cumsum(sizes)[:-1])
        tables = list(map(_table, self.layout.counts))
        return write_streams(
            [run + len(t) // 2 for run, t in zip(runs, tables, strict=True)], tables
        )

    @classmethod
    def read(cls, piece: Cursor, layout: Layout, tokens: int, components: int) -> Self:
        """The inverse of `write`, for so many rows and at most so many components."""
        if not layout.bands:
            return cls.none(tokens)
        if len(layout.tokens) != tokens or len(layout.bands) * BAND > components:
            raise DecodeError("a block of the cache does not have the shape in its header")
        order, sizes = _by_level(layout)
        tables = list(map(_table, layout.counts))
        runs = read_streams(piece, sizes, tables)
        codes = np.empty((len(order), BAND), np.int32)
        signed = [run - len(table) // 2 for run, table in zip(runs, tables, strict=True)]
        codes[order] = np.concatenate(signed).reshape(-1, BAND)
        return cls(layout, torch.from_numpy(codes).view(tokens, -1))


def _energies(cells: Tensor) -> Tensor:
    return cells.norm(dim=2).square_().div_(BAND)


def _fit_levels(energies: Tensor) -> tuple[Tensor, Tensor]:
    """Band and token levels whose sums are near log2 of each cell's mean square."""
    energies = energies + 2.0 ** (_LOWEST - 1)
    by_token = (energies / energies.mean(0)).mean(1, keepdim=True)
    return (energies / by_token).mean(0).log2().round().long(), by_token[:, 0].log2().round().long()


def _levels(bands: Tensor, tokens: Tensor) -> Tensor:
    return (tokens[:, None] + bands).clamp(_LOWEST, _HIGHEST) - _LOWEST


def _cell_levels(layout: Layout) -> Tensor:
    return _levels(torch.tensor(layout.bands), torch.tensor(layout.tokens))


def _by_level(layout: Layout) -> tuple[NDArray[np.intp], list[int]]:
    """The cells in the order of the bitstream, and how many codes each level has."""
    levels = _cell_levels(layout).flatten().numpy().astype(np.uint8)
    return levels.argsort(kind="stable"), (np.bincount(levels, minlength=_LEVELS) * BAND).tolist()


def _coarse_counts(counts: NDArray[np.int64]) -> tuple[int, ...]:
    """Four steps to each doubling. A magnitude's count is shared between its two signs."""
    signed = np.trim_zeros(counts, "b") * 4
    signed[:1] *= 2
    return tuple(np.rint(4 * np.log2(np.maximum(signed, 1))).astype(int).tolist()) or (0,)


def _table(coarse: tuple[int, ...]) -> NDArray[np.int64]:
    """Counts for the codes from the most negative to the most positive, in integers alone."""
    exponents, quarters = np.divmod(np.clip(coarse, 0, 160), 4)
    counts = np.array([16, 19, 23, 27])[quarters] << exponents
    return np.concatenate([counts[:0:-1], counts])
