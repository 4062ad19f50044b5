"""Telling how long is left of a job that is done in parts."""

import time

# Before this much of a job is done, its pace is too unsure to speak of.
_LEAST_SECONDS, _LEAST_SHARE = 2, 0.05
_MOST_SECONDS = 90


class Countdown:
    """Estimates the time left from the pace since it was made."""

    def __init__(self, total: float, done: float = 0) -> None:
        """`done` is what an earlier try left finished."""
        self._total, self._at_start, self._began = total, done, time.monotonic()

    def remark(self, done: float) -> str:
        """Words to end a line of progress with, such as `, about 3 min left`, or none."""
        taken_s = time.monotonic() - self._began
        made, left = done - self._at_start, self._total - done
        if taken_s < _LEAST_SECONDS or made < _LEAST_SHARE * self._total or left <= 0:
            return ""
        return f", about {roughly(taken_s * left / made)} left"


def roughly(seconds: float) -> str:
    """A wait in whole seconds or, if it is long, in whole minutes."""
    if seconds > _MOST_SECONDS:
        return f"{seconds / 60:,.0f} min"
    return f"{max(seconds, 1):.0f} s"
