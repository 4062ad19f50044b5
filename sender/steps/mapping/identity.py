from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from protocol.errors import InputError
from sender.step import Form, Step, Trait

if TYPE_CHECKING:
    from engine.kv.cache import Cache
    from sender.desk import Desk


class Identity(Step):
    """Pass one model's cache off as another's, to show that equal shapes are not enough."""

    name = "identity"
    takes = gives = Form.CACHE
    wp30 = "C0"
    fidelity = "control"
    needs = spoils = (Trait.OWN_CACHE,)

    def prepare(self, desk: Desk) -> None:
        sender, receiver = desk.checkpoint, desk.receiver
        if sender.shape != receiver.shape:
            raise InputError(
                f"identity needs caches of one shape, but {sender.name} has {sender.shape} and "
                f"{receiver.name} has {receiver.shape}; linear_map works between any two"
            )

    def apply(self, cache: Cache, desk: Desk) -> Cache:
        return replace(cache, fingerprint=desk.receiver_fingerprint)
