"""`random`: the control for every selection."""

import zlib
from dataclasses import replace

from pydantic import NonNegativeInt

from baton.kv.cache import Cache
from baton.lazy import Tensor, torch
from baton.selection.scorer import by_row
from baton.selection.step import Reading, Selection
from baton.steps.context import StepContext
from baton.steps.step import Trait


class Random(Selection):
    """Keep random tokens of the KV cache. Even the prompt's prefix, with its sinks, is left out."""

    name = "random"
    wp30 = "B4"
    fidelity = "control"
    needs = (Trait.SAME_TOKENS,)

    seed: NonNegativeInt = 0
    """Changes which tokens are drawn."""

    def scores(self, cache: Cache, keep: int, context: StepContext) -> list[Tensor]:
        """One draw for each token, which all heads share."""
        origins = cache.layers[0].origins
        assert origins is not None
        # The source is mixed in so that documents do not all lose the same positions.
        seed = zlib.crc32(f"{self.seed} {context.source.text}".encode())
        draws = torch.rand(int(origins.max()) + 1, generator=torch.Generator().manual_seed(seed))
        return by_row(cache, draws)

    def apply(self, read: Reading | Cache, context: StepContext) -> Cache:
        """The kept rows, with nothing before them."""
        return replace(super().apply(read, context), prefix=())
