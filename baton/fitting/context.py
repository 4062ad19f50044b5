"""What fitting has to work with: the two models, and calibration text cut into windows."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, cycle, islice, zip_longest
from typing import TypeVar

from baton.errors import InputError
from baton.fitting.calibration_prompts import ENGLISH, FORMS, LANGUAGES
from baton.fitting.checkpoint import FitCheckpoint
from baton.kv.cache import Cache
from baton.lazy import torch
from baton.models.checkpoint import Checkpoint
from baton.models.decoding import Sampler, decode
from baton.models.model import Model
from baton.models.prompt import prompt_for
from baton.models.spec import Style
from baton.progress import Countdown
from baton.text.source import Role, Text

Item = TypeVar("Item")

WINDOW_TOKENS = 512
_SAMPLE_TOKENS = 96
_SAMPLE_BATCH = 64
_MOST_SAMPLED_TOKENS = 16384
# Two parts English to one of other languages and one of code and data.
_OPENINGS = tuple(
    chain.from_iterable(zip(ENGLISH, LANGUAGES * 2, ENGLISH[::-1], FORMS * 2, strict=False))
)


class FitContext:
    """The argument of a step's `fit`. Its models run on torch, and are loaded when first used."""

    saved: FitCheckpoint
    """What the present fit has done so far, from which an interrupted one goes on."""

    def __init__(
        self,
        load: Callable[[Role, bool], Model],
        checkpoints: Mapping[Role, Checkpoint],
        calibration: Sequence[Text],
        say: Callable[[str], None],
    ) -> None:
        """`load` gives a role's model, through which gradients must flow if its flag is set."""
        self.checkpoints = checkpoints
        self.calibration = calibration
        self.prompt = prompt_for(checkpoints["receiver"], Style())
        self.say = say
        """Tells the user what the fit is doing."""
        self._load = load
        self._models: dict[tuple[Role, bool], Model] = {}
        self._sampled = cache(self._sample)

    @property
    def sender(self) -> Model:
        """The sender's model."""
        if self.checkpoints["sender"] is self.checkpoints["receiver"]:
            return self.receiver
        return self._model("sender", gradients=False)

    @property
    def receiver(self) -> Model:
        """The receiver's model."""
        return self._model("receiver", gradients=False)

    @property
    def differentiable_receiver(self) -> Model:
        """The same, with gradients flowing from its logits back into a cache."""
        return self._model("receiver", gradients=True)

    def unload(self) -> None:
        """Free the memory of the models that were loaded for this fit."""
        self._models.clear()
        gc.collect()

    def read(self, model: Model, ids: Sequence[int]) -> Cache:
        """The rows of a text that follows the prefix of the receiver's prompt."""
        prefix = model.prefix(tuple(self.prompt.prefix))
        model.checkpoint.check_cache_fits("calibration", len(self.prompt.prefix) + len(ids))
        rows = model.extend(prefix, ids)[-1]
        assert isinstance(rows, Cache)
        return replace(rows, prefix=prefix)

    def affordable(self, tokens: int) -> int:
        """Text that the model must write itself is slow to make, so less of it is used."""
        return tokens if self.calibration else min(tokens, _MOST_SAMPLED_TOKENS)

    def windows(self, tokens: int, size: int = WINDOW_TOKENS) -> list[list[int]]:
        """About this many tokens, taken from each calibration text in turn, or sampled."""
        if not self.calibration:
            return self._cut(self.written(_OPENINGS, tokens), size)
        encode = self.checkpoints["receiver"].encode
        texts = [self._cut(encode(each.text), size) for each in self.calibration]
        windows, total = [], 0
        for window in filter(None, chain.from_iterable(zip_longest(*texts))):
            windows.append(window)
            if (total := total + len(window)) >= tokens:
                break
        if not windows:
            raise InputError("the calibration text is empty")
        return windows

    def written(self, openings: Sequence[str], tokens: int) -> list[int]:
        """About this many tokens that the receiver's model writes, from each opening in turn."""
        return self._sampled(tuple(openings), tokens)

    def track(
        self, items: Sequence[Item], doing: str, work: Callable[[Item], int] = lambda _: 1
    ) -> Iterator[Item]:
        """The items, with progress reported before each. Each takes time as its `work` does."""
        countdown, worked = Countdown(sum(map(work, items))), 0
        for done, item in enumerate(items):
            self.say(f"{doing}: {done} of {len(items)}{countdown.remark(worked)}")
            yield item
            worked += work(item)

    def _model(self, role: Role, gradients: bool) -> Model:
        gradients = gradients or (role, True) in self._models
        if (role, gradients) not in self._models:
            if gradients:  # It stands in for the others, and may need their memory.
                self.unload()
            self._models[role, gradients] = self._load(role, gradients)
        return self._models[role, gradients]

    def _sample(self, openings: tuple[str, ...], tokens: int) -> list[int]:
        model, generator = self.receiver, torch.Generator().manual_seed(len(openings))
        prefix, ends = model.prefix(tuple(self.prompt.prefix)), model.checkpoint.end_tokens
        starts = _enough(map(model.checkpoint.encode, cycle(openings)), tokens)
        texts: list[list[int]] = []
        countdown = Countdown(tokens)
        while prompts := list(islice(starts, _SAMPLE_BATCH)):
            writers = [Sampler(_SAMPLE_TOKENS, ends, generator) for _ in prompts]
            for _ in decode(model.open([prefix] * len(prompts)), prompts, writers):
                written = sum(map(len, texts)) + sum(len(writer.tokens) for writer in writers)
                so_far = f"{written:,} of about {tokens:,} tokens"
                self.say(f"writing calibration text: {so_far}{countdown.remark(written)}")
            texts += [start + each.tokens for start, each in zip(prompts, writers, strict=True)]
        return list(chain.from_iterable(texts))

    def _cut(self, ids: list[int], size: int) -> list[list[int]]:
        """Windows, without any token that the sender's model lacks."""
        lacking = (
            self.checkpoints["receiver"].vocabulary.keys() - self.checkpoints["sender"].vocabulary
        )
        ids = [token for token in ids if token not in lacking]
        return [ids[start : start + size] for start in range(0, len(ids), size)]


def _enough(openings: Iterator[list[int]], tokens: int) -> Iterator[list[int]]:
    """As many openings as make so many tokens, with what will be written after each."""
    while tokens > 0:
        yield (opening := next(openings))
        tokens -= len(opening) + _SAMPLE_TOKENS
