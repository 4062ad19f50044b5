"""When the first token would come on two machines joined by a given link. No I/O, no clocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from study.link import Link

Case = Literal["cold", "warm", "prepared"]
CASES: dict[Case, str] = {
    "cold": "a cold sender, which has not read the source yet",
    "warm": "a warm sender, which has read the source",
    "prepared": "a prepared sender, which has done all its blind work",
}

Numbers = float | NDArray[np.float64]
"""One value, or an array of them to work out many links at once."""


class Hop(NamedTuple):
    """One message. It waits for its maker to have taken in everything that was sent to it."""

    down: bool
    bytes: int
    read_s: float
    blind_s: float
    live_s: float
    taking_s: float
    """The other end's time to take it in."""


@dataclass(frozen=True)
class Conditions:
    down: Numbers
    up: Numbers
    rtt: Numbers
    case: Case = "warm"
    sender_speed: float = 1
    receiver_speed: float = 1

    @classmethod
    def on(
        cls, link: Link, case: Case = "warm", sender_speed: float = 1, receiver_speed: float = 1
    ) -> Self:
        return cls(link.bandwidth, link.up, link.rtt, case, sender_speed, receiver_speed)


def first_token_time(hops: Sequence[Hop], first_token_s: float, given: Conditions) -> Numbers:
    """Seconds from the question to the answer's first token.

    Making, carrying and taking in are three resources, so successive chunks overlap.
    """
    sender: Numbers = np.zeros(np.broadcast(given.down, given.up, given.rtt).shape)
    receiver = down_free = up_free = sender
    # A sender's blind work needs no question, so it goes on while the question travels.
    asked = bool(hops) and not hops[0].down
    if asked:
        sender = sender + sum(_unasked_work(hop, given.case) for hop in hops) / given.sender_speed
    for hop in hops:
        if hop.down:
            work = hop.live_s + (0 if asked else _unasked_work(hop, given.case))
            sender = sender + work / given.sender_speed
            down_free = np.maximum(sender, down_free) + hop.bytes * 8 / given.down
            receiver = np.maximum(receiver, down_free + given.rtt / 2)
            receiver = receiver + hop.taking_s / given.receiver_speed
        else:
            receiver = receiver + hop.live_s / given.receiver_speed
            up_free = np.maximum(receiver, up_free) + hop.bytes * 8 / given.up
            sender = np.maximum(sender, up_free + given.rtt / 2) + hop.taking_s / given.sender_speed
    return receiver + first_token_s / given.receiver_speed


class Spent(NamedTuple):
    """Each resource's busy time. Their sum is more than the timeline's where they overlap."""

    sender_s: float
    link_s: float
    receiver_s: float


def time_spent(hops: Sequence[Hop], first_token_s: float, given: Conditions) -> Spent:
    sender = sum(h.live_s + _unasked_work(h, given.case) if h.down else h.taking_s for h in hops)
    receiver = first_token_s + sum(hop.taking_s if hop.down else hop.live_s for hop in hops)
    idle = [Hop(hop.down, hop.bytes, 0, 0, 0, 0) for hop in hops]
    link = float(first_token_time(idle, 0, given))
    return Spent(sender / given.sender_speed, link, receiver / given.receiver_speed)


def _unasked_work(hop: Hop, case: Case) -> float:
    return {"cold": hop.read_s + hop.blind_s, "warm": hop.blind_s, "prepared": 0}[case]
