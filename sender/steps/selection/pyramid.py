from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from sender.steps.selection.snapkv import SnapKV

if TYPE_CHECKING:
    from engine.kv.cache import Cache
    from sender.desk import Desk
    from sender.evicting import Reading


class Pyramid(SnapKV):
    """SnapKV with more rows for lower layers, by PyramidKV's budget rule (Cai et al., 2024)."""

    name = "pyramid"
    wp30 = "B6"

    def quotas(self, cache: Cache, keep: int, desk: Desk) -> list[int]:
        held = [layer.rows for layer in cache.layers]
        return pyramid_quotas(keep, min(self.window, keep), held)

    def apply(self, read: Reading | Cache, desk: Desk) -> Cache:
        kept = super().apply(read, desk)
        rows = [layer.rows for layer in kept.layers]
        whole = rows.count(len(kept.script or ()))
        desk.note(self, layers_kept_whole=whole, uniform=len(set(rows)) == 1)
        return kept


def pyramid_quotas(keep: int, window: int, held: Sequence[int]) -> list[int]:
    """Rows for each layer, falling in a straight line, and summing to exactly what is allowed."""
    base, depth = keep - window, max(len(held) - 1, 1)
    least = base // 20
    most = 2 * base - least
    wanted = [most - (most - least) * layer / depth + window for layer in range(len(held))]
    # A layer that wants more rows than it holds passes the excess on, in proportion.
    left, weight = float(min(keep * len(held), sum(held))), sum(wanted)
    shares = [0.0] * len(held)
    for layer in sorted(range(len(held)), key=lambda layer: held[layer] / wanted[layer]):
        shares[layer] = min(held[layer], left * wanted[layer] / weight)
        left, weight = left - shares[layer], weight - wanted[layer]
    # Rounding the running total keeps the sum exact.
    totals = [int(total + 0.5 + 1e-6) for total in accumulate(shares, initial=0.0)]
    return [after - before for before, after in pairwise(totals)]
