"""The form in which oscillations are looked for: each channel's change from sample to sample.

Differences flatten drift, ignore offsets, and turn steps and glitches into outliers that are easy to take out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from engine.errors import InputError
from engine.events.settings import FINDER
from engine.events.sizes import Yardsticks, yardsticks_for
from engine.formats.naming import ANGLES
from engine.recording import Channel, Quantity, Recording
from engine.signals.spikes import Jumps, find_jumps
from engine.threads import map_on_threads

MIN_SAMPLES = 32

_ARTEFACTS = FINDER.artefacts
_VALUES_AT_ONCE = 250_000
# A channel's level and habits are judged from this many samples.
_GLANCE = 256


@dataclass(frozen=True)
class Differences:
    recording: Recording
    # The recording's channels that were taken.
    rows: np.ndarray
    # Channels by samples, in units of each channel's `scale`.
    values: np.ndarray
    scale: np.ndarray
    # The mean that was taken out of each row of `values`.
    trend: np.ndarray
    # Each channel's usual magnitude, and its standard deviation.
    level: np.ndarray
    spread: np.ndarray
    yardsticks: Yardsticks
    # The smallest amplitude on each channel that is more than rounding.
    resolution: np.ndarray
    # The highest frequency that each can show, which is lower where its values are held between updates.
    highest_hz: np.ndarray
    channels: tuple[Channel, ...]
    rate_hz: float
    start_s: float
    # The running sum, over the samples, of the share of the channels that were filled in or switched off.
    filled_so_far: np.ndarray
    # For each sample, the share of the channels that made a step.
    steps: np.ndarray

    @property
    def end_s(self) -> float:
        return self.start_s + self.values.shape[1] / self.rate_hz

    def index(self, time_s: float) -> int:
        return min(max(round((time_s - self.start_s) * self.rate_hz), 0), self.values.shape[1])

    def emptied(self, whole: Recording) -> "Differences":
        """What is known of the channels, without the block's samples, so that it can be kept beside `whole`."""
        return replace(self, recording=whole, values=np.broadcast_to(np.float32(0), self.values.shape))

    def gain(self, frequency_hz: float) -> complex:
        """What differencing does to a phasor at this frequency."""
        return 2j * np.sin(np.pi * frequency_hz / self.rate_hz)

    def excerpt(self, rows: np.ndarray, start_s: float, end_s: float, rate_hz: float) -> "Excerpt":
        """The signals themselves again, in their own units, averaged down to no less than `rate_hz`."""
        first, last = self.index(start_s), self.index(end_s)
        stride = max(int(self.rate_hz / rate_hz), 1)
        count = (last - first) // stride
        levels = np.cumsum(self.values[rows, first : first + count * stride], axis=1, dtype=float)
        values = levels.reshape(len(rows), count, stride).mean(axis=2) * self.scale[rows, None]
        time_s = self.start_s + (first + (stride + 1) / 2 + stride * np.arange(count)) / self.rate_hz
        return Excerpt(values, time_s, self.rate_hz / stride)


@dataclass(frozen=True)
class Excerpt:
    values: np.ndarray
    time_s: np.ndarray
    rate_hz: float


def checked_span(recording: Recording, start_s: float | None, end_s: float | None) -> slice:
    span = recording.span(start_s, end_s)
    if (samples := span.stop - span.start) < MIN_SAMPLES:
        raise InputError(
            f"a diagnosis needs at least {MIN_SAMPLES} samples, and there are {max(samples, 0)} in the span "
            f"(the recording runs from {recording.time_s[0]:g} s to {recording.time_s[-1]:g} s)"
        )
    return span


