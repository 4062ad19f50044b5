"""One block of tokens as it travels: a preface, then its coefficients.

Each token is multiplied by its gain, so that tokens that matter get a finer step. An error that
neighbouring tokens share adds up in attention, where others average out; so the mean of each run of
tokens is taken out and coded as a row of its own, with a far larger gain. What the block's
tokens still lack on average, mostly in the components that are left out, is one more row.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import msgpack
import numpy as np
from pydantic import Field, NonNegativeInt

from baton.coding.pieces import Cursor, Piece
from baton.errors import DecodeError
from baton.lazy import Tensor, functional, torch
from baton.methods.transform.coefficients import Layout, Quantized
from baton.methods.transform.prediction import REFERENCES, History
from baton.methods.transform.sinks import MOST_SINKS
from baton.record import Record

STEP_UNITS, GAIN_UNITS = 32, 3
"""Steps and gains lie on ladders with this many rungs to each doubling."""
COARSEST = 30 * STEP_UNITS
# Importance is a guess, and a wild one on unfamiliar text, so no step is more than doubled.
LEAST_GAIN, LARGEST_GAIN = -3, 5
STRETCH_UNITS, LARGEST_STRETCH = 1024, 64

RUN_TOKENS = 64
_MEAN_GAIN = 2
_LARGEST_PREFACE_BYTES = 2**22
_REFERENCE = np.dtype("<u2")


Step = Annotated[int, Field(ge=-COARSEST, le=COARSEST)]


class FineRows(Record):
    """How some rows are coded in every component, at a step of their own."""

    step: Step = 0
    layout: Layout = Layout()


class Sinks(FineRows):
    """Which of a block's tokens are coded a second time, and how."""

    places: Annotated[tuple[NonNegativeInt, ...], Field(max_length=MOST_SINKS)] = ()


class Preface(Record):
    """All of a block but its codes."""

    step: Step
    gaps: tuple[Annotated[int, Field(ge=0, lt=2**31)], ...]
    """The positions skipped before each token."""
    gains: tuple[Annotated[int, Field(ge=LEAST_GAIN, le=LARGEST_GAIN)], ...]
    layout: Layout
    references: bytes = b""
    """Those of each token in turn, or none at all."""
    sinks: Sinks = Sinks()
    stretch: Annotated[int, Field(ge=0, le=LARGEST_STRETCH)] = 0
    """How much the tokens are scaled up, since what is left out has made them shorter."""
    offset: FineRows = FineRows()
    """The row that is added to every token but the sinks."""


class Spread:
    """The linear map between a block's tokens and its coded rows: the tokens, then the means."""

    def __init__(self, gain_levels: Tensor, device: torch.device) -> None:
        """The levels are on the CPU, and the tokens will be on `device`."""
        gains = 2 ** (gain_levels[:, None] / GAIN_UNITS)
        runs = torch.arange(len(gains)) // RUN_TOKENS
        shares = functional.one_hot(runs).T * gains.T.square()
        totals = shares.sum(1, keepdim=True)
        self._runs, self._averaging = runs.to(device), (shares / totals).to(device)
        self._gains = torch.cat([gains, _MEAN_GAIN * totals.sqrt()]).to(device)
        self._tokens = len(gains)

    def apply(self, tokens: Tensor) -> Tensor:
        """From [tokens, components] to [tokens + runs, components]."""
        means = self._averaging @ tokens
        return torch.cat([tokens - means[self._runs], means]).mul_(self._gains)

    def undo(self, rows: Tensor) -> Tensor:
        """The inverse of `apply`."""
        plain = rows / self._gains
        return plain[: self._tokens].add_(plain[self._tokens :][self._runs])


