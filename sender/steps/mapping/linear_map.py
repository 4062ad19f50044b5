from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import PositiveFloat, PositiveInt

from sender.step import FittedStep, Form, Size, Trait

if TYPE_CHECKING:
    from engine.fitting.artefact import Artefact
    from engine.fitting.workshop import Workshop
    from engine.kv.cache import Cache
    from sender.desk import Desk


class LinearMap(FittedStep):
    """Map each layer's un-rotated keys and values to the receiver's, by ridge regression."""

    name = "linear_map"
    takes = gives = Form.CACHE
    wp30 = "C2"
    needs = (Trait.OWN_CACHE, Trait.SAME_TOKENS)
    spoils = (Trait.OWN_CACHE,)
    receiver_needs_artefact = False

    fit_tokens: PositiveInt = 16384
    ridge: PositiveFloat = 0.001

    @property
    def recipe(self) -> str:
        return f"linear_map(fit_tokens={self.fit_tokens}, ridge={self.ridge})"

    def fit(self, workshop: Workshop) -> Artefact:
        from engine.mapping.linear_map import fit_linear_map

        return fit_linear_map(workshop, self.fit_tokens, self.ridge)

    def apply(self, cache: Cache, desk: Desk) -> Cache:
        from engine.mapping.linear_map import apply_linear_map

        artefact = desk.artefacts[self.recipe]
        mapped = apply_linear_map(cache, artefact, desk.checkpoint.rope, desk.receiver.rope)
        return replace(mapped, fingerprint=desk.receiver_fingerprint)

    def estimate(self, size: Size) -> Size:
        return replace(size, bytes_per_token=size.receiver_row_bytes)
