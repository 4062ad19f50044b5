"""When the first token would come on two machines joined by a given link. No I/O, no clocks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from baton.study.link import Link
from baton.study.tcp import Flow, Numbers

Case = Literal["cold", "warm", "prepared"]
CASES: dict[Case, str] = {
    "cold": "a cold sender, which has not read the source yet",
    "warm": "a warm sender, which has read the source",
    "prepared": "a prepared sender, which has done all its blind work",
}


class Hop(NamedTuple):
    """One message. It waits for its maker to have taken in everything that was sent to it."""

    down: bool
    bytes: Numbers
    read_s: Numbers
    blind_s: Numbers
    live_s: Numbers
    taking_s: Numbers
    """The other end's time to take it in."""


@dataclass(frozen=True)
class Conditions:
    """A link or an array of links, what the sender has done, and how fast the two machines are."""

    down: Numbers
    up: Numbers
    rtt: Numbers
    case: Case = "warm"
    sender_speed: float = 1
    receiver_speed: float = 1
    kept_warm: bool = False

    @classmethod
    def on(
        cls, link: Link, case: Case = "warm", sender_speed: float = 1, receiver_speed: float = 1
    ) -> Self:
        """The conditions on one link."""
        speeds = sender_speed, receiver_speed
        return cls(link.bandwidth, link.up, link.rtt, case, *speeds, link.kept_warm)

    def at(self, bandwidth: Numbers) -> Self:
        """The same at other bandwidths, whose upward rate is the same share of the downward one."""
        return replace(self, down=bandwidth, up=bandwidth * (self.up / self.down))


class Timeline:
    """The clocks of the two ends and of the link between them, from when the question is asked.

    Making, carrying and taking in are three resources, so successive chunks overlap. The report's
    page runs a trace of this class and of `Flow`, so neither may branch on a number's value.
    """

    def __init__(self, given: Conditions, ahead_s: Numbers) -> None:
        """`ahead_s` is what the sender does before it has heard anything."""
        self._given = given
        self.sender: Numbers = ahead_s / given.sender_speed
        self.receiver: Numbers = 0
        self.down = Flow(given.down, given.rtt, given.kept_warm)
        self.up = Flow(given.up, given.rtt, given.kept_warm)

    def send_down(self, size: Numbers, making_s: Numbers, taking_s: Numbers) -> None:
        """The sender makes a message, and the receiver takes it in."""
        self.sender = self.sender + making_s / self._given.sender_speed
        arrival = self.down.send(size, self.sender) + self._given.rtt / 2
        self.receiver = np.maximum(self.receiver, arrival) + taking_s / self._given.receiver_speed

    def send_up(self, size: Numbers, making_s: Numbers, taking_s: Numbers) -> None:
        """The receiver makes a message, and the sender takes it in."""
        self.receiver = self.receiver + making_s / self._given.receiver_speed
        arrival = self.up.send(size, self.receiver) + self._given.rtt / 2
        self.sender = np.maximum(self.sender, arrival) + taking_s / self._given.sender_speed

    def first_token(self, first_token_s: Numbers) -> Numbers:
        """When the first token comes, if it takes this long after the last message."""
        return self.receiver + first_token_s / self._given.receiver_speed


def work_due(hops: Sequence[Hop], case: Case) -> tuple[Numbers, list[Numbers]]:
    """The seconds of work that the sender does ahead, and those of making each message."""
    # A sender's blind work needs no question, so it goes on while the question travels.
    if hops and not hops[0].down:
        return sum(_unasked_work(hop, case) for hop in hops), [hop.live_s for hop in hops]
    return 0, [hop.live_s + (_unasked_work(hop, case) if hop.down else 0) for hop in hops]


def first_token_time(hops: Sequence[Hop], first_token_s: Numbers, given: Conditions) -> Numbers:
    """Seconds from the question to the answer's first token."""
    ahead_s, making = work_due(hops, given.case)
    timeline = Timeline(given, ahead_s)
    for hop, making_s in zip(hops, making, strict=True):
        send = timeline.send_down if hop.down else timeline.send_up
        send(hop.bytes, making_s, hop.taking_s)
    on_each_link = np.zeros(np.broadcast(given.down, given.up, given.rtt).shape)
    return timeline.first_token(first_token_s) + on_each_link


class Timelines:
    """Many trials, each as its hops and its `first_token_s`, to be timed together.

    Trials whose messages go the same ways are stacked into arrays.
    """

    def __init__(self, trials: Sequence[tuple[Sequence[Hop], float]]) -> None:
        alike = defaultdict(list)
        for place, (hops, _) in enumerate(trials):
            alike[tuple(hop.down for hop in hops)].append(place)
        self._count = len(trials)
        self._stacks = []
        for directions, places in alike.items():
            fields = np.array([trials[place][0] for place in places], float)
            stacked = [Hop(down, *fields[:, at, 1:].T) for at, down in enumerate(directions)]
            self._stacks.append((places, stacked, np.array([trials[each][1] for each in places])))

    def first_token_times(self, given: Conditions) -> NDArray[np.float64]:
        """The time of every trial, along the last axis, on each of the given links."""
        down, up, rtt = (np.expand_dims(each, -1) for each in (given.down, given.up, given.rtt))
        given = replace(given, down=down, up=up, rtt=rtt)
        times = np.empty((*np.broadcast(down, up, rtt).shape[:-1], self._count))
        for places, hops, first_token_s in self._stacks:
            times[..., places] = first_token_time(hops, first_token_s, given)
        return times

    def median_time_spent(self, given: Conditions) -> "Spent":
        """Each resource's median busy time on one link."""
        spent = np.empty((len(Spent._fields), self._count))
        for places, hops, first_token_s in self._stacks:
            spent[:, places] = np.broadcast_arrays(*time_spent(hops, first_token_s, given))
        return Spent(*np.median(spent, 1).tolist())


class Spent(NamedTuple):
    """Each resource's busy time. Their sum is more than the timeline's where they overlap."""

    sender_s: Numbers
    link_s: Numbers
    receiver_s: Numbers


def time_spent(hops: Sequence[Hop], first_token_s: Numbers, given: Conditions) -> Spent:
    """How long the sender, the link and the receiver each work before the first token."""
    sender = sum(h.live_s + _unasked_work(h, given.case) if h.down else h.taking_s for h in hops)
    receiver = first_token_s + sum(hop.taking_s if hop.down else hop.live_s for hop in hops)
    idle = [Hop(hop.down, hop.bytes, 0, 0, 0, 0) for hop in hops]
    link = first_token_time(idle, 0, given)
    return Spent(sender / given.sender_speed, link, receiver / given.receiver_speed)


def _unasked_work(hop: Hop, case: Case) -> Numbers:
    return {"cold": hop.read_s + hop.blind_s, "warm": hop.blind_s, "prepared": 0}[case]
