"""A whole cache as a stream of blocks, each of which can leave before the next is read."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from baton.errors import DecodeError, TrialError
from baton.kv.cache import Cache, Layer
from baton.kv.rope import Rope
from baton.kv.rows import from_head_vectors, head_vectors, positions
from baton.lazy import torch
from baton.methods.transform.basis import Basis
from baton.methods.transform.block import STEP_UNITS, CodedBlock, step_size
from baton.methods.transform.encoder import BlockEncoder, Tokens
from baton.methods.transform.prediction import History
from baton.methods.transform.rate import first_step, near_error, within_bytes
from baton.methods.transform.sinks import find_sinks, log_value_norms

BLOCK_TOKENS = 256
# Among more rows a wrong one wins attention more easily, so a longer text gets a smaller error.
_SHORT_TOKENS, _LENGTH_POWER = 1024, -0.15
# A component may be worth coding down to about this deviation, in steps, on the calibration text.
_LEAST_DEVIATION = 0.3
_REHEARSAL_STEP = 4 * STEP_UNITS


class Cap(NamedTuple):
    """A hard limit on bytes, and what the container spends of it."""

    bytes_per_token: int
    header_bytes: int
    bytes_per_piece: int


def block_spans(rows: int) -> list[tuple[int, int]]:
    """Spans of about equal length, so that no block is too short to pay for its tables."""
    count = -(-rows // BLOCK_TOKENS)
    return list(pairwise(rows * block // count for block in range(count + 1)))


def encode_blocks(
    cache: Cache, rope: Rope, basis: Basis, error: float, cap: Cap | None = None
) -> Iterator[CodedBlock]:
    """Each block, at the step that meets the cap if there is one, and otherwise the error."""
    at, end_position = positions(cache).cpu(), cache.next_position
    aim = error * max(end_position / _SHORT_TOKENS, 1) ** _LENGTH_POWER
    history = History(len(at), basis.widths[0], basis.coefficient_device)
    step, spent, width = first_step(basis.deviations, aim), cap.header_bytes if cap else 0, 0
    for start, end in block_spans(len(at)):
        vectors = head_vectors(cache, rope, slice(start, end))
        sinks = find_sinks(log_value_norms(vectors, len(cache.layers)), basis.usual_value_norm)
        tokens = Tokens(basis.weigh(vectors), sinks, at[start:end], start, end_position)
        encoder = BlockEncoder(tokens, basis, history)
        encoder.project(width or _first_width(basis, step))
        if cap is None:
            attempt = near_error(encoder, aim, step)
        else:
            spent += cap.bytes_per_piece
            found = within_bytes(encoder, max(cap.bytes_per_token * end - spent, 1), step)
            if found is None:
                raise TrialError(
                    f"{cap.bytes_per_token} bytes for each of {end} tokens do not even cover the "
                    "framing"
                )
            attempt = found
            spent += attempt.block.nbytes
        encoder.commit(attempt)
        step = attempt.block.preface.step
        width = _holding(basis, attempt.block.codes.width)
        yield attempt.block


class BlockDecoder:
    """Fills a cache's layers from its blocks, which must come in order."""

    def __init__(self, basis: Basis, rope: Rope, end_position: int, layers: list[Layer]) -> None:
        self.basis = basis
        self._rope, self._end_position, self._layers = rope, end_position, layers
        self._history = History(layers[0].rows, basis.widths[0], basis.coefficient_device)
        self._filled = 0

    def add(self, block: CodedBlock) -> None:
        """Decode the next block's rows of every layer."""
        at = (torch.tensor(block.preface.gaps) + 1).cumsum(0) - 1
        if at[-1] >= self._end_position:
            raise DecodeError(
                f"a row's position, {int(at[-1]):,}, is out of range: the cache ends at "
                f"{self._end_position:,}"
            )
        basis, like = self.basis, self._layers[0].keys
        rows = basis.synthesise(block.coefficients(self._history, self._filled))
        if block.offset_codes.width:
            rows += basis.synthesise(block.offset_coefficients(basis.coefficient_device))
        if sinks := list(block.preface.sinks.places):
            rows[:, sinks] = basis.synthesise(block.sink_coefficients(basis.coefficient_device))
        vectors = basis.unweigh(rows, like.dtype).to(like.device)
        span = slice(self._filled, self._filled + len(at))
        decoded = from_head_vectors(vectors, at.to(like.device), self._rope)
        for layer, new in zip(self._layers, decoded, strict=True):
            layer.keys[:, span], layer.values[:, span] = new.keys, new.values
        self._filled = span.stop


def rehearse(basis: Basis) -> None:
    """Code and decode a block of noise."""
    deviations = basis.deviations[: basis.widths[0]]
    noise = torch.randn(BLOCK_TOKENS, len(deviations), generator=torch.Generator().manual_seed(0))
    rows, at = basis.synthesise(noise.to(deviations) * deviations), torch.arange(BLOCK_TOKENS)
    history = History(BLOCK_TOKENS, len(deviations), basis.coefficient_device)
    tokens = Tokens(basis.weigh(basis.unweigh(rows, rows.dtype)), at[:0], at, 0, BLOCK_TOKENS)
    encoder = BlockEncoder(tokens, basis, history)
    encoder.project(len(deviations))
    encoder.code(encoder.finest + _REHEARSAL_STEP).block.coefficients(history, 0)


def _first_width(basis: Basis, step: int) -> int:
    return _holding(basis, int((basis.deviations > _LEAST_DEVIATION * step_size(step)).sum()))


def _holding(basis: Basis, components: int) -> int:
    return next(width for width in basis.widths if width >= components)
