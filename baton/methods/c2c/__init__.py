"""`c2c`: Cache-to-Cache (Fu et al., 2025, https://arxiv.org/abs/2510.03215).

Its other modules define torch modules, and so are imported where they are used.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pydantic import PositiveInt

from baton.fitting.artefact import Artefact, find_artefact
from baton.fitting.context import FitContext
from baton.kv.cache import Cache
from baton.segment import Prefill, Segment
from baton.steps.context import StepContext
from baton.steps.receiver import ReceiverState
from baton.steps.step import FittedStep, Form, Trait

if TYPE_CHECKING:
    from baton.methods.c2c.fuser import Fuser


@dataclass(frozen=True)
class Fuse(Segment):
    """Follows a text and the sender's cache of it, and has the receiver add one to the other."""

    artefact: str
    """The fuser's digest."""

    def fuser(self, receiver: ReceiverState) -> Fuser:
        """The network in that artefact."""
        artefact = find_artefact(receiver.artefacts, self.artefact, CacheToCache.name)
        return _load(artefact, receiver.model.backend.cache_device)

    def extend(self, prefill: Prefill, receiver: ReceiverState) -> Prefill:
        """Replace the last two parts by their fusion."""
        *earlier, own, foreign = prefill.past
        return replace(prefill, past=(*earlier, self.fuser(receiver).fuse(own, foreign)))


class CacheToCache(FittedStep):
    """Send the text and the sender's cache; the receiver prefills one and fuses the other in (C2C).

    Departures: the fuser is narrow, starts from the plain cache, and is trained briefly, on what
    follows in the calibration text, with the receiver held to its own way of answering.
    """

    name = "c2c"
    takes = gives = Form.CACHE
    fidelity = "adapted"
    is_experimental = True
    needs = (Trait.UNREAD,)
    spoils = (Trait.OWN_CACHE, Trait.SAME_TOKENS)

    width: PositiveInt = 128
    """The width of the fuser's hidden layers."""
    fit_steps: PositiveInt = 120
    """How many steps the fuser is trained for."""

    @property
    def recipe(self) -> str:
        """Both settings change the fuser."""
        return f"c2c(width={self.width}, fit_steps={self.fit_steps})"

    def fit(self, context: FitContext) -> Artefact:
        """Train the fuser."""
        from baton.methods.c2c.fit import fit_fuser

        return fit_fuser(context, self.width, self.fit_steps)

    @classmethod
    def warm_up(cls, artefact: Artefact, device: str) -> None:
        """Put the fuser on the device."""
        _load(artefact, device)

    def apply(self, cache: Cache, context: StepContext) -> Cache:
        """The same rows, to be sent between their text and the order to fuse them."""
        assert cache.tokenized is not None
        artefact, source = context.artefacts[self.recipe], cache.tokenized.source
        gates = [gate > 0 for name, gate in artefact.tensors.items() if name.endswith(".gate")]
        context.note(
            self,
            text_bytes=len(source.text.encode()),
            receiver_prefills=len(cache.tokenized),
            open_gates=f"{sum(map(int, gates))} of {len(gates)}",
        )
        return replace(cache, before=(source,), after=(Fuse(artefact.digest),))


def _load(artefact: Artefact, device: str) -> Fuser:
    from baton.methods.c2c.fuser import load_fuser

    return load_fuser(artefact, device)
