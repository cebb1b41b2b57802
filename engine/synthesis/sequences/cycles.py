"""The shape of a mode's cycle beyond its fundamental, as a table over phase.

There are two tables, of which a window uses one. The first follows the envelope, as a square wave's harmonics do, and
the second its cube, as a limiter's do.
"""

import numpy as np
from scipy import fft
from scipy.ndimage import median_filter

from engine.synthesis.sequences.splines import TINY, rms, unit

CYCLE_POINTS = 256
_HIGHEST_ORDER = 24
# A harmonic's power over what noise would give, and the orders in a row that may lack it before the search ends.
_CLEAR, _MOST_MISSED = 4.0, 3
# A cycle with this many harmonics has edges, at which a Fourier series would ring.
_EDGY_HARMONICS = 5
# The least jump from one point of a table to the next, in amplitudes, that is an edge.
_EDGE = 0.08


def has_edges(cycle: np.ndarray) -> np.ndarray:
    """For each window's tables, whether its wave jumps as a square wave does."""
    return abs(np.diff(cycle[:, 0])).max(axis=1) > _EDGE


def overtones(cycle: np.ndarray, phasor: np.ndarray) -> np.ndarray:
    """Windows by samples, from tables (windows by 2 by points) and the fundamental's complex values."""
    place = (np.angle(phasor) / (2 * np.pi) * CYCLE_POINTS) % CYCLE_POINTS
    waves = np.take_along_axis(cycle, np.rint(place).astype(int)[:, None] % CYCLE_POINTS, axis=2)
    return np.sum(waves * _sizes(phasor), axis=1) * rms(phasor)


def fit_cycle(left: np.ndarray, phasor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tables that explain what the fundamental has `left`, and what they miss by placing an edge a sample off."""
    harmonics = _harmonics(left, phasor)
    cycle = fft.irfft(harmonics, CYCLE_POINTS, norm="forward") / 2
    slips = np.zeros(left.shape)
    for row in np.flatnonzero(np.count_nonzero(harmonics[:, 0], axis=1) >= _EDGY_HARMONICS):
        cycle[row, 0] = _median_cycle(left[row], phasor[row])
        missed = left[row] - overtones(cycle[[row]], phasor[[row]])[0]
        slips[row] = missed * (abs(missed) > 5 * np.median(abs(missed)))
    return cycle, slips


def _sizes(phasor: np.ndarray) -> np.ndarray:
    size = unit(abs(phasor))
    return np.stack([size, unit(size * size * size)], axis=1)


def _harmonics(left: np.ndarray, phasor: np.ndarray) -> np.ndarray:
    """Matching pursuit from the lowest order up, since a high harmonic may alias onto a low one."""
    count, samples = left.shape
    sizes, turn = _sizes(phasor), phasor / (abs(phasor) + TINY)
    found, rotation = np.zeros((count, 2, _HIGHEST_ORDER + 1), complex), turn
    left, missed = np.repeat(left[:, None], 2, axis=1), np.zeros(count)
    for order in range(2, _HIGHEST_ORDER + 1):
        rotation, rows = rotation * turn, np.flatnonzero(missed < _MOST_MISSED)
        atoms = sizes[rows] * rotation[rows, None]
        weighted = left[rows] * atoms.conj()
        match = weighted.mean(axis=2)
        clear = samples * abs(match) ** 2 > _CLEAR * np.mean(abs(weighted) ** 2, axis=2)
        found[rows, :, order] = 2 * match * clear / (1 + abs(np.mean(atoms**2, axis=2)))
        left[rows] -= (found[rows, :, order, None] * atoms).real
        missed[rows] = np.where(clear.any(axis=1), 0, missed[rows] + 1)
    # Under a steady envelope the two fit alike.
    better = (rms(left) * [[1], [1.2]]).argmin(axis=1)[:, None] == np.arange(2)[:, None]
    return found * better / rms(phasor)[..., None]


def _median_cycle(left: np.ndarray, phasor: np.ndarray) -> np.ndarray:
    """A running median of one window's loud samples in the order of their phases, which keeps edges sharp."""
    loud = np.flatnonzero(abs(phasor) > 0.7 * rms(phasor))
    loud = loud[np.argsort(np.angle(phasor[loud]))]
    wave = median_filter((left + phasor.real)[loud] / abs(phasor[loud]), 3 + len(loud) // 80 * 2, mode="wrap")
    points = 2 * np.pi * np.arange(CYCLE_POINTS) / CYCLE_POINTS
    nearest = np.cos(points[:, None] - np.angle(phasor[loud])).argmax(axis=1)
    return wave[nearest] - np.cos(points)
