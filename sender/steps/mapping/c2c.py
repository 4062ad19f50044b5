from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import PositiveInt

from sender.step import FittedStep, Form, Trait

if TYPE_CHECKING:
    from engine.fitting.artefact import Artefact
    from engine.fitting.workshop import Workshop
    from engine.kv.cache import Cache
    from sender.desk import Desk


class CacheToCache(FittedStep):
    """Send the text and the sender's cache; the receiver prefills one and fuses the other in (C2C).

    Departures: the fuser is narrow, starts from the plain cache, and is trained briefly, on what
    follows in the calibration text, with the receiver held to its own way of answering.
    """

    name = "c2c"
    takes = gives = Form.CACHE
    fidelity = "adapted"
    needs = (Trait.UNREAD,)
    spoils = (Trait.OWN_CACHE, Trait.SAME_TOKENS)

    width: PositiveInt = 128
    fit_steps: PositiveInt = 120

    @property
    def recipe(self) -> str:
        return f"c2c(width={self.width}, fit_steps={self.fit_steps})"

    def fit(self, workshop: Workshop) -> Artefact:
        from engine.mapping.fit_fuser import fit_fuser

        return fit_fuser(workshop, self.width, self.fit_steps)

    def apply(self, cache: Cache, desk: Desk) -> Cache:
        assert cache.script is not None
        artefact = desk.artefacts[self.recipe]
        gates = [gate > 0 for name, gate in artefact.tensors.items() if name.endswith(".gate")]
        desk.note(
            self,
            text_bytes=len(cache.script.source.text.encode()),
            receiver_prefills=len(cache.script),
            open_gates=f"{sum(map(int, gates))} of {len(gates)}",
        )
        return replace(cache, fuser=artefact.digest)