@dataclass(frozen=True)
class CodedBlock:
    """A block, on its way out or in."""

    preface: Preface
    codes: Quantized
    sink_codes: Quantized
    offset_codes: Quantized

    @cached_property
    def piece(self) -> Piece:
        """The preface's length, the preface, and the bitstreams."""
        fields = msgpack.packb(self.preface.model_dump(exclude_defaults=True))
        preface = torch.frombuffer(bytearray(zlib.compress(fields, wbits=-15)), dtype=torch.uint8)
        length = torch.tensor([len(preface)], dtype=torch.int32)
        parts = self.codes, self.sink_codes, self.offset_codes
        return length, preface, *(array for part in parts for array in part.write())

    @property
    def nbytes(self) -> int:
        """Of its piece."""
        return sum(array.nbytes for array in self.piece)

    @classmethod
    def read(cls, piece: Cursor, tokens: int, widest: int) -> Self:
        """The inverse of `piece`, for so many tokens and at most so many components."""
        packed = piece.take(torch.uint8, int(piece.take(torch.uint32, 1)[0])).numpy().tobytes()
        try:
            fields = zlib.decompressobj(wbits=-15).decompress(packed, _LARGEST_PREFACE_BYTES)
            preface = Preface.model_validate(msgpack.unpackb(fields))
        except (zlib.error, ValueError, msgpack.UnpackException) as error:
            raise DecodeError("a block of the cache has a corrupt preface") from error
        referenced = len(preface.references) in (0, tokens * REFERENCES * _REFERENCE.itemsize)
        sinks = preface.sinks
        placed = all(place < tokens for place in sinks.places)
        if not (referenced and placed and len(preface.gaps) == len(preface.gains) == tokens):
            raise DecodeError("a block of the cache does not have the rows in its header")
        rows = tokens + -(-tokens // RUN_TOKENS)
        codes = Quantized.read(piece, preface.layout, rows, widest)
        sink_codes = Quantized.read(piece, sinks.layout, len(sinks.places), widest)
        offset_codes = Quantized.read(piece, preface.offset.layout, 1, widest)
        return cls(preface, codes, sink_codes, offset_codes)

    def coefficients(self, history: History, start: int) -> Tensor:
        """What the block stands for, [tokens, components in use]. It is added to the history."""
        device = history.rows.device
        spread = Spread(torch.tensor(self.preface.gains), device)
        decoded = spread.undo(self.codes.steps(device).mul_(step_size(self.preface.step)))
        if decoded.shape[1] < history.width:
            decoded = functional.pad(decoded, (0, history.width - decoded.shape[1]))
        history.forget(start, start + len(decoded))
        references = _unpack_references(self.preface.references, len(decoded)).to(device)
        for first in range(0, len(decoded), RUN_TOKENS):
            run = decoded[first : first + RUN_TOKENS, : history.width]
            run += history.predict(references[first : first + RUN_TOKENS])
            history.remember(start + first, run)
        return decoded.mul_(1 + self.preface.stretch / STRETCH_UNITS)

    def sink_coefficients(self, device: str) -> Tensor:
        """[sinks, components in use], which take the place of those tokens' own."""
        return self.sink_codes.steps(device).mul_(step_size(self.preface.sinks.step))

    def offset_coefficients(self, device: str) -> Tensor:
        """[1, components in use], which cancel the tokens' mean error."""
        return self.offset_codes.steps(device).mul_(step_size(self.preface.offset.step))


def step_size(step: int) -> float:
    """The quantizer's step that a rung of the ladder stands for."""
    return 2 ** (step / STEP_UNITS)


def pack_references(references: Tensor) -> bytes:
    """A preface's `references`, from [tokens, REFERENCES]."""
    return references.cpu().numpy().astype(_REFERENCE).tobytes() if references.any() else b""


def _unpack_references(data: bytes, tokens: int) -> Tensor:
    if not data:
        return torch.zeros(tokens, REFERENCES, dtype=torch.long)
    return torch.from_numpy(np.frombuffer(data, _REFERENCE).astype(np.int64)).view(tokens, -1)
