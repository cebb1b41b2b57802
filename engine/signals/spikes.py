"""Jumps from sample to sample that lie outside the box plot of those around them: glitches, and steps.

An oscillation's own peaks are never outliers here, however fast it grows or dies, since it moves smoothly.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

# The box of each stretch of this many differences leaves out this many at each end.
_STRETCH, _TRIMMED = 32, 5
# In widths of the box. For Gaussian noise, that is some seven standard deviations.
_FENCE = 2.5
# Outliers this few samples apart are the edges of one glitch, and a longer run of them is a signal.
_GLITCH_SAMPLES, _LONGEST_GLITCH = 8, 24
# A glitch comes back by a jump of at least this share of its first, and to within this share of it.
_RETURN = 0.2


@dataclass(frozen=True)
class Jumps:
    """Runs of outlying differences, with one more to each side. Each array has one entry for each run."""

    row: np.ndarray
    first: np.ndarray
    last: np.ndarray
    # The mean difference within the run, and the usual one around it.
    mean: np.ndarray
    usual: np.ndarray
    # Whether the signal stays at a new level afterwards.
    is_step: np.ndarray
    # Whether it comes back to its old level, and as abruptly as it left. A quick ringdown fades instead.
    is_glitch: np.ndarray

    @property
    def length(self) -> np.ndarray:
        return self.last - self.first + 1

    def only(self, chosen: np.ndarray) -> Self:
        return type(self)(*(each[chosen] for each in vars(self).values()))

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """For every difference within a run: the run's number, and the column."""
        return _places(self.first, self.length)


def _places(first: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    run = np.repeat(np.arange(len(first)), length)
    return run, first[run] + np.arange(len(run)) - (np.cumsum(length) - length)[run]


def find_jumps(differences: np.ndarray, least: np.ndarray | float = 0.0) -> Jumps:
    """The jumps in rows of differences, by row and time. `least` is the size that a jump must pass, for each row."""
    rows, samples = differences.shape
    padded = differences
    if samples % _STRETCH:
        mirrored = abs(samples - 2 - np.arange(-samples % _STRETCH)) % samples
        padded = np.concatenate([differences, differences[:, mirrored]], axis=1)
    stretches = padded.reshape(rows, -1, _STRETCH)
    ordered = np.sort(stretches, axis=2)
    low, high = _widest(ordered[..., _TRIMMED], np.minimum), _widest(ordered[..., -1 - _TRIMMED], np.maximum)
    margin = _FENCE * (high - low) + np.reshape(least, (-1, 1)).astype(differences.dtype)
    low, high = low - margin, high + margin
    row, stretch = np.nonzero((ordered[..., 0] < low) | (ordered[..., -1] > high))
    suspects = stretches[row, stretch]
    hit, place = np.nonzero((suspects < low[row, stretch, None]) | (suspects > high[row, stretch, None]))
    row, column = row[hit], stretch[hit] * _STRETCH + place
    row, column = row[column < samples], column[column < samples]
    if not len(row):
        return Jumps(row, row, row, np.empty(0), np.empty(0), np.empty(0, bool), np.empty(0, bool))

    apart = (row[1:] != row[:-1]) | (column[1:] - column[:-1] > _GLITCH_SAMPLES)
    edges = np.concatenate([[True], apart, [True]]).nonzero()[0]
    opens = edges[:-1]
    first, last = column[opens], column[edges[1:] - 1]
    brief = last - first < _LONGEST_GLITCH
    row, first, last = row[opens][brief], first[brief], last[brief]
    leaving, returning = abs(differences[row, first]), abs(differences[row, last])
    is_abrupt = (last > first) & (returning > _RETURN * leaving)
    first, last = np.maximum(first - 1, 0), np.minimum(last + 1, samples - 1)
    length = last - first + 1
    run, column = _places(first, length)
    mean = np.bincount(run, differences[row[run], column], len(row)) / length
    usual = ordered[row, first // _STRETCH, _STRETCH // 2]
    is_step = abs(mean - usual) * length > margin[row, first // _STRETCH] * np.maximum(1, length / 4)
    is_glitch = is_abrupt & (~is_step | (abs(mean - usual) * length < _RETURN * leaving))
    return Jumps(row, first, last, mean, usual, is_step, is_glitch)


def _widest(per_stretch: np.ndarray, pick: np.ufunc) -> np.ndarray:
    """With both neighbours, so that the first swings of a sudden oscillation are no outliers."""
    widest = per_stretch.copy()
    pick(widest[:, 1:], per_stretch[:, :-1], out=widest[:, 1:])
    pick(widest[:, :-1], per_stretch[:, 1:], out=widest[:, :-1])
    return widest


def without_glitches(windows: np.ndarray) -> np.ndarray:
    """Rows by samples with their glitches bridged; the same array where they have none.

    A step among the first or last few samples is a glitch too, as when an export begins with stale values.
    """
    jumps, samples = find_jumps(np.diff(windows)), windows.shape[1]
    at_start = jumps.is_step & ~jumps.is_glitch & (jumps.last <= _GLITCH_SAMPLES)
    at_end = jumps.is_step & ~jumps.is_glitch & ~at_start & (jumps.first >= samples - 2 - _GLITCH_SAMPLES)
    if not (chosen := jumps.is_glitch | at_start | at_end).any():
        return windows
    # The good samples on both sides. At an end of the row, the one that there is serves for both.
    before, after = jumps.first + (jumps.first > 0), jumps.last + (jumps.last == samples - 2)
    first = windows[jumps.row, np.where(at_start, after, before)][chosen]
    last = windows[jumps.row, np.where(at_end, before, after)][chosen]
    before, after = np.where(at_start, -1, before)[chosen], np.where(at_end, samples, after)[chosen]
    run, column = _places(before + 1, after - before - 1)
    cleaned = np.array(windows)
    slope = (last - first) / (after - before)
    cleaned[jumps.row[chosen][run], column] = first[run] + (column - before[run]) * slope[run]
    return cleaned
