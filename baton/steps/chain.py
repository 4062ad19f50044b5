"""A method: steps that fit together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Self

from pydantic import ValidationError

from baton.errors import InputError, first_fault, unknown
from baton.labels import StepSpec
from baton.observations import Caps
from baton.steps.step import FittedStep, Form, Size, Step, Trait, known_steps
from baton.text.source import Text

if TYPE_CHECKING:
    from baton.models.checkpoint import Checkpoint


@dataclass(frozen=True)
class Chain:
    """Steps in order. One that could not work is refused with an `InputError`."""

    steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        for earlier, later in pairwise(self.steps):
            prefill_implied = (earlier.gives, later.takes) == (Form.TEXT, Form.CACHE)
            if earlier.gives is not later.takes and not prefill_implied:
                raise InputError(
                    f"{later.name} takes {later.takes.value}, but {earlier.name} gives "
                    f"{earlier.gives.value}"
                )
        for at, step in enumerate(self.steps):
            for earlier in self.steps[:at]:
                spoiled = {Trait.WHOLE_SOURCE, *earlier.spoils}
                if earlier.gives is Form.CACHE:
                    spoiled.add(Trait.UNREAD)
                if lost := next((trait for trait in step.needs if trait in spoiled), None):
                    raise InputError(
                        f"{step.name} cannot follow {earlier.name}, because it needs {lost.value}"
                    )
        self.check_question_comes_last(of_conversation=False)

    @classmethod
    def from_specs(cls, specs: Sequence[StepSpec]) -> Self:
        """The chain of these named steps, with their settings checked."""
        return cls(tuple(map(_step, specs)))

    def check_question_comes_last(self, of_conversation: bool) -> None:
        """Refuse a step that could evict the question's rows, or append others after them."""
        for at, step in enumerate(self.steps):
            later = next((each for each in self.steps[at + 1 :] if each.changes_rows), None)
            if later and step.reads_question_in(of_conversation):
                raise InputError(
                    f"{later.name} cannot follow an aware {step.name}, which has read the "
                    "question into the cache"
                )
            of_conversation = of_conversation and step.keeps_turns

    def check_mapping(self, sender: Checkpoint, receiver: Checkpoint) -> None:
        """Refuse to map a cache to a model whose windowed or recurrent layers would get nothing."""
        for step in self.steps:
            if Trait.OWN_CACHE not in set(step.needs) & set(step.spoils):
                continue
            # A control that fits nothing can pass all its layers off as the receiver's.
            is_alike = sender.architecture == receiver.architecture
            if receiver.architecture.carried and (isinstance(step, FittedStep) or not is_alike):
                raise InputError(
                    f"{step.name} maps only full-attention layers, and {receiver.name} also has "
                    "windowed or recurrent ones; c2c works with those"
                )

    @property
    def blind_steps(self) -> int:
        """How many steps come before the first that reads the question."""
        aware = (at for at, step in enumerate(self.steps) if step.reads_question)
        return next(aware, len(self.steps))

    @property
    def aware(self) -> bool:
        """Whether the method needs the question before it can send anything."""
        return self.blind_steps < len(self.steps)

    @property
    def sends_cache(self) -> bool:
        """Whether the sender makes a KV cache for the receiver."""
        return any(step.takes is Form.CACHE for step in self.steps)

    @property
    def sources_needed(self) -> int:
        """How many of the task's documents the sender must hold at once."""
        return max(step.sources_needed for step in self.steps)

    @property
    def caps(self) -> Caps:
        """What the receiver may look up for each question."""
        return self.steps[-1].caps

    def estimate(self, size: Size, sender_row_bytes: int) -> Size:
        """The rough size of one transfer."""
        form = Form.TEXT
        for step in self.steps:
            if step.takes is not form:
                size = replace(size, bytes_per_token=sender_row_bytes)
            size, form = step.estimate(size), step.gives
        return size


def fitted_steps(chains: Iterable[Chain], calibration: Sequence[Text]) -> dict[str, FittedStep]:
    """One step for each artefact that the chains need, by recipe."""
    steps = (step for chain in chains for step in chain.steps)
    fitted = (step for step in steps if isinstance(step, FittedStep))
    return {step.recipe: step for step in fitted if step.needs_fitting(calibration)}


def _step(spec: StepSpec) -> Step:
    if spec.name not in known_steps():
        raise InputError(unknown("step", spec.name, known_steps()))
    step = known_steps()[spec.name]
    if strangers := spec.settings.keys() - step.model_fields.keys():
        raise InputError(f"{spec.name}: {unknown('setting', min(strangers), step.model_fields)}")
    try:
        return step.model_validate(spec.settings)
    except ValidationError as error:
        raise InputError(f"{spec}: {first_fault(error)}") from error
