"""Questions about a calibration window, with answers, that need no labels."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from engine.fitting.cloze import draw_cloze
from engine.kv.cache import Context
from engine.model import Model
from engine.text.prompt import Prompt

_ANSWER_TOKENS = 8
_RECITED_TOKENS = 24


class Item(NamedTuple):
    prompt: list[int]
    answer: list[int]


def cloze_items(
    model: Model, prompt: Prompt, window: Sequence[int], count: int, seed: int
) -> list[Item]:
    generator, checkpoint = random.Random(seed), model.checkpoint
    clozes = [draw_cloze(checkpoint.decode(window), generator) for _ in range(count)]
    return [
        Item(prompt.question(question), checkpoint.encode(f'{answer}"')[:_ANSWER_TOKENS])
        for question, answer in clozes
    ]


def recital_items(window: Sequence[int], count: int, seed: int) -> list[Item]:
    """Stretches of the window to be read again, so that every token of them draws on its rows."""
    generator = random.Random(seed)
    starts = (generator.randrange(max(len(window) - _RECITED_TOKENS, 1)) for _ in range(count))
    return [running_item(window[start : start + _RECITED_TOKENS]) for start in starts]


def running_item(run: Sequence[int]) -> Item:
    """Plain text, each token of which is predicted from those before it."""
    return Item(list(run[:1]), list(run[1:] or run))


def answer_logits(model: Model, context: Context, items: Sequence[Item]) -> Tensor:
    """[tokens, vocabulary]: what predicts each token of each answer, teacher-forced."""
    session = model.open([context] * len(items))
    if leads := {at: item.prompt[:-1] for at, item in enumerate(items) if item.prompt[:-1]}:
        session.feed(leads)
    answers = {at: [item.prompt[-1], *item.answer[:-1]] for at, item in enumerate(items)}
    return session.feed(answers, every=True).float()


def divergence(model: Model, teacher: Context, learner: Context, items: Sequence[Item]) -> Tensor:
    """The mean KL between the model's answers after one context and after the other."""
    taught, learnt = (answer_logits(model, c, items).log_softmax(-1) for c in (teacher, learner))
    return functional.kl_div(learnt, taught, reduction="batchmean", log_target=True)
