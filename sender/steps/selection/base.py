"""What the selection rules share. A rule supplies scores; budgets and gathering are done here."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

from sender.step import Budgeted, Form

if TYPE_CHECKING:
    from torch import Tensor

    from engine.kv.cache import Cache
    from sender.desk import Desk


class Selection(Budgeted):
    takes = gives = Form.CACHE

    @abstractmethod
    def scores(self, cache: Cache, keep: int, desk: Desk) -> list[Tensor]:
        """For each layer, [kv_heads, rows]: the highest are kept."""

    def quotas(self, cache: Cache, keep: int, desk: Desk) -> list[int]:
        """The rows that each layer's heads keep. Their mean must not pass `keep`."""
        return [keep] * len(cache.layers)

    def apply(self, cache: Cache, desk: Desk) -> Cache:
        keep = desk.allowance(self.budget)
        scores, quotas = self.scores(cache, keep, desk), self.quotas(cache, keep, desk)
        layers = [
            layer.take(score.argsort(descending=True, stable=True)[:, :quota].sort().values)
            for layer, score, quota in zip(cache.layers, scores, quotas, strict=True)
        ]
        desk.note(self, mean_rows=sum(layer.rows for layer in layers) / len(layers))
        return cache.with_layers(layers)
