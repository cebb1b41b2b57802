"""Noise at a stated ratio to each window's swing, for training and for the noise study."""

import numpy as np
from scipy import fft

from engine.detection.settings import NoiseKind

IMPULSE_SHARE = 0.01


def with_noise(x: np.ndarray, kind: NoiseKind, snr_db: float | np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The signal's power is its variance, so its level does not count. Coloured noise is pink."""
    noise = random.standard_normal(x.shape, np.float32)
    if kind == "impulsive":
        noise *= random.random(x.shape, np.float32) < IMPULSE_SHARE
    elif kind == "coloured":
        spectrum = fft.rfft(noise)
        spectrum[:, 0] = 0
        spectrum[:, 1:] /= np.sqrt(np.arange(1, spectrum.shape[1], dtype=np.float32))
        noise = fft.irfft(spectrum, x.shape[1])
    wanted = x.std(axis=1) * 10 ** (-np.asarray(snr_db) / 20)
    return x + noise * (wanted / (noise.std(axis=1) + 1e-30))[:, None].astype(x.dtype)
