"""The transform codec's pieces: blocks of tokens, each across all layers."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from pydantic import Field
from torch import Tensor

from engine.codecs.base import Codec, Cursor, Piece, Site
from engine.codecs.transform.basis import Basis
from engine.codecs.transform.block import STEP_UNITS, Block, BlockCoder
from engine.codecs.transform.rate import block_bytes, within_bytes, within_error
from engine.kv.cache import Cache, Layer
from engine.kv.rows import from_head_vectors, head_vectors, positions
from protocol.errors import ProtocolError, TrialError
from protocol.framing import wire_bytes
from protocol.messages import CacheHeader

_BLOCK_TOKENS = 256
_CHUNK_FRAMING_BYTES = 56
# Past this ratio of the largest coefficient to the step, 16-bit floats have nothing left to give.
_LARGEST_CODE = 2**11


class TransformCodec(Codec):
    name = "transform"

    artefact: str
    """Its digest."""
    # These two steer the encoder alone, and do not travel.
    bytes_per_token: int | None = Field(default=None, exclude=True)
    error: float = Field(default=1, exclude=True)

    @classmethod
    def warm_up(cls, site: Site) -> None:
        for artefact in site.artefacts.values():
            if "components" in artefact.tensors:
                Basis.of(artefact, site.device)

    def count_pieces(self, rows: Sequence[int]) -> int:
        return -(-rows[0] // _BLOCK_TOKENS)

    def encode(self, cache: Cache, header: CacheHeader, site: Site) -> Iterator[Piece]:
        basis, length, at = self._basis(site), header.rows[0], positions(cache).cpu()
        spent, tolerance = wire_bytes(header.encode()), self.error * float(basis.four_bit_error)
        step = round(STEP_UNITS * math.log2(float(basis.deviations.median()) * 3))
        for start, end in _blocks(header):
            rows = basis.weigh(head_vectors(cache, site.rope, slice(start, end)))
            gaps = (at[start:end].diff(prepend=torch.tensor([-1])) - 1).tolist()
            coder = BlockCoder(rows, gaps, torch.arange(start, end), length, basis)
            finest = math.ceil(STEP_UNITS * math.log2(max(coder.peak, 1e-6) / _LARGEST_CODE))
            if self.bytes_per_token is None:
                block = within_error(coder, tolerance, step, finest)
            else:
                # The cap holds after every block, so each can leave before the next is read.
                room = self.bytes_per_token * end - spent - _CHUNK_FRAMING_BYTES
                if not (found := within_bytes(coder, max(room, 1), step, finest)):
                    raise TrialError(
                        f"{self.bytes_per_token} bytes for each of {end} tokens do not even "
                        "cover the transfer's framing"
                    )
                block = found
            spent, step = spent + block_bytes(block) + _CHUNK_FRAMING_BYTES, block.preface.step
            yield block.piece

    def decode(self, index: int, piece: Cursor, header: CacheHeader, site: Site) -> Tensor:
        if len(set(header.rows)) > 1:
            raise ProtocolError("a transform-coded cache must have the same rows in every layer")
        basis, (start, end) = self._basis(site), _blocks(header)[index]
        block = Block.read(piece, end - start, basis)
        at = (torch.tensor(block.preface.gaps) + 1).cumsum(0) - 1
        if at[-1] >= header.next_position:
            raise ProtocolError(
                f"a row's position, {int(at[-1]):,}, is out of range: the cache ends at "
                f"{header.next_position:,}"
            )
        return from_head_vectors(basis.unweigh(block.rows(basis)), at, site.rope).to(site.dtype)

    def assemble(self, decoded: list[Tensor]) -> list[Layer]:
        return [Layer(keys, values) for keys, values in torch.cat(decoded, dim=3)]

    def _basis(self, site: Site) -> Basis:
        if self.artefact not in site.artefacts:
            held = ", ".join(site.artefacts) or "none"
            raise TrialError(
                f"the artefacts' digests differ: the cache was coded with {self.artefact:.16}, and "
                f"this end has {held}"
            )
        return Basis.of(site.artefacts[self.artefact], site.device)


def _blocks(header: CacheHeader) -> list[tuple[int, int]]:
    """Spans of about equal length, so that no block is too short to pay for its tables."""
    rows, pieces = header.rows[0], header.pieces
    return list(pairwise(rows * piece // pieces for piece in range(pieces + 1)))
