"""A batch of windows, with the transforms that the features and the tracks share."""

from functools import cache

import numpy as np
from scipy import fft

# Keeps logarithms and ratios finite in single precision.
TINY = 1e-30


class Windows:
    def __init__(self, x: np.ndarray, rate_hz: float) -> None:
        samples = x.shape[1]
        self.x = x
        self.mean = x.mean(axis=1)
        self.centred = x - self.mean[:, None]
        self.squares = x * x
        self.steps = x[:, 1:] - x[:, :-1]
        # Padded to twice the length, so that neither a correlation nor a filter wraps round.
        self.padded_spectrum = fft.rfft(x, 2 * samples)
        padded_magnitude = np.abs(self.padded_spectrum)
        self.padded_power = padded_magnitude * padded_magnitude
        self.magnitude = np.ascontiguousarray(padded_magnitude[:, ::2])
        self.frequency_hz = np.arange(samples // 2 + 1, dtype=x.dtype) * (rate_hz / samples)


@cache
def hann(length: int) -> np.ndarray:
    return np.hanning(length + 1)[:-1].astype(np.float32)
