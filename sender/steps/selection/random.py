from __future__ import annotations

import zlib
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import NonNegativeInt

from sender.step import Trait
from sender.steps.selection.base import Selection

if TYPE_CHECKING:
    from torch import Tensor

    from engine.kv.cache import Cache
    from sender.desk import Desk
    from sender.evicting import Reading


class Random(Selection):
    """Keep rows drawn uniformly, with no sinks: the receiver leaves out its opening too."""

    name = "random"
    wp30 = "B4"
    fidelity = "control"
    needs = (Trait.SAME_TOKENS,)

    seed: NonNegativeInt = 0

    def scores(self, cache: Cache, keep: int, desk: Desk) -> list[Tensor]:
        import torch

        from engine.eviction.reading import by_row

        origins = cache.layers[0].origins
        assert origins is not None
        # The source is mixed in so that documents do not all lose the same positions.
        seed = zlib.crc32(f"{self.seed} {desk.source.text}".encode())
        draws = torch.rand(int(origins.max()) + 1, generator=torch.Generator().manual_seed(seed))
        return by_row(cache, draws)

    def apply(self, read: Reading | Cache, desk: Desk) -> Cache:
        return replace(super().apply(read, desk), after_opening=False)
