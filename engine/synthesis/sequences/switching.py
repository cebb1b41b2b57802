"""Oscillations that start or stop at once, which no spline can follow.

A span is the first sample of an oscillation and the one past its last. Its sequences begin where the span does.
"""

import numpy as np

from engine.synthesis.sequences.splines import KNOT_TIMES, KNOTS

# Shares of the largest amplitude. A smooth fit passes the first at a switching; the quiet before it varies by under the
# second; a sample shows the oscillation from the third; and the cycle that follows reaches the last.
_HALF_WAY, _QUIET, _SHOWS, _AT_ONCE = 0.4, 0.15, 0.2, 0.7
# The spread of a new switching about its model's, as a share of the window.
_SPREAD = 0.05


def whole(count: int, samples: int) -> np.ndarray:
    return np.tile([0, samples], (count, 1))


def within(spans: np.ndarray, samples: int) -> np.ndarray:
    return (spans[:, :1] <= np.arange(samples)) & (np.arange(samples) < spans[:, 1:])


def switched(values: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Values, with windows first and samples last, delayed to the start of their spans and zero outside them."""
    delayed = np.zeros_like(values)
    for row, (start, stop) in enumerate(spans):
        delayed[row, ..., start:stop] = values[row, ..., : stop - start]
    return delayed


def held(envelope: np.ndarray, growth: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Past the share of it that a window has `seen`, an envelope stays as it is, or goes on dying away."""
    last = np.minimum(np.arange(KNOTS), np.where(seen < 1, np.searchsorted(KNOT_TIMES, seen) - 1, KNOTS))
    return np.take_along_axis(envelope, last, axis=1) * np.exp(np.minimum(growth, 0) * (KNOT_TIMES - KNOT_TIMES[last]))


def likely_spans(windows: np.ndarray, amplitude: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """Where each oscillation starts and stops if it does so at once, from a smooth fit's amplitude at each sample."""
    samples = windows.shape[1]
    reach = np.ceil(samples / np.clip(cycles[:, 0], 1, KNOTS / 2)).astype(int)
    starts, stops = (
        np.array([*map(_start, windows[:, order], amplitude[:, order], reach)])
        for order in (slice(None), slice(None, None, -1))
    )
    return np.where((samples - stops - starts > 2 * reach)[:, None], np.c_[starts, samples - stops], [0, samples])


def _start(window: np.ndarray, amplitude: np.ndarray, reach: int) -> int:
    """`reach` is a cycle or two knots, whichever is longer."""
    largest = amplitude.max()
    first = max(int(np.argmax(amplitude > _HALF_WAY * largest)) - reach // 2, reach // 2)
    quiet = window[max(first - reach, 0) : first]
    away = abs(window[first : first + 3 * reach] - np.median(quiet))
    shows = away[: 2 * reach] > max(_SHOWS * largest, 4 * quiet.std())
    start = int(shows.argmax())
    if quiet.std() > _QUIET * largest or not shows.any() or away[start : start + reach].max() < _AT_ONCE * largest:
        return 0
    # Back down the flank, to where it leaves the noise.
    while start and 2 * quiet.std() < away[start - 1] < away[start]:
        start -= 1
    return first + start


def moved(spans: np.ndarray, old: np.ndarray, new: np.ndarray, samples: int, random: np.random.Generator) -> np.ndarray:
    """Each switching at another time, where the cycles in a window go from `old` to `new`. A stop keeps its phase."""
    starts, stops = spans.T
    shifts = _SPREAD * samples * random.normal(size=spans.T.shape)
    room = np.minimum(starts, (stops - starts) / 4)
    start, period = starts + np.clip(shifts[0], -room, room), samples / new
    length = (stops - starts) * old / new
    length += period * np.rint((stops - starts + shifts[1] - length) / period)
    stop = np.where(stops < samples, np.minimum(start + np.maximum(length, period), samples), samples)
    return np.rint([start, stop]).T.astype(int)