def take_differences(recording: Recording, rows: np.ndarray) -> Differences:
    """The differences of those rows of a prepared recording, with glitches bridged and steps closed."""
    samples = len(recording.time_s)
    channels = tuple(recording.channels[row] for row in rows)
    values = np.empty((len(rows), samples - 1), np.float32)
    scale, trend, resolution, updated_share = np.empty((4, len(rows)))
    glance = recording.values[:, :: 1 + samples // _GLANCE][rows]
    low, high = np.sort(glance)[:, [glance.shape[1] // 50, -1 - glance.shape[1] // 50]].T
    level = np.maximum(abs(low), abs(high))
    yardsticks = yardsticks_for(channels, level, np.minimum(-low, high) <= FINDER.sizes.crossing_share * level)
    ever_off = yardsticks.has_level & (abs(glance).min(axis=1) < _ARTEFACTS.off_share * level)
    # An angle's range is that of the grid's clock error, and says nothing of its precision.
    drifts = np.array([channel.quantity in ANGLES for channel in channels])

    def take(part: slice) -> np.ndarray:
        """Fills in these rows, and counts for each sample those that were filled in and those that step."""
        own, levels = values[part], _rows_of(recording.values, rows[part])
        extent = np.ptp(levels, axis=1)
        scale[part] = np.where(extent > 0, extent, 1)
        np.divide(np.diff(levels), scale[part, None], out=own)
        own[_are_counters(own)] = 0
        stairs, is_coarse, updated_share[part] = _stairs(own)
        counts = np.zeros((2, samples), np.int16)
        counts[1, 1:] = _remove_jumps(own, stairs)
        trend[part] = own.mean(axis=1)
        own -= trend[part, None].astype(np.float32)
        moved = np.maximum(np.where(drifts[part], 0, (high - low)[part]), np.ptp(own, axis=1) * scale[part])
        least_stairs = np.where(is_coarse, _ARTEFACTS.least_digits, _ARTEFACTS.least_share_of_an_update)
        floors = [_last_digit(levels, moved) / 2, least_stairs * stairs * scale[part]]
        resolution[part] = np.max([*floors, _ARTEFACTS.solver_share * moved], axis=0)
        marks = np.zeros(levels.shape, bool) if recording.filled is None else _rows_of(recording.filled, rows[part])
        if ever_off[part].any():
            marks = marks | (ever_off[part, None] & is_off(levels, level[part, None]))
        if marks.any():
            counts[0] = marks.sum(axis=0, dtype=np.int16)
        return counts

    step = max(_VALUES_AT_ONCE // samples, 1)
    parts = [slice(first, first + step) for first in range(0, len(rows), step)]
    filled, steps = sum(map_on_threads(take, parts), np.zeros((2, samples), int))
    # Channels that are out for the whole span do not count against the rest.
    measured = (len(rows) - filled[1:]) / max(len(rows) - filled.min(), 1)
    floors = [resolution, _ARTEFACTS.rounding_share * (level + scale), np.array([c.resolution for c in channels])]
    return Differences(
        recording=recording,
        rows=rows,
        values=values,
        scale=scale,
        trend=trend,
        level=level,
        spread=glance.clip(low[:, None], high[:, None]).std(axis=1) + 1e-3 * scale,
        yardsticks=yardsticks,
        resolution=np.max(floors, axis=0),
        highest_hz=np.where(updated_share < 1, _ARTEFACTS.below_updates_share, 0.5) * updated_share * recording.rate_hz,
        channels=channels,
        rate_hz=recording.rate_hz,
        start_s=float(recording.time_s[0]),
        filled_so_far=np.r_[0, np.cumsum(1 - measured)],
        steps=steps[1:] / len(rows),
    )


def is_off(levels: np.ndarray, usual: np.ndarray | float) -> np.ndarray:
    """Where channels stay far below their usual level, for longer than the trough of a swing."""
    return maximum_filter1d(abs(levels), _ARTEFACTS.off_samples) < _ARTEFACTS.off_share * usual


def _rows_of(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Without a copy where they follow one another."""
    return values[rows[0] : rows[-1] + 1] if rows[-1] - rows[0] == len(rows) - 1 else values[rows]


def choose_rows(channels: Sequence[Channel], names: Sequence[str] = ()) -> np.ndarray:
    """The rows of the named channels, or else of all that can oscillate."""
    position = {channel.name: row for row, channel in enumerate(channels)}
    for name in names:
        if name not in position:
            raise InputError(f"the recording has no channel called {name!r}")
    rows = sorted({position[name] for name in names}) or range(len(channels))
    signals = [row for row in rows if channels[row].quantity not in (Quantity.STATUS, Quantity.WAVEFORM)]
    if not signals:
        raise InputError("there is nothing to diagnose: the channels hold only status flags")
    # The angle of a small current swings wildly, and the power derived from it says all that it does.
    steady = [row for row in signals if names or channels[row].quantity != Quantity.CURRENT_ANGLE]
    return np.array(steady or signals)


def _last_digit(levels: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Rounding to few digits turns a slow drift into a sawtooth of about half the last digit."""
    bends = abs(np.diff(levels[:, -_GLANCE:], 2))
    digit = bends.min(axis=1, where=bends > 1e-7 * extent[:, None], initial=np.inf)
    return np.where(digit < _ARTEFACTS.coarsest_digit_share * extent, digit, 0)


def _are_counters(differences: np.ndarray) -> np.ndarray:
    """Which rows count and wrap, as a column of milliseconds does. Their unit is the row's whole range."""
    found = np.zeros(len(differences), bool)
    for sign, wraps in ((1, -differences.min(axis=1)), (-1, differences.max(axis=1))):
        for row in np.flatnonzero(wraps >= _ARTEFACTS.wrap_share):
            moves = sign * differences[row][differences[row] != 0]
            wrapped = int(np.sum(moves <= -_ARTEFACTS.wrap_share))
            # Where rows are missing, the bridge across them may slope down.
            slips = np.count_nonzero(np.diff((moves < 0) * 1, prepend=0) > 0) - wrapped
            found[row] |= wrapped > 1 and slips <= min(_ARTEFACTS.slipping_share * len(moves), wrapped)
    return found


def _stairs(differences: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For rows that stand still between their moves: the size of those, whether that is their last digit, and the
    share of the samples at which they are updated. Others have 0, False and 1.

    Values that are held between updates, and an idle input whose last digit flickers, make tones of their own.
    """
    moves = differences != 0
    heights, least = np.zeros((2, len(differences)))
    updated = np.ones(len(differences))
    for row in np.flatnonzero(np.count_nonzero(moves, axis=1) * (1 + _ARTEFACTS.standstill_share) < moves.shape[1]):
        places = np.flatnonzero(moves[row])
        waits = np.diff(places)
        if len(places) >= _ARTEFACTS.fewest_stairs and np.mean(waits > 1) > _ARTEFACTS.standstill_share:
            least[row], heights[row] = np.quantile(abs(differences[row, places]), [0.1, 0.9])
            # Rounding lets it stand still by chance, and holding never lets it move twice running.
            updated[row] = 1 / np.quantile(waits, 0.02, method="lower")
    return heights, heights < 1.5 * least, updated


def _remove_jumps(differences: np.ndarray, stairs: np.ndarray) -> np.ndarray:
    """Bridge glitches and close steps, in place. Returns how many channels step at each sample."""
    # The usual moves of a held or coarse channel are all that it has to show.
    jumps = find_jumps(differences, 2 * stairs + 1e-6)
    jumps = jumps.only(~_are_edges_of_a_wave(differences, jumps))
    run, column = jumps.places()
    differences[jumps.row[run], column] = np.where(jumps.is_step, jumps.usual, jumps.mean)[run]
    return np.bincount(jumps.last[jumps.is_step], minlength=differences.shape[1])


def _are_edges_of_a_wave(differences: np.ndarray, jumps: Jumps) -> np.ndarray:
    """Which jumps are steps of a square or sawtooth wave. Unlike taps and a ramp in steps, those come back."""
    edges, count = np.zeros(len(jumps.row), bool), _ARTEFACTS.steps_of_a_wave
    for row in np.flatnonzero(np.bincount(jumps.row[jumps.is_step]) > count):
        own = np.flatnonzero(jumps.is_step & (jumps.row == row))
        level = np.cumsum(differences[row], dtype=float)[jumps.last[own]]
        travelled = np.cumsum(abs(jumps.mean - jumps.usual)[own] * jumps.length[own])
        net, gross = abs(level[count:] - level[:-count]), travelled[count:] - travelled[:-count]
        edges[own] = np.convolve(net < _ARTEFACTS.returning_share * gross, np.ones(count + 1)) > 0
    return edges
