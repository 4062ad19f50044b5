"""What a method does, and the lines that run it in a user's own program, for the report."""

import inspect
from collections.abc import Sequence

from baton.errors import InputError
from baton.handoff.encoding import check_stock_readable
from baton.handoff.text import check_gives_text
from baton.labels import StepSpec
from baton.methods.lossless import Gzip, Zstd
from baton.observations import Usage
from baton.steps.chain import Chain
from baton.steps.step import Budgeted, FittedStep, Size, Step

_ANY_SIZE = Size(tokens=1000, bytes_per_token=4, source_tokens=1000, receiver_row_bytes=1000)


def usage_of(specs: Sequence[StepSpec]) -> Usage:
    """How to explain and apply a method whose steps are known. Others raise `InputError`."""
    chain = Chain.from_specs(specs)
    about = " ".join(filter(None, map(_summary, chain.steps)))
    known = {"about": about, "is_plugin": any(map(_is_plugin, chain.steps))}
    try:
        if chain.sends_cache:
            for step in chain.steps:
                check_stock_readable(step)
            return Usage(runs_in="CacheCodec", loads="model").model_copy(update=known)
        return _text_usage(specs, chain).model_copy(update=known)
    except InputError as error:
        return Usage(about=about, refusal=str(error))


def _summary(step: Step) -> str:
    """The first paragraph of its docstring."""
    return " ".join(inspect.cleandoc(type(step).__doc__ or "").partition("\n\n")[0].split())


def _text_usage(specs: Sequence[StepSpec], chain: Chain) -> Usage:
    *before, last = chain.steps
    if isinstance(last, Gzip | Zstd):
        earlier = usage_of(specs[:-1]) if before else Usage()
        return earlier.model_copy(update={"compression": (last.codec, last.level)})
    check_gives_text(chain)
    if chain.estimate(_ANY_SIZE, 0).sender_tokens_in or any(map(_may_use_model, chain.steps)):
        return Usage(runs_in="compress_text", loads="model")
    has_budget = any(isinstance(step, Budgeted) for step in chain.steps)
    return Usage(runs_in="compress_text", loads="tokenizer" if has_budget else None)


def _may_use_model(step: Step) -> bool:
    """A plugin need not say in its estimate that it does."""
    return isinstance(step, FittedStep) or _is_plugin(step)


def _is_plugin(step: Step) -> bool:
    return not type(step).__module__.startswith("baton.")
