"""A step: frozen settings, what it takes and gives, and one function. Steps chain into methods."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import marshal
import pkgutil
import sys
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

from pydantic import AfterValidator

from baton.observations import Caps
from baton.plugins import plugin_digest
from baton.record import Record
from baton.segment import Segment
from baton.steps.budget import Budget
from baton.text.source import Role, Text

if TYPE_CHECKING:
    from baton.fitting.artefact import Artefact
    from baton.fitting.context import FitContext
    from baton.steps.context import StepContext

Fidelity = Literal["faithful", "adapted", "inspired", "custom", "control"]

_METHODS = "baton.methods"


class Form(Enum):
    """What passes between steps: a `Text`, a `Cache` or a `Payload`."""

    TEXT = "text"
    CACHE = "a cache"
    PAYLOAD = "a payload"


class Trait(Enum):
    """What a step may need of its input, and an earlier step may have spoiled."""

    WHOLE_SOURCE = "the source as it was given"
    OWN_CACHE = "a cache that the sender's own model can read"
    SAME_TOKENS = "the same tokens in every head and layer"
    EVEN_HEADS = "heads of equal length, with no bias"
    EVEN_LAYERS = "layers of equal length"
    ONLY_TOKENS = "only rows that stand for tokens of the text"
    UNREAD = "text that has not been made a cache yet"


@dataclass(frozen=True)
class Payload:
    """What is sent, in the order in which the receiver reads it."""

    segments: Iterable[Segment]
    spans: Mapping[int, str] = field(default_factory=dict)
    """What the receiver may look up afterwards, by reference."""


@dataclass(frozen=True)
class Size:
    """The rough size of what passes between steps, for a dry run."""

    tokens: float
    bytes_per_token: float
    source_tokens: int
    receiver_row_bytes: int
    layers: int = 0
    table_bytes: float = 0
    """What a transfer takes whatever its length."""
    sender_tokens_in: float = 0
    sender_tokens_out: float = 0
    """These two are what the steps so far have had the sender's model read and write."""
    is_answer: bool = False
    """Whether it is the answer itself, so that the receiver's model is not run."""

    @property
    def bytes(self) -> float:
        """What sending it takes."""
        return self.tokens * self.bytes_per_token + self.table_bytes

    def rewritten(self, tokens: float, request_tokens: int) -> Size:
        """The size of what the sender's model writes, once it has read this and a request."""
        return replace(
            self,
            tokens=tokens,
            sender_tokens_in=self.sender_tokens_in + self.tokens + request_tokens,
            sender_tokens_out=self.sender_tokens_out + tokens,
        )


