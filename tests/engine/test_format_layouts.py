"""How makers' tools write time, and lay out their tables."""

import numpy as np
import pytest

from engine.errors import InputError
from engine.formats import Ambiguous, read_recording
from engine.recording import Quantity
from tests.engine.format_files import lines, write
from tests.engine.terminal import HZ, RATE_HZ, SAMPLES, STAMPS, START, T, table


def fractions(base):
    return np.rint(T % 1 * base).astype(int)


SOC = [int(START.timestamp() + second) for second in T]
CLOCK = {part: [getattr(one, part) for one in STAMPS] for part in ("year", "month", "day", "hour", "minute", "second")}
TIMES = {
    "soc and fracsec": {"SOC": SOC, "FRACSEC": fractions(1e6)},
    "fracsec of 24 bits, with flags": {"SOC": SOC, "FRACSEC": fractions(2**24 - 1) + (0x0B << 24)},
    "milliseconds under any name": {"Time": [f"{one:%Y-%m-%d %H:%M:%S}" for one in STAMPS], "t2": fractions(1e3)},
    "a count of frames": {"Time": [f"{one:%Y-%m-%d %H:%M:%S}" for one in STAMPS], "Frame": fractions(30) + 1},
    "date parts": {**CLOCK, "Msec": fractions(1e3)},
    "date parts with decimal seconds": CLOCK | {"second": np.add(CLOCK["second"], T % 1)},
    "fnet": {"Date": ["031524"] * SAMPLES, "Time": [f"{one:%H%M%S}" for one in STAMPS], "ConvNum": fractions(30) + 1},
    "milliseconds said twice": {"Time": STAMPS, "ms": fractions(1e3), "t2": fractions(1e3)},
    "ticks and a counter": {"Time": STAMPS, "EOF": np.rint(T * 1e7) + 6e14, "Seq": np.arange(SAMPLES) % 128},
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_columns_of_time_are_no_signals(times, tmp_path):
    first, *others = times
    recording = read_recording(table(tmp_path, [*others, "x"], [*map(times.get, others), HZ], (first, times[first])))
    assert [channel.name for channel in recording.channels if channel.quantity != Quantity.STATUS] == ["x"]
    assert (recording.start_time, recording.rate_hz) == (START, RATE_HZ)
    np.testing.assert_allclose(recording.time_s, T, atol=1e-3)


ROWS = [
    [stamp.isoformat(" ", "microseconds"), round(hz, 4), round(3 * hz, 3)] for stamp, hz in zip(STAMPS, HZ, strict=True)
]
SUMS = [[word, 60.1, 180.2] for word in ("Average", "Maximum", "Minimum")]
HEADER = ["Time", "OAK Frequency", "OAK MW"]
LAYOUTS = {
    "sums above the header": [["Trend export"], [], *SUMS, [], HEADER, *ROWS],
    "sums below the header": [HEADER, *SUMS, *ROWS],
    "a time for each tag": [
        ["OAK.FREQ", "", "OAK.MW", ""],
        ["Number of Values:", 300] * 2,
        *([t, f, t, p] for t, f, p in ROWS),
    ],
    "elements above variables": [
        ["Results", "OAK", "OAK"],
        ["b:tnow in s", "m:fehz in Hz", "m:Psum:bus1 in MW"],
        *([t, *row[1:]] for t, row in zip(T, ROWS, strict=True)),
    ],
    "pscad's domain, and zeros to fill": [
        ["Domain", *HEADER[1:]],
        *([t, *row[1:]] for t, row in zip(T, ROWS, strict=True)),
        *[[0, 0, 0]] * 200,
    ],
}


@pytest.mark.parametrize("rows", LAYOUTS.values(), ids=LAYOUTS)
def test_names_survive_the_layout(rows, tmp_path):
    recording = read_recording(write(tmp_path, a__csv=lines(rows)))
    found = [(channel.quantity, channel.unit, channel.bus) for channel in recording.channels]
    assert found == [("frequency", "Hz", "OAK"), ("active_power", "MW", "OAK")]
    assert recording.values.T.tolist() == [row[1:] for row in ROWS]


def test_decimal_commas_between_commas_are_refused(tmp_path):
    rows = [[t, *(str(value).replace(".", ",") for value in values)] for t, *values in ROWS]
    with pytest.raises(InputError, match="line 2 has 5 cells and its header 3, as when decimal commas"):
        read_recording(write(tmp_path, a__csv=lines([HEADER, *rows])))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [([[*ROWS[100], 5]], "line 104 has more values"), ([["soon", 1, 2]] * 99, "from line 104 on")],
)
def test_a_refusal_names_the_line(rows, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_recording(
            write(tmp_path, a__csv=lines([["Title"], HEADER, *ROWS[:50], [], *ROWS[50:100], *rows, *ROWS[101:]]))
        )


FLUSHES = np.r_[np.flatnonzero(np.random.default_rng(1).random(SAMPLES - 1) < 0.2), SAMPLES - 1]
FLUSHED = FLUSHES[np.searchsorted(FLUSHES, np.arange(SAMPLES))]
ARRIVALS = {"each second": T // 1 + T % 1 / 4, "at random": T[FLUSHED] + (np.arange(SAMPLES) - FLUSHED) * 1e-4}


@pytest.mark.parametrize("times", ARRIVALS.values(), ids=ARRIVALS)
def test_bunched_times_ask_for_the_rate(times, tmp_path):
    with pytest.raises(Ambiguous, match="in bunches .* 30 a second.*--rate"):
        read_recording(table(tmp_path, "F", [HZ], ("Time", times)))


def test_bunched_frames_that_were_put_on_a_grid_are_not_analysed(tmp_path):
    bursts = np.where(T % 1 < 0.26, HZ, np.nan)
    with pytest.raises(InputError, match="with empty rows between"):
        read_recording(table(tmp_path, "F", [bursts]))
    assert np.isnan(read_recording(table(tmp_path, "A F,B F", [bursts, HZ])).values).all(axis=1).tolist() == [
        True,
        False,
    ]


def test_lost_frames_are_not_taken_for_bunches(tmp_path):
    for seed in range(10):
        kept = np.repeat(np.random.default_rng(seed).random(SAMPLES // 5) < 0.72, 5)
        assert read_recording(table(tmp_path, "F", [HZ[kept]], ("Time", T[kept]))).rate_hz == RATE_HZ
