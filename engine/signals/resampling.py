"""Changing the sample rate of uniform signals."""

from fractions import Fraction

import numpy as np

_LARGEST_FACTOR = 2000


def resample(values: np.ndarray, from_hz: float, to_hz: float) -> np.ndarray:
    """Resamples along the last axis, without aliasing. The first sample keeps its time."""
    ratio = Fraction(min(from_hz, to_hz) / max(from_hz, to_hz))
    ratio = ratio.limit_denominator(max(_LARGEST_FACTOR, 10 * round(1 / ratio)))
    if ratio == 1:
        return np.asarray(values)
    up, down = ratio.as_integer_ratio() if to_hz < from_hz else ratio.as_integer_ratio()[::-1]
    # Its import takes longer than a short diagnosis, which at the detector's own rate does without it.
    from scipy.signal import resample_poly

    # The filter's ripple would turn a large offset into a tone.
    level = np.mean(values, axis=-1, keepdims=True)
    return resample_poly(values - level, up, down, axis=-1, window=("kaiser", 8.0), padtype="antireflect") + level