class Step(Record):
    """One step of a method. Its fields are its settings, and giving it a `name` registers it."""

    name: ClassVar[str]
    takes: ClassVar[Form] = Form.TEXT
    gives: ClassVar[Form] = Form.TEXT
    wp30: ClassVar[str] = ""
    """Its id in WP30, an earlier comparison of hand-offs, if it has one."""
    fidelity: ClassVar[Fidelity] = "custom"
    """How closely it follows a published method. docs/methods.md defines the labels."""
    is_experimental: ClassVar[bool] = False
    """Whether it runs, but has not yet shown that it is worth using."""
    needs: ClassVar[tuple[Trait, ...]] = ()
    spoils: ClassVar[tuple[Trait, ...]] = ()
    changes_rows: ClassVar[bool] = False
    """Whether it drops or appends rows, which cannot be done once the question is among them."""
    keeps_turns: ClassVar[bool] = False
    """Whether a conversation that it is given is still one afterwards."""
    sources_needed: ClassVar[int] = 1
    """How many of the task's documents it must find in `context.sources`."""
    runs_on_gpu: ClassVar[bool] = False
    """Whether a codec computes on the back end's `codec_device`, even if the cache is elsewhere."""
    is_hand_off: ClassVar[bool] = True
    """False for a control that hands the source to nobody, and so cannot win a verdict."""

    registry: ClassVar[dict[str, type[Step]]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            return
        taken = cls.registry if _is_bundled(cls) else known_steps()
        # Defining a class again, as a notebook's cell does, replaces it.
        if _qualified_name(taken.get(cls.name, cls)) != _qualified_name(cls):
            raise ValueError(f"there is already a step called {cls.name}")
        cls.registry[cls.name] = cls

    @abstractmethod
    def apply(self, value: Any, context: StepContext, /) -> Any:
        """Turn what `read` returned into what the step gives, leaving the input as it was."""

    def read(self, value: Any, context: StepContext, /) -> Any:
        """The work on the input that needs no question. By default, any prefill that is due."""
        if self.takes is Form.CACHE and isinstance(value, Text):
            return context.prefill(value)
        return value

    def prepare(self, context: StepContext, /) -> None:
        """Once, before anything is timed: load what is needed, or refuse these models."""

    @property
    def reads_question(self) -> bool:
        """Whether the step is query-aware, and so makes a transfer for each question."""
        return False

    def reads_question_in(self, of_conversation: bool) -> bool:
        """Whether it prefills the question into its cache, of a conversation or a document."""
        return False

    @property
    def downloads(self) -> tuple[str, ...]:
        """Other models that the step loads, so that a run can fetch them before it starts."""
        return ()

    @property
    def caps(self) -> Caps:
        """What the receiver may look up after this step's payload."""
        return Caps()

    def estimate(self, size: Size) -> Size:
        """Roughly what the step makes of an input of this size."""
        return size

    @classmethod
    def version(cls) -> str:
        """A digest of the step's code, so that nothing made by other code is taken for its own."""
        return _code_digest(cls)[:16]


class Budgeted(Step):
    """A step with a `budget`, which is a hard cap on the tokens or rows that it gives."""

    budget: Budget
    """The most tokens to keep or to write: a count, as `128`, or a share of the source, as
    `25%`."""

    caps_generation: ClassVar[bool] = False
    """Whether the budget caps the tokens that the model generates, and not what the step gives."""
    request_tokens: ClassVar[int] = 0
    """Roughly what such a step's model reads besides the text."""

    def estimate(self, size: Size) -> Size:
        """No more tokens than the budget."""
        allowed = self.budget.tokens(size.source_tokens)
        if self.caps_generation:
            return size.rewritten(allowed, self.request_tokens)
        return replace(size, tokens=min(size.tokens, allowed))


class MaybeAware(Step):
    """A step that is query-aware if `aware` is set."""

    aware: bool = False
    """Whether the step sees the question, and so makes a transfer for each one."""

    @property
    def reads_question(self) -> bool:
        """Whether `aware` is set."""
        return self.aware


class FittedStep(Step):
    """A step that needs an artefact, which is fitted once and cached."""

    fitted_on: ClassVar[tuple[Role, ...]] = ("sender", "receiver")
    """Whose models the artefact depends on."""
    receiver_needs_artefact: ClassVar[bool] = True
    """False where only the sender uses it, so that it is not sent to another host."""

    @property
    @abstractmethod
    def recipe(self) -> str:
        """Names the artefact, with every setting that changes it."""

    @abstractmethod
    def fit(self, context: FitContext, /) -> Artefact:
        """Make the artefact, which `apply` then finds in `context.artefacts[self.recipe]`."""

    def needs_fitting(self, calibration: Sequence[Text]) -> bool:
        """False where the step will do without an artefact."""
        return True

    @classmethod
    def warm_up(cls, artefact: Artefact, device: str) -> None:
        """Make one of its artefacts ready for use, so that no transfer is charged for that."""


def known_steps() -> dict[str, type[Step]]:
    """The bundled steps and any others that have been defined so far, by name."""
    _import_bundled()
    return Step.registry


def one_of(literal: object) -> AfterValidator:
    """A validator that holds an integer to a `Literal`. As a type, that would refuse `"4"`."""
    allowed = get_args(literal)

    def check(value: int) -> int:
        if value not in allowed:
            raise ValueError(f"expected one of {', '.join(map(str, allowed))}")
        return value

    return AfterValidator(check)


@cache
def _import_bundled() -> None:
    for module in pkgutil.iter_modules(importlib.import_module(_METHODS).__path__):
        importlib.import_module(f"{_METHODS}.{module.name}")


def _is_bundled(step: type[Step]) -> bool:
    return step.__module__.startswith(f"{_METHODS}.")


def _qualified_name(step: type[Step]) -> str:
    return f"{step.__module__}.{step.__qualname__}"


@cache
def _code_digest(step: type[Step]) -> str:
    file = Path(vars(sys.modules[step.__module__]).get("__file__", ""))
    if _is_bundled(step):
        own = file.parent.glob("*.*") if file.stem == "__init__" else [file]
        fitting = Path(__file__).parents[1].glob("fitting/*.py")
        code = [path.read_bytes() for path in sorted([*own, *fitting])]
    elif file.is_file():
        return plugin_digest(file)
    else:  # It was typed into a notebook or a prompt.
        functions = filter(inspect.isfunction, vars(step).values())
        code = [marshal.dumps(function.__code__) for function in functions]
    return hashlib.sha256(b"".join(code)).hexdigest()
