"""`distilled_map`: a regression from one model's cache to another's, then trained on KL.

Its other modules define torch modules, and so are imported where they are used.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import NonNegativeInt, PositiveInt

from baton.fitting.artefact import Artefact
from baton.fitting.context import FitContext
from baton.kv.cache import Cache
from baton.kv.rows import token_ids
from baton.steps.context import StepContext
from baton.steps.step import FittedStep, Form, Size, Trait

if TYPE_CHECKING:
    from baton.methods.distilled_map.network import DistilledMap

_USUAL_TOKENS = 65536


class Distilled(FittedStep):
    """Turn the sender's KV cache into the receiver's, by a network that is trained for the two."""

    name = "distilled_map"
    takes = gives = Form.CACHE
    is_experimental = True
    needs = (Trait.OWN_CACHE, Trait.SAME_TOKENS)
    spoils = (Trait.OWN_CACHE,)
    receiver_needs_artefact = False

    fit_tokens: PositiveInt | None = None
    """How many tokens the regression reads: by default 65,536, or fewer if the model must write
    them."""
    fit_steps: NonNegativeInt = 160
    """How many steps of distillation follow the regression."""

    @property
    def recipe(self) -> str:
        """Both settings change the map."""
        tokens = f"fit_tokens={self.fit_tokens}, " if self.fit_tokens else ""
        return f"distilled_map({tokens}fit_steps={self.fit_steps})"

    def fit(self, context: FitContext) -> Artefact:
        """Regress, then distil."""
        from baton.methods.distilled_map.fit import fit_distilled_map

        tokens = self.fit_tokens or context.affordable(_USUAL_TOKENS)
        return fit_distilled_map(context, tokens, self.fit_steps)

    def prepare(self, context: StepContext) -> None:
        """Put the map on the device."""
        self._map(context)

    def apply(self, cache: Cache, context: StepContext) -> Cache:
        """The receiver's cache, as the map predicts it."""
        ropes = context.checkpoint.rope, context.receiver.rope
        mapped = self._map(context)(cache, token_ids(cache), *ropes)
        return replace(mapped, fingerprint=context.receiver_fingerprint)

    def estimate(self, size: Size) -> Size:
        """Rows of the receiver's size."""
        return replace(size, bytes_per_token=size.receiver_row_bytes)

    def _map(self, context: StepContext) -> DistilledMap:
        from baton.methods.distilled_map.network import load_map

        artefact, backend = context.artefacts[self.recipe], context.model.backend
        return load_map(artefact, context.receiver.shape, backend.dtype, backend.cache_device)
