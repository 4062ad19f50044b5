"""`recent`: after StreamingLLM (Xiao et al., 2023, https://arxiv.org/abs/2309.17453)."""

from pydantic import NonNegativeInt

from baton.kv.cache import Cache, next_position
from baton.kv.rows import renumber
from baton.lazy import Tensor, torch
from baton.selection.step import Selection
from baton.steps.context import StepContext
from baton.steps.step import MaybeAware, Trait


class Recent(Selection, MaybeAware):
    """Keep the KV cache's first few tokens, its attention sinks, and the newest (StreamingLLM).

    Departure: rows keep their positions, which leaves a gap, unless `renumber` is set.
    """

    name = "recent"
    wp30 = "B3"
    fidelity = "inspired"
    needs = (Trait.OWN_CACHE, Trait.SAME_TOKENS)

    sinks: NonNegativeInt = 4
    """How many of the first tokens are kept as attention sinks."""
    renumber: bool = False
    """Whether the kept tokens get consecutive positions, as in StreamingLLM."""

    def reads_question_in(self, of_conversation: bool) -> bool:
        """Whenever it is aware, since the question's tokens are then the newest rows."""
        return self.aware

    def scores(self, cache: Cache, keep: int, context: StepContext) -> list[Tensor]:
        """Later is higher, and the sinks are highest."""
        heads, rows, _ = cache.layers[0].keys.shape
        order = torch.arange(rows, dtype=torch.float32)
        order[: min(self.sinks, keep - 1)] = torch.inf
        return [order.expand(heads, rows)] * len(cache.layers)

    def select(self, cache: Cache, scores: list[Tensor], context: StepContext) -> Cache:
        """The kept rows, moved together if `renumber` is set."""
        kept = super().select(cache, scores, context)
        if not self.renumber:
            return kept
        return renumber(kept, next_position(context.prefix), context.checkpoint.rope)
