"""Makes windows fit a model: finite, at its rate and length, and free of unit, offset, sign and glitches."""

import math

import numpy as np
from scipy import fft

from engine.errors import InputError
from engine.signals.resampling import resample
from engine.verdicts.glitches import MIN_SAMPLES, without_glitches

MAX_MISSING_SHARE = 0.25
# A shorter window is stretched to the model's length, which training imitates down to this share.
SHORTEST_SHARE = 0.5
# The network cannot tell a slow record's missing band from a quiet one, so there is a limit.
SLOWEST_SHARE = 0.1
MAINS_HZ = (50, 60)
# A window is a point-on-wave one if its strongest line is this near the mains, as a share, it swings about a level of
# less than this share of its spread, and each cycle has this many samples.
_NEAR_MAINS, _WAVEFORM_LEVEL, _WAVEFORM_SAMPLES = 0.02, 0.2, 6


def repair(windows: np.ndarray) -> tuple[np.ndarray, dict[int, str]]:
    """Bridge short gaps. Also returns why each unusable row is so; those rows stay, with finite values."""
    if windows.dtype not in (np.float32, np.float64):
        windows = windows.astype(float)
    highest, lowest = windows.max(axis=1), windows.min(axis=1)
    broken = np.flatnonzero(~(np.isfinite(highest) & np.isfinite(lowest)))
    problems = {}
    if broken.size:
        windows = np.array(windows)
    for row in broken.tolist():
        known = np.flatnonzero(np.isfinite(windows[row]))
        missing = 1 - len(known) / windows.shape[1]
        if missing > MAX_MISSING_SHARE:
            problems[row] = f"{missing:.0%} of its samples are missing; at most {MAX_MISSING_SHARE:.0%} may be"
            windows[row] = 0
        else:
            windows[row] = np.interp(np.arange(windows.shape[1]), known, windows[row, known])
        highest[row], lowest[row] = windows[row].max(), windows[row].min()
    flat = dict.fromkeys(np.flatnonzero(highest == lowest).tolist(), "it is constant")
    return windows, dict(sorted((flat | problems).items()))


def check_shape(windows: np.ndarray, rate_hz: float, samples: int, model_rate_hz: float, shortest_share: float) -> None:
    shape = windows.shape
    if windows.dtype.kind not in "fiu":
        raise InputError(f"windows must hold real numbers, and these hold {windows.dtype.name}")
    if len(shape) not in (2, 3) or not all(shape[:-1]):
        raise InputError(
            f"windows must be one or more rows by samples, or by channels by samples, not of shape {shape}"
        )
    if not SLOWEST_SHARE * model_rate_hz <= rate_hz < math.inf:
        raise InputError(f"this detector needs at least {SLOWEST_SHARE * model_rate_hz:g} Hz, and got {rate_hz:g} Hz")
    window_s = samples / model_rate_hz
    needed = max(round(shortest_share * window_s * rate_hz), MIN_SAMPLES)
    if shape[-1] < needed:
        raise InputError(
            f"windows of {shape[-1]} samples at {rate_hz:g} Hz last {shape[-1] / rate_hz:.3g} s; this detector was "
            f"trained on {window_s:g} s and needs at least {needed / rate_hz:.3g} s ({needed} samples)"
        )


def without_mains(windows: np.ndarray, rate_hz: float) -> np.ndarray:
    """Point-on-wave rows become their envelopes, in which the oscillation shows as it does in a phasor's magnitude."""
    if rate_hz < _WAVEFORM_SAMPLES * max(MAINS_HZ):
        return windows
    samples, envelopes = windows.shape[1], np.array(windows)
    taper, frequency_hz = np.hanning(samples), fft.rfftfreq(8 * samples, 1 / rate_hz)
    for row in np.flatnonzero(abs(windows.mean(axis=1)) < _WAVEFORM_LEVEL * windows.std(axis=1)):
        heights = np.log(abs(fft.rfft(windows[row] * taper, 8 * samples)) + 1e-30)
        peak = 1 + heights[1:-1].argmax()
        if min(abs(frequency_hz[peak] / hz - 1) for hz in MAINS_HZ) < _NEAR_MAINS:
            before, top, after = heights[peak - 1 : peak + 2]
            between = (after - before) / (2 * (2 * top - before - after))
            turning = np.exp(2j * np.pi * (peak + between) * np.arange(samples) / (8 * samples))
            # Only what is left of the mains goes through the Hilbert transform, which would ring at the ends.
            mains = 2 * np.vdot(turning, windows[row] * taper) / taper.sum() * turning
            rest = fft.rfft(windows[row] - mains.real, 2 * samples)
            envelopes[row] = abs(mains + 2 * fft.ifft(rest, 2 * samples)[:samples])
    return envelopes


def pieces(windows: np.ndarray, rate_hz: float, samples: int, model_rate_hz: float, raw: bool) -> np.ndarray:
    """Rows by pieces by `samples`: a long window is covered by pieces that overlap, and a short one is stretched."""
    given = windows.shape[1]
    length = max(samples, round(given * model_rate_hz / rate_hz))
    if length != given:
        # Resampling would smear a glitch into something like a ringdown.
        windows = resample(windows if raw else without_glitches(windows), given, length)
    if length == samples:
        return windows[:, None, :samples]
    starts = np.linspace(0, windows.shape[1] - samples, math.ceil(2 * length / samples) - 1).round().astype(int)
    return windows[:, starts[:, None] + np.arange(samples)]


def standardize(windows: np.ndarray) -> np.ndarray:
    """Zero mean, unit variance and positive skew, in single precision."""
    # Centred before rounding, as a small swing may ride on a large level.
    x = windows - windows.mean(axis=1, keepdims=True)
    with np.errstate(over="ignore", under="ignore"):
        power = np.vecdot(x, x)
    if not 1e-20 < power.min() <= power.max() < 1e30:
        x /= np.maximum(np.abs(x).max(axis=1, keepdims=True), np.finfo(x.dtype).tiny)
        power = np.vecdot(x, x)
    x *= np.sqrt(x.shape[1] / (power + 1e-30))[:, None]
    x = x.astype(np.float32, copy=False)
    x *= np.copysign(np.float32(1), np.vecdot(x * x, x))[:, None]
    return x
