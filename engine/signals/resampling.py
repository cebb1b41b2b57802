"""Changing the sample rate of uniform signals."""

from fractions import Fraction

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_LARGEST_FACTOR = 2000
# The filter reaches this many samples of the slower rate to each side.
_REACH = 10


def resample(values: np.ndarray, from_hz: float, to_hz: float) -> np.ndarray:
    """Resamples along the last axis, without aliasing. The first sample keeps its time.

    This is `scipy.signal.resample_poly`, whose import takes longer than a whole diagnosis.
    """
    ratio = Fraction(min(from_hz, to_hz) / max(from_hz, to_hz))
    ratio = ratio.limit_denominator(max(_LARGEST_FACTOR, 10 * round(1 / ratio)))
    if ratio == 1:
        return np.asarray(values)
    up, down = ratio.as_integer_ratio() if to_hz < from_hz else ratio.as_integer_ratio()[::-1]
    half = _REACH * max(up, down)
    taps = np.sinc(np.arange(-half, half + 1) / max(up, down)) * np.kaiser(2 * half + 1, 8.0)
    # The filter's ripple would turn a large offset into a tone.
    level = np.mean(values, axis=-1, keepdims=True)
    taps, margin = (taps * up / taps.sum()).astype(level.dtype), half // up + 1
    padded = np.pad(values - level, [(0, 0)] * (level.ndim - 1) + [(margin, margin)], "reflect", reflect_type="odd")
    resampled = np.empty((*level.shape[:-1], -(-values.shape[-1] * up // down)), level.dtype)
    for phase in range(min(up, resampled.shape[-1])):
        skipped = (half - phase * down) % up
        first, weights, own = (
            margin + (phase * down - half + skipped) // up,
            taps[skipped::up],
            resampled[..., phase::up],
        )
        stretches = sliding_window_view(padded, len(weights), axis=-1)[..., first::down, :]
        np.einsum("...k,k", stretches[..., : own.shape[-1], :], weights, out=own)
    return resampled + level
