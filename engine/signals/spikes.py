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
    padded = np.pad(differences, ((0, 0), (0, -samples % _STRETCH)), "reflect") if samples % _STRETCH else differences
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
        return Jumps(row, row, row, np.empty(0), np.empty(0), np.empty(0, bool))

    opens = np.flatnonzero(np.r_[True, (np.diff(row) != 0) | (np.diff(column) > _GLITCH_SAMPLES)])
    first, last = column[opens], column[np.r_[opens[1:], len(row)] - 1]
    brief = last - first < _LONGEST_GLITCH
    row, first, last = row[opens][brief], np.maximum(first[brief] - 1, 0), np.minimum(last[brief] + 1, samples - 1)
    length = last - first + 1
    run, column = _places(first, length)
    mean = np.bincount(run, differences[row[run], column], len(row)) / length
    usual = ordered[row, first // _STRETCH, _STRETCH // 2]
    is_step = abs(mean - usual) * length > margin[row, first // _STRETCH] * np.maximum(1, length / 4)
    return Jumps(row, first, last, mean, usual, is_step)


def _widest(per_stretch: np.ndarray, pick: np.ufunc) -> np.ndarray:
    """With both neighbours, so that the first swings of a sudden oscillation are no outliers."""
    widest = per_stretch.copy()
    pick(widest[:, 1:], per_stretch[:, :-1], out=widest[:, 1:])
    pick(widest[:, :-1], per_stretch[:, 1:], out=widest[:, :-1])
    return widest
