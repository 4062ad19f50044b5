"""`baton.compress_text`: a text method, outside any simulated run."""

import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, NoReturn

from pydantic_core import to_jsonable_python

from baton.adapters import adapter_for, plain_tokenizer
from baton.adapters.base import Adapter
from baton.errors import InputError, TrialError
from baton.handoff.artefacts import Artefacts
from baton.labels import parse_label
from baton.lazy import transformers
from baton.methods.given import Given
from baton.models.checkpoint import Checkpoint
from baton.steps.chain import Chain
from baton.steps.context import StepContext
from baton.steps.runner import Runner
from baton.steps.step import Budgeted, FittedStep, Form
from baton.steps.timer import WorkTimer
from baton.study.tasks.messages import Conversation
from baton.study.tasks.rows import Row, parse_row
from baton.text.source import Text, written_out


def compress_text(
    text: str | Sequence[Any] | Mapping[str, Any],
    method: str,
    *,
    question: str | None = None,
    tokenizer: Any = None,
    model: Any = None,
) -> str:
    """What a method that gives text would send of this one.

    Args:
        text: The source: a string, a list of chat messages in OpenAI's or Anthropic's format, or
            a request with `messages`, `system` and `tools`. Turns come back as labelled text.
        method: As the report labels it, such as `retrieve(budget=64)`. A step of your own can be
            named once its class has been defined.
        question: For a query-aware method. Any other never sees it.
        tokenizer: The one that a `budget` is counted in, and the model's own.
        model: A loaded transformers or mlx-lm model, for a method that generates. It is never
            altered.

    Raises:
        InputError: The method gives no text, or needs an argument that was left out.
    """
    source = _as_source(text)
    chain = Chain.from_specs(parse_label(method))
    check_gives_text(chain)
    if chain.aware and question is None:
        raise InputError(f"{method} is query-aware: give `question=`")
    if model is not None and tokenizer is None:
        raise InputError("`model=` needs its `tokenizer=`")
    adapter = None if model is None else adapter_for(model, tokenizer)
    try:
        with adapter.running() if adapter else nullcontext():
            context = _context(chain, method, source, tokenizer, adapter)
            for step in chain.steps:
                step.prepare(context)
            if not source.text.strip():
                return ""
            given: Text = Runner(chain, context).run(question).value
    except TrialError as error:
        raise InputError(str(error)) from error
    return given.text


def _as_source(text: object) -> Text:
    if isinstance(text, str):
        return Text(text=text)
    if not isinstance(text, list | tuple | Mapping):
        kind = type(text).__name__
        raise InputError(f"`text` is a {kind}: expected a string, or a list of chat messages")
    # The APIs' own packages return messages as pydantic models.
    request = to_jsonable_python(
        dict(text) if isinstance(text, Mapping) else {"messages": text}, fallback=repr
    )
    written, outline = written_out(parse_row(Conversation, Row("`text`", request)).turns)
    return Text(text=written, turns=outline)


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
    if isinstance(chain.steps[0], Given):
        raise InputError("given sends a hand-off that a task has ready, so there is nothing to run")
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
