"""`pyramid`: PyramidKV (Cai et al., 2024, https://arxiv.org/abs/2406.02069)."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from baton.kv.cache import Cache
from baton.lazy import Tensor
from baton.methods.snapkv import SnapKV
from baton.selection.allocation import Quotas, quotas_by_layer
from baton.selection.step import Reading
from baton.steps.context import StepContext
from baton.steps.step import Trait


class Pyramid(SnapKV):
    """Select as SnapKV does, but keep more tokens in the lower layers (PyramidKV)."""

    name = "pyramid"
    wp30 = "B6"
    spoils = (Trait.SAME_TOKENS, Trait.EVEN_LAYERS)

    def quotas(self, cache: Cache, scores: list[Tensor], keep: int) -> Quotas:
        """Rows for each head, falling from the first layer to the last."""
        held = [layer.rows for layer in cache.layers]
        return quotas_by_layer(cache, pyramid_quotas(keep, min(self.window, keep), held))

    def apply(self, read: Reading | Cache, context: StepContext) -> Cache:
        """Select, and note how many layers were allowed more rows than the text has."""
        kept = super().apply(read, context)
        rows = [layer.rows for layer in kept.layers]
        whole = rows.count(len(kept.tokenized or ()))
        context.note(self, layers_kept_whole=whole, uniform=len(set(rows)) == 1)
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
