"""What tokens cost."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import NonNegativeFloat

from baton.record import Record
from baton.text.source import Role


class Price(Record):
    """What an end's model charges for a million tokens, in any one currency."""

    input: NonNegativeFloat
    """For a million tokens that the model reads."""
    output: NonNegativeFloat
    """For a million tokens that it writes."""


class Tokens(NamedTuple):
    """What one end's model read and wrote."""

    read: float
    written: float


def total_cost(prices: Mapping[Role, Price], used: Mapping[Role, Tokens]) -> float | None:
    """What both ends cost. An end without a price is free, and with none the cost is unknown."""
    if not prices:
        return None
    millionths = (
        price.input * used[role].read + price.output * used[role].written
        for role, price in prices.items()
    )
    return sum(millionths) / 1e6
