"""Dividing a head's kept rows into blocks of neighbours, each of which is fitted by itself.

One regression over all of them would take time cubic in the text's length. A head with few enough
rows has a single block, and so gets the exact solution.
"""

import math
from bisect import bisect_left
from itertools import pairwise, starmap
from typing import NamedTuple

from baton.lazy import Tensor

References = list[tuple[slice, Tensor]]
"""For each chunk of the text: its rows, and its replay's queries [kv_heads, queries, head_dim]."""

BLOCK_ROWS = 512


class Block(NamedTuple):
    """Rows that are fitted together."""

    rows: slice
    """Among the kept rows."""
    span: slice
    """The full rows that they stand in for."""


class Section(NamedTuple):
    """Chunks whose kept rows make one block, or one chunk whose kept rows make several."""

    queries: slice
    """Those of these chunks' replays."""
    blocks: list[Block]


def in_blocks(kept: list[int], references: References) -> list[Section]:
    """The sections that cover a text, given which rows are kept: at least one, and in order."""
    sections, start, first_query, queries = [], 0, 0, 0
    for chunk, replayed in references:
        first, middle, last = (bisect_left(kept, row) for row in (start, chunk.start, chunk.stop))
        if first < middle < last and last - first > BLOCK_ROWS:
            blocks = _blocks(kept, start, chunk.start)
            sections.append(Section(slice(first_query, queries), blocks))
            start, first_query = chunk.start, queries
        queries += replayed.shape[1]
    return [*sections, Section(slice(first_query, queries), _blocks(kept, start, chunk.stop))]


def _blocks(kept: list[int], start: int, stop: int) -> list[Block]:
    """The kept rows of a span, in blocks of about equal size."""
    first, last = bisect_left(kept, start), bisect_left(kept, stop)
    count = math.ceil((last - first) / BLOCK_ROWS)
    cuts = [first + (last - first) * at // count for at in range(count + 1)]
    spans = pairwise([start, *(kept[cut] for cut in cuts[1:-1]), stop])
    return list(map(Block, starmap(slice, pairwise(cuts)), starmap(slice, spans)))
