"""Makes windows fit a model: finite, at its rate and length, and free of unit, offset, sign and glitches."""

import math

import numpy as np

from engine.errors import InputError
from engine.signals.resampling import resample

MAX_MISSING_SHARE = 0.25
# A shorter window is stretched to the model's length, which training imitates down to this share.
SHORTEST_SHARE = 0.5
# The network cannot tell a slow record's missing band from a quiet one, so there is a limit.
SLOWEST_SHARE = 0.1
MIN_SAMPLES = 32

GLITCH_SAMPLES = 6
# In multiples of the mean second difference, and of the usual step nearby.
SUSPECT_KINK, GLITCH_SIZE = 8, 6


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


def check_shape(windows: np.ndarray, rate_hz: float, samples: int, model_rate_hz: float) -> None:
    shape = windows.shape
    if windows.dtype.kind not in "fiu":
        raise InputError(f"windows must hold real numbers, and these hold {windows.dtype.name}")
    if len(shape) != 2 or not shape[0]:
        raise InputError(f"windows must be a table of one or more rows by samples, and these have shape {shape}")
    if not SLOWEST_SHARE * model_rate_hz <= rate_hz < math.inf:
        raise InputError(f"this detector needs at least {SLOWEST_SHARE * model_rate_hz:g} Hz, and got {rate_hz:g} Hz")
    window_s = samples / model_rate_hz
    needed = max(round(SHORTEST_SHARE * window_s * rate_hz), MIN_SAMPLES)
    if shape[1] < needed:
        raise InputError(
            f"windows of {shape[1]} samples at {rate_hz:g} Hz last {shape[1] / rate_hz:.3g} s; this detector was "
            f"trained on {window_s:g} s and needs at least {needed / rate_hz:.3g} s ({needed} samples)"
        )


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


def without_glitches(windows: np.ndarray) -> np.ndarray:
    """Replace jumps of a few samples by the running median, which is taken only around sharp kinks."""
    samples = windows.shape[1]
    steps = windows[:, 1:] - windows[:, :-1]
    kinks = np.abs(steps[:, 1:] - steps[:, :-1])
    suspects = np.flatnonzero(kinks > np.einsum("nt->n", kinks)[:, None] * (SUSPECT_KINK / samples))
    if not suspects.size:
        return windows
    row, kink = np.divmod(suspects, samples - 2)

    def around(centres: np.ndarray, count: int, limit: int) -> np.ndarray:
        """Near an end the neighbours all lie to one side, so a glitch there is outvoted too."""
        return (centres - count // 2).clip(0, limit - count)[..., None] + np.arange(count)

    row, near = row[:, None], around(kink + 1, 2 * GLITCH_SAMPLES + 1, samples)
    # A glitch makes two large steps, and a ringdown makes many.
    usual = np.sort(np.abs(steps[row, around(kink, MIN_SAMPLES - 1, samples - 1)]))[:, -GLITCH_SAMPLES - 1, None]
    median = np.sort(windows[row[..., None], around(near, 2 * GLITCH_SAMPLES + 1, samples)])[..., GLITCH_SAMPLES]
    which, place = np.nonzero(np.abs(windows[row, near] - median) > GLITCH_SIZE * usual)
    cleaned = np.array(windows)
    cleaned[row[which, 0], near[which, place]] = median[which, place]
    return cleaned
