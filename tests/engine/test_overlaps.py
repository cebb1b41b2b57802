from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from engine.formats.overlaps import shared_timelines
from engine.recording import Channel, Recording

START = datetime(2024, 3, 15, tzinfo=UTC)
VALUES = np.random.default_rng(0).normal(size=(2, 3000))


def part(first_s, last_s, names="ab", clock=True, step=1, values=VALUES):
    own = values[: len(names), first_s * 30 : last_s * 30 : step]
    start_time = START + timedelta(seconds=first_s) if clock else None
    return Recording(np.arange(own.shape[1]) * step / 30, own, 30 / step, tuple(map(Channel, names)), start_time)


@pytest.mark.parametrize(
    ("other", "zero_s"),
    [
        (part(40, 100), 40),
        (part(40, 100, "a", step=2), 40),
        (part(0, 30), 0),
        (part(20, 40, clock=False), 20),
        (part(50, 100, clock=False), 50),
        (part(0, 60, "xy", clock=False), 0),
    ],
    ids=["later", "another rate and fewer channels", "same start", "excerpt with no clock", "no clock", "renamed copy"],
)
def test_recordings_that_overlap_share_a_timeline(other, zero_s):
    assert shared_timelines([part(0, 60), other]) == [(0, 0), (0, pytest.approx(zero_s))]


@pytest.mark.parametrize(
    "other",
    [part(60, 100), part(40, 100, "xy"), part(0, 60, values=-VALUES)],
    ids=["after", "elsewhere", "another run"],
)
def test_others_do_not(other):
    assert [timeline for timeline, _ in shared_timelines([part(0, 60), other])] == [0, 1]
