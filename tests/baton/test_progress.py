"""How long is left."""

from unittest.mock import patch

import pytest

from baton.progress import Countdown


@pytest.mark.parametrize(
    ("resumed_at", "taken_s", "done", "remark"),
    [
        (0, 10, 25, ", about 30 s left"),
        (0, 60, 10, ", about 9 min left"),
        (50, 10, 75, ", about 10 s left"),
        (0, 1, 25, ""),
        (0, 10, 1, ""),
        (0, 10, 100, ""),
    ],
)
def test_the_time_left_follows_the_pace_of_this_try(resumed_at, taken_s, done, remark):
    with patch("baton.progress.time") as time:
        time.monotonic.side_effect = [1000, 1000 + taken_s]
        assert Countdown(100, resumed_at).remark(done) == remark
