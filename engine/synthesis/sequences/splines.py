"""A sequence is a quadratic spline's values at evenly spaced knots. Time runs from 0 to 1 across the window."""

from functools import cache

import numpy as np

KNOTS = 32
# The first and the last knot lie just outside the window.
KNOT_TIMES = (np.arange(KNOTS) - 0.5) / (KNOTS - 2)
TINY = 1e-30
# In nepers across the window.
_GROWTHS = np.sinh(np.linspace(-4, 4, 601))


@cache
def basis(samples: int) -> np.ndarray:
    """Knots by samples: takes sequences to their values at each sample."""
    away = abs(np.arange(samples) / samples - KNOT_TIMES[:, None]) * (KNOTS - 2)
    return np.where(away < 0.5, 0.75 - away**2, np.maximum(1.5 - away, 0) ** 2 / 2)


@cache
def bends() -> np.ndarray:
    """Orthonormal sequences by knots: a constant, a slope, and then number `k` with about `k / 2` cycles."""
    second = np.diff(np.eye(KNOTS), 2, axis=0)
    line = np.array([np.ones(KNOTS), KNOT_TIMES - 0.5])
    shapes = np.vstack([line / rms(line) / np.sqrt(KNOTS), np.linalg.eigh(second.T @ second)[1].T[2:]])
    return shapes * np.sign(shapes[:, -1:])


def rms(values: np.ndarray) -> np.ndarray:
    """Along the last axis, which is kept."""
    return np.sqrt(np.mean(abs(values) ** 2, axis=-1, keepdims=True)) + TINY


def unit(values: np.ndarray) -> np.ndarray:
    """Scaled to an RMS of 1 along the last axis."""
    return values / rms(values)


def centred(values: np.ndarray) -> np.ndarray:
    """With no mean along the last axis."""
    return values - values.mean(axis=-1, keepdims=True)


def exponential(growth: np.ndarray, times: np.ndarray = KNOT_TIMES) -> np.ndarray:
    """For a column of growths in nepers, exponentials whose RMS over the knots is 1."""
    return np.exp(growth * times) / rms(np.exp(growth * KNOT_TIMES))


def growth_of(amplitude: np.ndarray) -> np.ndarray:
    """A column: the growth of the exponential whose energy is centred where each sequence's is."""

    def centre(sequences: np.ndarray) -> np.ndarray:
        return unit(sequences[:, 1:-1]) ** 2 @ KNOT_TIMES[1:-1]

    return np.interp(centre(amplitude), centre(exponential(_GROWTHS[:, None])), _GROWTHS)[:, None]
