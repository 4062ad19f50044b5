"""A link between the agents: its rates and its round-trip time, and how people write them."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from baton.record import Record
from baton.study.units import format_rate

NAMED_LINKS = {
    "radio": {"bandwidth": "250 kbit/s", "rtt": "100 ms"},
    "3g": {"bandwidth": "2 Mbit/s", "bandwidth_up": "500 kbit/s", "rtt": "150 ms"},
    "lte": {"bandwidth": "30 Mbit/s", "bandwidth_up": "10 Mbit/s", "rtt": "50 ms"},
    "wifi": {"bandwidth": "200 Mbit/s", "rtt": "5 ms"},
    "lan": {"bandwidth": "1 Gbit/s", "rtt": "0.5 ms"},
    "datacentre": {"bandwidth": "100 Gbit/s", "rtt": "0.05 ms"},
}

_NUMBER = r"((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*"
_RATE = re.compile(_NUMBER + r"(?:([kmgt]i?)?(bits?|bytes?|b)(?:/s|ps)?)?", re.IGNORECASE)
_DURATION = re.compile(_NUMBER + r"(s|ms|us|μs)?", re.IGNORECASE)
_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "μs": 1e-6}


def parse_rate(value: object) -> object:
    """Bits per second. As is usual, `b` is a bit and `B` a byte."""
    if not isinstance(value, str):
        return value
    if not (match := _RATE.fullmatch(value.strip())):
        raise ValueError("expected a rate, as in 10 Mbit/s")
    prefix, unit = (match[2] or "").lower(), match[3] or "bit"
    scale = (1024 if "i" in prefix else 1000) ** ("kmgt".index(prefix[0]) + 1) if prefix else 1
    return float(match[1]) * scale * (8 if unit == "B" or unit.lower().startswith("by") else 1)


def parse_duration(value: object) -> object:
    """Seconds. A bare 40 might mean either seconds or milliseconds, so it is refused."""
    if not isinstance(value, str):
        return value
    match = _DURATION.fullmatch(value.strip())
    if not match or (not match[2] and float(match[1])):
        raise ValueError("expected a time with its unit, as in 40 ms")
    return float(match[1]) * _SECONDS[(match[2] or "s").casefold()]


Rate = Annotated[float, BeforeValidator(parse_rate), Field(ge=1)]
Duration = Annotated[float, BeforeValidator(parse_duration), Field(ge=0)]


class Link(Record):
    """The network between the agents, given by its figures or by a name."""

    bandwidth: Rate = 100e9
    """The rate towards the receiver, in bits per second unless it has a unit."""
    bandwidth_up: Rate | None = None
    """The rate towards the sender, where that differs."""
    rtt: Duration = 50e-6
    """The round-trip time."""
    pace: bool = False
    """Whether messages are really held back. Otherwise their time is only computed."""
    kept_warm: bool = False
    """Whether TCP's window stays open between transfers, so that there is no slow start."""

    @model_validator(mode="before")
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        fields = {"name": value} if isinstance(value, str) else value
        if not isinstance(fields, dict) or "name" not in fields:
            return value
        name = re.sub(r"[\s_-]", "", str(fields["name"]).lower()).replace("center", "centre")
        if name not in NAMED_LINKS:
            raise ValueError(f"expected a bandwidth and rtt, or one of {', '.join(NAMED_LINKS)}")
        return NAMED_LINKS[name] | {key: fields[key] for key in fields if key != "name"}

    @property
    def up(self) -> float:
        """Bits per second towards the sender."""
        return self.bandwidth_up or self.bandwidth

    def __str__(self) -> str:
        up = f" down, {format_rate(self.up)} up" if self.up != self.bandwidth else ""
        warm = ", kept warm" if self.kept_warm else ""
        return f"{format_rate(self.bandwidth)}{up}, {self.rtt * 1000:g} ms{warm}"
