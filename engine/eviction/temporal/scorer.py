"""The 49 parameters, and the watcher that scores rows with them."""

import copy
import json
from importlib.resources import files

import torch
from torch import Tensor, nn

from engine.eviction.reading import Block, Watcher
from engine.eviction.temporal.features import NAMES, Features, Unit
from engine.eviction.watchers import protected
from engine.kv.cache import Cache
from protocol.control import Fact
from protocol.errors import TrialError

# Fewer rows than this may be one sentence, in which nothing need vary.
_ROWS_THAT_SHOULD_VARY = 32


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))


def shipped(unit: Unit) -> dict[str, Tensor]:
    weights = json.loads(files(__package__).joinpath("weights.json").read_bytes())[unit]
    return {name: torch.tensor(values) for name, values in weights.items()}


class Scorer(Watcher):
    def __init__(self, weights: nn.Module, unit: Unit, keep: int, sinks: int, floor: int) -> None:
        self._weights, self._unit, self._sinks, self._floor = weights, unit, sinks, floor
        self._features = Features(unit, keep)
        self._spreads = torch.zeros(4)
        self.needs_logits = unit == "sentence"

    def watch(self, block: Block) -> None:
        self._features = copy.copy(self._features)
        self._features.watch(block)
        self._script = block.script

    def scores(self, cache: Cache) -> list[Tensor]:
        features = self._features.of(cache)
        self._spreads = self._spreads.maximum(features.std(0, correction=0))
        scores = protected(self._weights(features)[:, 0], self._sinks, self._floor)
        return [scores.expand(len(layer.keys), -1) for layer in cache.layers]

    def facts(self) -> dict[str, Fact]:
        """Each feature's greatest standard deviation among the rows that it had to tell apart."""
        spreads = dict(zip(NAMES[self._unit], self._spreads.tolist(), strict=True))
        # In a conversation of several turns, each feature has something to tell apart.
        if len(self._script.source.turns) > 1 and len(self._script) > _ROWS_THAT_SHOULD_VARY:
            for name in (name for name, spread in spreads.items() if not spread > 0):
                raise TrialError(
                    f"temporal's {name} never varied, so it took no part in the scores"
                )
        return {f"{name}_spread": spread for name, spread in spreads.items()}
