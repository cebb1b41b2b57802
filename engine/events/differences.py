"""The form in which oscillations are looked for: each channel's change from sample to sample.

Differences flatten drift, ignore offsets, and turn steps and glitches into outliers that are easy to take out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.errors import InputError
from engine.recording import Channel, Quantity, Recording
from engine.threads import map_on_threads

MIN_SAMPLES = 32
MAX_VALUES = 150_000_000

_BLOCK = 32
_VALUES_AT_ONCE = 500_000
# Outliers this few samples apart are the two edges of one glitch.
_GLITCH_SAMPLES = 8
_LONGEST_GLITCH = 24
# A channel with this many steps may be a square wave, so its steps stay.
_MANY_STEPS = 6


@dataclass(frozen=True)
class Differences:
    recording: Recording
    # The recording's channels that were taken.
    rows: np.ndarray
    # Channels by samples, in units of each channel's `scale`.
    values: np.ndarray
    scale: np.ndarray
    # Each channel's largest magnitude, and its standard deviation.
    level: np.ndarray
    spread: np.ndarray
    # The smallest amplitude on each channel that is more than rounding.
    resolution: np.ndarray
    channels: tuple[Channel, ...]
    rate_hz: float
    start_s: float
    # The running sum, over the samples, of the share of the channels that were filled in.
    filled_so_far: np.ndarray
    # For each sample, the share of the channels that made a step.
    steps: np.ndarray

    @property
    def end_s(self) -> float:
        return self.start_s + self.values.shape[1] / self.rate_hz

    def index(self, time_s: float) -> int:
        return min(max(round((time_s - self.start_s) * self.rate_hz), 0), self.values.shape[1])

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


def take_differences(
    recording: Recording, start_s: float | None = None, end_s: float | None = None, names: Sequence[str] = ()
) -> Differences:
    """A prepared recording's differences over a span, for the named channels or else all that can oscillate."""
    span = recording.span(start_s, end_s)
    samples = span.stop - span.start
    if samples < MIN_SAMPLES:
        raise InputError(
            f"a diagnosis needs at least {MIN_SAMPLES} samples, and there are {max(samples, 0)} in the span "
            f"(the recording runs from {recording.time_s[0]:g} s to {recording.time_s[-1]:g} s)"
        )
    rows = _choose_rows(recording.channels, names)
    if len(rows) * samples > MAX_VALUES:
        raise InputError(
            f"{len(rows)} channels of {samples:,} samples are more than the {MAX_VALUES:,} values that one diagnosis "
            "takes: choose a shorter span or fewer channels"
        )
    values = np.empty((len(rows), samples - 1), np.float32)
    scale, level, spread, resolution = np.empty((4, len(rows)))

    def take(part: slice) -> np.ndarray:
        """Fills in these rows, and counts for each sample those that were filled in and those that step."""
        levels = recording.values[rows[part], span]
        low, high = levels.min(axis=1), levels.max(axis=1)
        scale[part] = np.where(high > low, high - low, 1)
        level[part] = np.maximum(abs(low), abs(high))
        spread[part] = levels[:, :: 1 + samples // 300].std(axis=1) + 1e-3 * scale[part]
        np.divide(np.diff(levels), scale[part, None], out=values[part])
        stairs = _stair_height(values[part]) * scale[part]
        resolution[part] = np.max([_resolution(levels, scale[part]), stairs / 2, 3e-7 * level[part]], axis=0)
        counts = np.zeros((2, samples), np.int16)
        counts[1, 1:] = _remove_outliers(values[part])
        values[part] -= values[part].mean(axis=1, keepdims=True)
        if recording.filled is not None and (marks := recording.filled[rows[part], span]).any():
            counts[0] = marks.sum(axis=0, dtype=np.int16)
        return counts

    step = max(_VALUES_AT_ONCE // samples, 1)
    parts = [slice(first, first + step) for first in range(0, len(rows), step)]
    filled, steps = sum(map_on_threads(take, parts), np.zeros((2, samples), int))
    channels = tuple(recording.channels[row] for row in rows)
    # Channels that are out for the whole span do not count against the rest.
    measured = (len(rows) - filled[1:]) / max(len(rows) - filled.min(), 1)
    return Differences(
        recording=recording,
        rows=rows,
        values=values,
        scale=scale,
        level=level,
        spread=spread,
        resolution=np.maximum(resolution, [channel.resolution for channel in channels]),
        channels=channels,
        rate_hz=recording.rate_hz,
        start_s=float(recording.time_s[span.start]),
        filled_so_far=np.r_[0, np.cumsum(1 - measured)],
        steps=steps[1:] / len(rows),
    )


def _choose_rows(channels: Sequence[Channel], names: Sequence[str]) -> np.ndarray:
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


def _resolution(levels: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Rounding to few digits turns a slow drift into a sawtooth of about half the last digit."""
    bends = abs(np.diff(levels[:, -_BLOCK * 8 :], 2))
    digit = bends.min(axis=1, where=bends > 1e-7 * extent[:, None], initial=np.inf)
    return np.maximum(np.where(digit < extent / 20, digit / 2, 0), 1e-4 * extent)


def _stair_height(differences: np.ndarray) -> np.ndarray:
    """For a channel that stands still between its moves, their size; else zero.

    Values that are held between updates, and an idle input whose last digit flickers, make tones of their own.
    """
    moves = differences != 0
    stops = np.count_nonzero(moves[:, :-1] & ~moves[:, 1:], axis=1)
    heights = np.zeros(len(differences))
    for row in np.flatnonzero(stops > 0.3 * np.count_nonzero(moves, axis=1)):
        heights[row] = np.quantile(abs(differences[row, moves[row]]), 0.9)
    return heights


def _remove_outliers(differences: np.ndarray) -> np.ndarray:
    """Bridge glitches and close steps, in place. Returns how many channels step at each sample."""
    samples = differences.shape[1]
    blocks = np.pad(differences, ((0, 0), (0, -samples % _BLOCK)), mode="reflect").reshape(len(differences), -1, _BLOCK)
    ordered = np.sort(blocks, axis=2)
    low, high = _widest(ordered[..., 5], np.minimum), _widest(ordered[..., -6], np.maximum)
    margin = 2.5 * (high - low) + 1e-6
    low, high = low - margin, high + margin
    row, block = np.nonzero((ordered[..., 0] < low) | (ordered[..., -1] > high))
    hit, place = np.nonzero(
        (blocks[row, block] < low[row, block, None]) | (blocks[row, block] > high[row, block, None])
    )
    row, column = row[hit], block[hit] * _BLOCK + place
    row, column = row[column < samples], column[column < samples]
    if not len(row):
        return np.zeros(samples)

    opens = np.flatnonzero(np.r_[True, (np.diff(row) != 0) | (np.diff(column) > _GLITCH_SAMPLES)])
    first, last = column[opens], column[np.r_[opens[1:], len(row)] - 1]
    brief = last - first < _LONGEST_GLITCH
    row, first, last = row[opens][brief], np.maximum(first[brief] - 1, 0), np.minimum(last[brief] + 1, samples - 1)
    length = last - first + 1
    run = np.repeat(np.arange(len(row)), length)
    column = first[run] + np.arange(len(run)) - (np.cumsum(length) - length)[run]
    mean = np.bincount(run, differences[row[run], column], len(row)) / length
    usual = ordered[row, first // _BLOCK, _BLOCK // 2]
    is_step = abs(mean - usual) * length > margin[row, first // _BLOCK] * np.maximum(1, length / 4)
    stays = is_step & (np.bincount(row[is_step], minlength=len(differences))[row] >= _MANY_STEPS)
    changed = ~stays[run]
    differences[row[run][changed], column[changed]] = np.where(is_step, usual, mean)[run][changed]
    return np.bincount(last[is_step & ~stays], minlength=samples)


def _widest(per_block: np.ndarray, pick: np.ufunc) -> np.ndarray:
    padded = np.pad(per_block, ((0, 0), (1, 1)), mode="edge")
    return pick(pick(padded[:, :-2], padded[:, 2:]), per_block)
