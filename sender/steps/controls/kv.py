from __future__ import annotations

from typing import TYPE_CHECKING

from sender.step import Form, Step

if TYPE_CHECKING:
    from engine.kv.cache import Cache
    from sender.desk import Desk


class WholeCache(Step):
    """Send the whole cache, in 16-bit floats."""

    name = "kv"
    takes = gives = Form.CACHE
    fidelity = "control"

    def apply(self, cache: Cache, desk: Desk) -> Cache:
        return cache
