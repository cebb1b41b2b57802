"""The four faults of measurement that the LCGS-Net paper tests under. The last axis of the waveforms is time.

Each is sized against the channel's whole waveform, fundamental included.
"""

from collections.abc import Callable

import numpy as np

SIGNAL_TO_NOISE_DB = 30
IMPULSE_SHARE = 0.01
# An impulse's size, as a multiple of the channel's RMS.
IMPULSE_RANGE = 1, 5
MISSING_SHARE = 0.05


def gaussian_noise(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _with_noise(x, random.standard_normal(x.shape, np.float32))


def laplace_noise(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _with_noise(x, random.laplace(scale=0.5**0.5, size=x.shape).astype(np.float32))


def impulses(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    hit = random.random(x.shape, np.float32) < IMPULSE_SHARE
    size = np.zeros_like(x)
    size[hit] = random.uniform(*IMPULSE_RANGE, hit.sum()) * random.choice([-1, 1], hit.sum())
    return x + size * _rms(x)


def interpolated_gaps(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    missing = random.random(x.shape, np.float32) < MISSING_SHARE
    # With its ends kept, no channel is interpolated from the next one.
    missing[..., [0, -1]] = False
    filled = x.copy()
    filled[missing] = np.interp(np.flatnonzero(missing), np.flatnonzero(~missing), x[~missing])
    return filled


Disturbance = Callable[[np.ndarray, np.random.Generator], np.ndarray]

DISTURBANCES: dict[str, Disturbance] = {
    "Gaussian noise, 30 dB": gaussian_noise,
    "Impulses on 1% of points": impulses,
    "5% missing, interpolated": interpolated_gaps,
    "Laplace noise, 30 dB": laplace_noise,
}


def _rms(x: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(x**2, axis=-1, keepdims=True))


def _with_noise(x: np.ndarray, unit_noise: np.ndarray) -> np.ndarray:
    return x + unit_noise * _rms(x) * 10 ** (-SIGNAL_TO_NOISE_DB / 20)
