from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from sender.step import FittedStep, Form, Payload, Size, Trait

if TYPE_CHECKING:
    from engine.fitting.artefact import Artefact
    from engine.fitting.workshop import Workshop
    from engine.kv.cache import Cache
    from sender.desk import Desk

_TYPICAL_SHARE = 1 / 80


class Transform(FittedStep):
    """Code each token across all layers, in a basis fitted to what the model's answers depend on.

    With `weighted: false` the basis follows variance alone, after KVTC.
    """

    name = "transform"
    takes = Form.CACHE
    gives = Form.PAYLOAD
    needs = (Trait.SAME_TOKENS,)
    fitted_on = ("receiver",)

    bytes_per_token: PositiveInt | None = None
    """A hard cap, framing included. Without it the codec spends what `error` takes."""
    error: PositiveFloat = 1
    """The weighted squared error to stay within, as a multiple of 4-bit packing's."""
    weighted: bool = True
    fit_tokens: PositiveInt | None = None

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if {"bytes_per_token", "error"} <= self.model_fields_set:
            raise ValueError("expected `bytes_per_token` or `error`, not both")
        return self

    @property
    def recipe(self) -> str:
        tokens = f", fit_tokens={self.fit_tokens}" if self.fit_tokens else ""
        return f"transform(weighted={str(self.weighted).lower()}{tokens})"

    def fit(self, workshop: Workshop) -> Artefact:
        from engine.fitting.transform.fit import fit_transform

        return fit_transform(workshop, self.fit_tokens, self.weighted)

    def apply(self, cache: Cache, desk: Desk) -> Payload:
        from engine.codecs.transform.codec import TransformCodec

        desk.require_receivers(cache)
        digest = desk.artefacts[self.recipe].digest
        codec = TransformCodec(
            artefact=digest, bytes_per_token=self.bytes_per_token, error=self.error
        )
        return desk.encode(cache, codec)

    def estimate(self, size: Size) -> Size:
        typical = size.bytes_per_token * _TYPICAL_SHARE
        return replace(size, bytes_per_token=self.bytes_per_token or typical)
