"""What fitting has to work with: the two models, and calibration text cut into windows."""

import gc
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, islice, zip_longest
from typing import TypeVar

import torch

from engine.checkpoint import Checkpoint
from engine.decoding import Sampler, decode
from engine.fitting.notebook import Notebook
from engine.fitting.seeds import SEEDS
from engine.kv.cache import Cache, Context
from engine.model import Model
from engine.text.prompt import Prompt
from protocol.control import ModelSpec, Passage, Style
from protocol.errors import InputError
from protocol.messages import Text

Item = TypeVar("Item")

WINDOW_TOKENS = 512
_SAMPLE_TOKENS = 128
_SAMPLE_BATCH = 64
_MOST_SAMPLED_TOKENS = 16384


class Workshop:
    notebook: Notebook
    """That of the artefact being fitted."""

    def __init__(
        self,
        sender: ModelSpec,
        receiver: ModelSpec,
        calibration: Sequence[Passage],
        report: Callable[[str], None],
    ) -> None:
        self._specs = sender, receiver
        self._calibration = calibration
        self._report = report
        self._models: dict[tuple[ModelSpec, bool], Model] = {}
        self._opening = cache(lambda model: model.extend((), self.prompt.opening))
        self.receiver_checkpoint = Checkpoint(receiver)
        self.prompt = Prompt(self.receiver_checkpoint, Style())
        self.receiver_shape = self.receiver_checkpoint.shape
        self.conversations = [Text(**each.model_dump()) for each in calibration if each.turns]
        self._sampled = cache(self._sample)

    @property
    def sender(self) -> Model:
        return self._load(self._specs[0], gradients=False)

    @property
    def receiver(self) -> Model:
        return self._load(self._specs[1], gradients=False)

    @property
    def differentiable_receiver(self) -> Model:
        return self._load(self._specs[1], gradients=True)

    def unload(self) -> None:
        self._models.clear()
        self._opening.cache_clear()
        gc.collect()

    def read(self, model: Model, ids: Sequence[int]) -> tuple[Context, Cache]:
        """The receiver's opening, and the rows of a text that follows it."""
        *opening, rows = model.extend(self._opening(model), ids)
        assert isinstance(rows, Cache)
        return tuple(opening), rows

    def affordable(self, tokens: int) -> int:
        """Text that the model must write itself is slow to make, so less of it is used."""
        return tokens if self._calibration else min(tokens, _MOST_SAMPLED_TOKENS)

    def windows(self, tokens: int, size: int = WINDOW_TOKENS) -> list[list[int]]:
        """About this many tokens, taken from each calibration text in turn, or sampled."""
        if not self._calibration:
            return _cut(self._sampled(tokens), size)
        texts = [
            _cut(self.receiver_checkpoint.encode(each.text), size) for each in self._calibration
        ]
        windows, total = [], 0
        for window in filter(None, chain.from_iterable(zip_longest(*texts))):
            windows.append(window)
            if (total := total + len(window)) >= tokens:
                break
        if not windows:
            raise InputError("the calibration text is empty")
        return windows

    def track(self, items: Sequence[Item], doing: str) -> Iterator[Item]:
        for done, item in enumerate(items):
            self._report(f"{doing}: {done} of {len(items)}")
            yield item

    def say(self, doing: str) -> None:
        self._report(doing)

    def _load(self, spec: ModelSpec, gradients: bool) -> Model:
        if (spec, gradients) not in self._models:
            if gradients:  # It stands in for the others, and may need their memory.
                self.unload()
            self._models[spec, gradients] = Model(spec, gradients)
        return self._models[spec, gradients]

    def _sample(self, tokens: int) -> list[int]:
        """Text that the receiver's model writes itself, from openings of many kinds."""
        model, generator = self.receiver, torch.Generator().manual_seed(0)
        opening = self._opening(model)
        count = -(-tokens // _SAMPLE_TOKENS)
        seeds = iter(model.checkpoint.encode(SEEDS[at % len(SEEDS)]) for at in range(count))
        texts: list[list[int]] = []
        while prompts := list(islice(seeds, _SAMPLE_BATCH)):
            ends = model.checkpoint.end_tokens
            writers = [Sampler(_SAMPLE_TOKENS, ends, generator) for _ in prompts]
            for _ in decode(model.open([opening] * len(prompts)), prompts, writers):
                written = sum(map(len, texts)) + sum(len(writer.tokens) for writer in writers)
                self._report(f"writing calibration text: {written:,} of {tokens:,} tokens")
            texts += [seed + writer.tokens for seed, writer in zip(prompts, writers, strict=True)]
        return list(chain.from_iterable(texts))


def _cut(ids: list[int], size: int) -> list[list[int]]:
    return [ids[start : start + size] for start in range(0, len(ids), size)]
