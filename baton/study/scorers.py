"""A user's own way to score replies, which a plugin defines and a scenario names in `scorer:`."""

from collections.abc import Callable
from numbers import Real

import numpy as np

from baton.errors import InputError, unknown
from baton.plugins import describe_crash
from baton.study.judging import Mark
from baton.study.tasks.document import Question

ReplyScorer = Callable[[str, Question, str], float]

registry: dict[str, ReplyScorer] = {}


def reply_scorer(function: ReplyScorer) -> ReplyScorer:
    """Register `function(reply, question, source)`, which returns 0 to 1, under its own name."""
    registry[function.__name__] = function
    return function


def find_scorer(name: str) -> ReplyScorer:
    """The registered scorer of this name."""
    if not registry:
        raise InputError(f"there is no scorer {name}: name the file that defines it with --plugin")
    if name not in registry:
        raise InputError(unknown("scorer", name, registry))
    return registry[name]


def mark_with(scorer: ReplyScorer, reply: str, question: Question, source: str) -> Mark:
    """The scorer's mark. A crash, or a result that is no score, fails this reply alone."""
    try:
        score: object = scorer(reply, question, source)
    except Exception as error:
        return Mark(error=describe_crash(error))
    if isinstance(score, Real | np.bool_) and 0 <= float(score) <= 1:
        return Mark(float(score))
    return Mark(error=f"the scorer {scorer.__name__} returned {score!r:.80}, and not 0 to 1")
