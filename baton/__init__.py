"""Baton: find out what one language-model agent should send another, and then send it.

`CacheCodec` hands over a KV cache, and `compress_text` hands over text. `Step` and its relatives
are for writing a method of your own. Each name is imported on first use, so that importing this
package takes no time.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from baton.errors import BatonError, InputError, MismatchError, TrialError

if TYPE_CHECKING:
    from baton.fitting.artefact import Artefact
    from baton.fitting.context import FitContext
    from baton.handoff.cache_codec import CacheCodec
    from baton.handoff.text import compress_text
    from baton.kv.cache import Cache
    from baton.selection.scorer import Scorer
    from baton.selection.step import Selection
    from baton.steps.context import StepContext
    from baton.steps.step import Budgeted, FittedStep, Form, MaybeAware, Payload, Step, Trait
    from baton.study.scorers import reply_scorer
    from baton.text.sentences import sentence_spans
    from baton.text.source import Text

__all__ = [
    "Artefact",
    "BatonError",
    "Budgeted",
    "Cache",
    "CacheCodec",
    "FitContext",
    "FittedStep",
    "Form",
    "InputError",
    "MaybeAware",
    "MismatchError",
    "Payload",
    "Scorer",
    "Selection",
    "Step",
    "StepContext",
    "Text",
    "Trait",
    "TrialError",
    "compress_text",
    "reply_scorer",
    "sentence_spans",
]

_NAMES_BY_MODULE = {
    "fitting.artefact": ["Artefact"],
    "fitting.context": ["FitContext"],
    "handoff.cache_codec": ["CacheCodec"],
    "handoff.text": ["compress_text"],
    "kv.cache": ["Cache"],
    "selection.scorer": ["Scorer"],
    "selection.step": ["Selection"],
    "steps.context": ["StepContext"],
    "steps.step": ["Budgeted", "FittedStep", "Form", "MaybeAware", "Payload", "Step", "Trait"],
    "study.scorers": ["reply_scorer"],
    "text.sentences": ["sentence_spans"],
    "text.source": ["Text"],
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
