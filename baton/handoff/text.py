"""`baton.compress_text`: a text method, outside any simulated run."""

import time
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, NoReturn

from baton.adapters import adapter_for, plain_tokenizer
from baton.adapters.base import Adapter
from baton.errors import InputError, TrialError
from baton.handoff.artefacts import Artefacts
from baton.labels import parse_label
from baton.lazy import transformers
from baton.models.checkpoint import Checkpoint
from baton.steps.chain import Chain
from baton.steps.context import StepContext
from baton.steps.runner import Runner
from baton.steps.step import Budgeted, FittedStep, Form
from baton.steps.timer import WorkTimer
from baton.text.source import Text


def compress_text(
    text: str,
    method: str,
    *,
    question: str | None = None,
    tokenizer: Any = None,
    model: Any = None,
) -> str:
    """What a method that gives text would send of this one.

    Args:
        text: The source.
        method: As the report labels it, such as `retrieve(budget=64)`. A step of your own can be
            named once its class has been defined.
        question: For a query-aware method. Any other never sees it.
        tokenizer: The one that a `budget` is counted in, and the model's own.
        model: A loaded transformers or mlx-lm model, for a method that generates. It is never
            altered.

    Raises:
        InputError: The method gives no text, or needs an argument that was left out.
    """
    if not isinstance(text, str):
        raise InputError(f"`text` is a {type(text).__name__}: expected a string")
    chain = Chain.from_specs(parse_label(method))
    check_gives_text(chain)
    if chain.aware and question is None:
        raise InputError(f"{method} is query-aware: give `question=`")
    if model is not None and tokenizer is None:
        raise InputError("`model=` needs its `tokenizer=`")
    adapter = None if model is None else adapter_for(model, tokenizer)
    try:
        with adapter.running() if adapter else nullcontext():
            context = _context(chain, method, Text(text=text), tokenizer, adapter)
            for step in chain.steps:
                step.prepare(context)
            if not text.strip():
                return ""
            given: Text = Runner(chain, context).run(question).value
    except TrialError as error:
        raise InputError(str(error)) from error
    return given.text


class _Missing:
    """Stands for an argument that was left out, until a step turns out to need it."""

    def __init__(self, method: str, argument: str) -> None:
        self._message = f"{method} needs `{argument}=`"

    def __getattr__(self, name: str) -> NoReturn:
        raise InputError(self._message)


def check_gives_text(chain: Chain) -> None:
    """Refuse a method that `compress_text` cannot run."""
    if chain.sends_cache:
        raise InputError("this method sends a KV cache, and not text: `baton.CacheCodec` runs it")
    if (last := chain.steps[-1]).gives is not Form.TEXT:
        raise InputError(f"{last.name} gives {last.gives.value} for a simulated link, and not text")
    if chain.sources_needed > 1:
        raise InputError("this method needs a task of several documents")


def _context(
    chain: Chain, method: str, source: Text, tokenizer: Any, adapter: Adapter | None
) -> StepContext:
    sender: Any = _Missing(method, "model")
    counter: Any = _Missing(method, "tokenizer")
    artefacts = {}
    if adapter:
        sender, counter = adapter.model, adapter.model.checkpoint
        artefacts = Artefacts(chain, adapter, calibration=None, artefact=None).by_recipe
    elif any(isinstance(step, FittedStep) for step in chain.steps):
        raise InputError(f"{method} is fitted for a model: give `model=`")
    elif tokenizer is not None:
        counter = _checkpoint_of(plain_tokenizer(tokenizer))
    is_share = any(isinstance(step, Budgeted) and step.budget.is_share for step in chain.steps)
    return StepContext(
        sender,
        counter,
        WorkTimer(time.perf_counter),
        artefacts=artefacts,
        sources=(source,),
        source_tokens=counter.source_length(source.text) if is_share else 0,
    )


@lru_cache(maxsize=2)
def _checkpoint_of(tokenizer: Any) -> Checkpoint:
    """A tokenizer with no model, kept for what steps have loaded beside it."""
    return Checkpoint(tokenizer.name_or_path, tokenizer, transformers.PreTrainedConfig())
