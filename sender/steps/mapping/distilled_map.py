from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import NonNegativeInt, PositiveInt

from sender.step import FittedStep, Form, Size, Trait

if TYPE_CHECKING:
    from engine.fitting.artefact import Artefact
    from engine.fitting.workshop import Workshop
    from engine.kv.cache import Cache
    from engine.mapping.distilled import DistilledMap
    from sender.desk import Desk

_USUAL_TOKENS = 65536


class Distilled(FittedStep):
    """Map several layers and the tokens to the receiver's cache, trained on the receiver's KL."""

    name = "distilled_map"
    takes = gives = Form.CACHE
    needs = (Trait.OWN_CACHE, Trait.SAME_TOKENS)
    spoils = (Trait.OWN_CACHE,)
    receiver_needs_artefact = False

    fit_tokens: PositiveInt | None = None
    """For the regression: by default 65,536, or fewer if the model must write them."""
    fit_steps: NonNegativeInt = 160

    @property
    def recipe(self) -> str:
        tokens = f"fit_tokens={self.fit_tokens}, " if self.fit_tokens else ""
        return f"distilled_map({tokens}fit_steps={self.fit_steps})"

    def fit(self, workshop: Workshop) -> Artefact:
        from engine.mapping.fit_distilled import fit_distilled_map

        tokens = self.fit_tokens or workshop.affordable(_USUAL_TOKENS)
        return fit_distilled_map(workshop, tokens, self.fit_steps)

    def prepare(self, desk: Desk) -> None:
        self._load(desk)

    def apply(self, cache: Cache, desk: Desk) -> Cache:
        from engine.kv.rows import token_ids

        mapped = self._load(desk)(cache, token_ids(cache), desk.checkpoint.rope, desk.receiver.rope)
        return replace(mapped, fingerprint=desk.receiver_fingerprint)

    def estimate(self, size: Size) -> Size:
        return replace(size, bytes_per_token=size.receiver_row_bytes)

    def _load(self, desk: Desk) -> DistilledMap:
        from engine.mapping.distilled import DistilledMap

        artefact, site = desk.artefacts[self.recipe], desk.site
        return DistilledMap.of(artefact, desk.receiver.shape, site.dtype, site.device)
