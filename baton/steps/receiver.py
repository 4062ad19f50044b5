"""The receiving end of a hand-off: what it has before anything arrives."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from baton.fitting.artefact import Artefact
from baton.models.model import Model
from baton.models.prompt import prompt_for
from baton.models.spec import Style
from baton.segment import Prefill, Segment
from baton.steps.step import FittedStep, known_steps


class ReceiverState:
    """The receiver's model, its prompt and its artefacts, which segments are read with."""

    def __init__(
        self,
        model: Model,
        style: Style,
        artefacts: Iterable[Artefact],
        checks_fingerprints: bool = True,
    ) -> None:
        self.model = model
        self.checks_fingerprints = checks_fingerprints
        self.prompt = prompt_for(model.checkpoint, style)
        self.answer_tokens = style.answer_tokens
        self.artefacts = {artefact.digest: artefact for artefact in artefacts}
        self.prefix = model.prefix(tuple(self.prompt.prefix))
        warm_up(self.artefacts.values(), model)

    def read(self, segments: Sequence[Segment], question: str | None = None) -> Prefill:
        """The prompt's prefix, extended by each segment in turn. The last may ask the question."""
        prefill = Prefill(self.prefix, text_tokens=len(self.prompt.prefix))
        for number, segment in enumerate(segments, 1):
            if question is not None and number == len(segments):
                prefill = replace(prefill, asking=tuple(self.question_ids(prefill, question)))
            prefill = segment.extend(prefill, self)
        return prefill

    def question_ids(self, prefill: Prefill, question: str) -> list[int]:
        """What is left to read before the answer starts."""
        return self.prompt.closing if prefill.includes_question else self.prompt.question(question)


def warm_up(artefacts: Iterable[Artefact], model: Model) -> None:
    """Make artefacts ready on a model's device, so that no transfer is charged for that."""
    for artefact in artefacts:
        step = known_steps().get(artefact.kind)
        if step and issubclass(step, FittedStep):
            backend = model.backend
            device = backend.codec_device if step.runs_on_gpu else backend.cache_device
            step.warm_up(artefact, device)
