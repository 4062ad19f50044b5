"""`h2o`: H2O (Zhang et al., 2023, https://arxiv.org/abs/2306.14048)."""

from baton.kv.cache import Cache
from baton.lazy import Tensor
from baton.selection.blocks import TokenBlock
from baton.selection.scorer import Scorer, by_row, grown, protected
from baton.selection.step import Selection
from baton.steps.budget import Portion
from baton.steps.context import StepContext
from baton.steps.step import MaybeAware, Trait


class HeavyHitters(Selection, MaybeAware):
    """Keep each head's newest tokens, and those that have had the most attention so far (H2O).

    Departures: a head's group of queries is summed, and eviction follows a block and not a token.
    """

    name = "h2o"
    fidelity = "adapted"
    needs = (Trait.UNREAD,)
    spoils = (Trait.SAME_TOKENS,)

    recent: Portion = Portion.parse("50%")
    """The newest tokens, which are always kept: a count, or a share of the budget."""

    def scorer(self, keep: int, context: StepContext) -> Scorer:
        """Accumulated attention."""
        return AttentionSums(self.recent.of(keep))


class AttentionSums(Scorer):
    """Scores rows by all the attention that they have had, and keeps the `newest`."""

    def __init__(self, newest: int) -> None:
        self._newest = newest
        self._sums: Tensor | None = None
        """[layers, kv_heads, tokens]"""

    def observe(self, block: TokenBlock) -> None:
        """Add the block's attention to each token's sum."""
        received = [block.attention(at).sum((1, 2)) for at in range(len(block.queries))]
        latest = received[0].new_zeros(len(received), len(received[0]), block.span.stop)
        for by_token, layer, weights in zip(latest, block.cache.layers, received, strict=True):
            assert layer.origins is not None
            by_token.scatter_add_(1, layer.origins, weights)
        self._sums = grown(self._sums, latest) + latest

    def scores(self, cache: Cache) -> list[Tensor]:
        """The sums of the rows that are still held."""
        assert self._sums is not None
        return [protected(sums, 0, self._newest) for sums in by_row(cache, self._sums)]
