"""Choosing a block's step: the finest within a number of bytes, or the coarsest within an error."""

import math
from collections.abc import Callable

from engine.codecs.transform.block import COARSEST, STEP_UNITS, Block, BlockCoder

# How near its limit a block must come, and where a correction aims.
_NEAR, _AIM = 0.95, 0.985
_TRIES = 12
# Bytes fall, and the error grows, roughly as the step does.
_LARGEST_MOVE = 2 * STEP_UNITS


def block_bytes(block: Block) -> int:
    return sum(array.nbytes for array in block.piece)


def within_bytes(coder: BlockCoder, limit: float, first: int, finest: int) -> Block | None:
    """None if even a block of zeros is too large."""
    block = _search(coder, lambda block: block_bytes(block) / limit, first, finest, safer=1)
    block = block or coder.code(COARSEST)
    return block if block_bytes(block) <= limit else None


def within_error(coder: BlockCoder, limit: float, first: int, finest: int) -> Block:
    block = _search(coder, lambda block: coder.error(block) / limit, first, finest, safer=-1)
    return block or coder.code(finest)


def _search(
    coder: BlockCoder, load: Callable[[Block], float], step: int, finest: int, safer: int
) -> Block | None:
    """The block whose load is nearest to 1 and not over it. The load falls towards `safer`."""
    best: tuple[float, Block] | None = None
    tried: set[int] = set()
    while (step := min(max(step, finest), COARSEST)) not in tried and len(tried) < _TRIES:
        tried.add(step)
        share = max(load(block := coder.code(step)), 1e-9)
        if share <= 1 and (best is None or share > best[0]):
            best = share, block
        if _NEAR <= share <= 1:
            break
        move = min(max(round(abs(math.log2(share / _AIM)) * STEP_UNITS), 1), _LARGEST_MOVE)
        step += move * (safer if share > 1 else -safer)
    return best[1] if best else None
