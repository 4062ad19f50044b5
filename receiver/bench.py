"""What the receiver has before anything arrives: its model, its prompt and any artefacts."""

from functools import cached_property
from pathlib import Path

from engine.codecs.base import Site
from engine.codecs.transfer import warmed_up
from engine.fitting.artefact import Artefact
from engine.kv.cache import Context
from engine.model import Model
from engine.text.prompt import Prompt
from protocol.control import ReceiverSetup
from receiver.readers.base import Material


class Bench:
    def __init__(self, setup: ReceiverSetup) -> None:
        self.model = Model(setup.model)
        self.prompt = Prompt(self.model.checkpoint, setup.style)
        self.answer_tokens = setup.style.answer_tokens
        self._artefacts = [Artefact.load(Path(file)) for file in setup.artefacts.values()]
        self._opening = self.model.extend((), self.prompt.opening)

    @cached_property
    def site(self) -> Site:
        backend = self.model.backend
        artefacts = {artefact.digest: artefact for artefact in self._artefacts}
        rope, device = self.model.checkpoint.rope, backend.cache_device
        return warmed_up(Site(rope, backend.dtype, device, artefacts, backend.attends_packed))

    def context(self, material: Material) -> Context:
        """The opening, then the material. Its text is prefilled here."""
        context = self._opening if material.after_opening else ()
        if material.cache:
            context = (*context, material.cache)
        return self.model.extend(context, self.model.checkpoint.encode(material.text))
