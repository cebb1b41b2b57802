"""Thins a stored recording for drawing, by each bucket's minimum and maximum.

A pyramid of those extremes is stored with the recording, so the work does not grow with the span.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from engine.formats import stored

_FINEST, _FACTOR = 16, 4
_CACHED_SAMPLES = 2**16


def _levels(samples: int) -> list[tuple[int, int, int]]:
    """For each level: the samples in a cell, where its minima start in the pyramid, and how many there are."""
    levels: list[tuple[int, int, int]] = []
    size, start = _FINEST, 0
    while not levels or size < samples:
        cells = -(-samples // size)
        levels.append((size, start, cells))
        size, start = size * _FACTOR, start + 2 * cells
    return levels


def pyramid_length(samples: int) -> int:
    return sum(2 * cells for _, _, cells in _levels(samples))


def _merged(extreme: np.ufunc, values: np.ndarray, factor: int) -> np.ndarray:
    """Halving over and over is several times quicker than reducing short rows."""
    for _ in range(factor.bit_length() - 1):
        pairs = extreme(values[:, :-1:2], values[:, 1::2])
        values = np.concatenate([pairs, values[:, -1:]], axis=1) if values.shape[1] % 2 else pairs
    return values


def build_pyramid(values: np.ndarray) -> np.ndarray:
    stretches = np.split(values, range(_CACHED_SAMPLES, values.shape[1], _CACHED_SAMPLES), axis=1)
    parts = [np.hstack([_merged(extreme, each, _FINEST) for each in stretches]) for extreme in (np.minimum, np.maximum)]
    for _ in _levels(values.shape[1])[1:]:
        parts += [_merged(np.minimum, parts[-2], _FACTOR), _merged(np.maximum, parts[-1], _FACTOR)]
    return np.concatenate(parts, axis=1)


def thin(
    folder: Path, channels: Sequence[int], start_s: float | None = None, end_s: float | None = None, buckets: int = 1000
) -> tuple[np.ndarray, np.ndarray]:
    """Times and values to draw as lines: the samples if they are few, else each bucket's minimum and maximum."""
    time_s = stored.mapped(folder, stored.TIME)
    channels = list(channels)
    # One sample beyond each end lets the line reach the edges of the plot.
    first = 0 if start_s is None else max(int(np.searchsorted(time_s, start_s, side="right")) - 1, 0)
    end = len(time_s) if end_s is None else min(int(np.searchsorted(time_s, end_s)) + 1, len(time_s))
    if end - first <= 2 * buckets:
        return np.array(time_s[first:end]), stored.mapped(folder, stored.VALUES)[channels, first:end]
    fitting = [level for level in _levels(len(time_s)) if level[0] <= (end - first) / buckets]
    if fitting:
        size, start, cells = fitting[-1]
        level = stored.mapped(folder, stored.PYRAMID)[:, start : start + 2 * cells]
        first, end = first // size, -(-end // size)
        lows, highs = level[channels, first:end], level[channels, cells + first : cells + end]
    else:
        size, lows = 1, stored.mapped(folder, stored.VALUES)[channels, first:end]
        highs = lows
    factor = 1 << (-(-(end - first) // buckets) - 1).bit_length()
    lows, highs = _merged(np.minimum, lows, factor), _merged(np.maximum, highs, factor)
    places = first * size + np.arange(2 * lows.shape[1]) * (size * factor) // 2
    return time_s[np.minimum(places, len(time_s) - 1)], np.stack([lows, highs], axis=2).reshape(
        len(channels), len(places)
    )
