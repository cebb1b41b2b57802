"""The sample rate behind a column of times that may be rounded, gapped, repeated or out of order."""

import numpy as np

from engine.formats.options import Ambiguous

MOST_REPEATS = 0.3
_CHECKED_TIMES = 5_000
# Times that follow no grid lie a quarter of a sample from it on average.
_NO_GRID = 0.2
_PMU_RATES_HZ = np.array([10, 12, 15, 20, 25, 30, 50, 60, 100, 120, 200, 240])
# A pause between bunches is this many usual steps long. There are this many at least, with this share of the time.
_PAUSE_STEPS, _FEWEST_PAUSES, _PAUSED_SHARE = 3.5, 6, 0.2
_LONGEST_PAUSE_S = 5.0


def off_grid(time_s: np.ndarray, rate_hz: float) -> np.ndarray:
    """How far each time lies from the best-placed grid of that rate, in samples."""
    position = (time_s - time_s[0]) * rate_hz
    turns = position[:: len(position) // _CHECKED_TIMES + 1] % 1
    position -= np.angle(np.exp(2j * np.pi * turns).sum()) / (2 * np.pi)
    position -= np.rint(position)
    return position


def bunching(time_s: np.ndarray) -> str:
    """Says how the times are bunched, as when frames are stamped on arrival; nothing if they are not.

    Lost frames leave pauses too, but not at even intervals, and the rest still come at a PMU's rate.
    """
    time_s = time_s[: 20 * _CHECKED_TIMES]
    steps_s = np.diff(time_s)
    if (steps_s > 0).sum() < 3 * _FEWEST_PAUSES:
        return ""
    step_s = np.median(steps_s[steps_s > 0])
    pauses = np.flatnonzero((steps_s > _PAUSE_STEPS * step_s) & (steps_s < _LONGEST_PAUSE_S))
    # A slower stretch of the record is long steps in a row.
    are_apart = len(pauses) >= _FEWEST_PAUSES and (np.diff(pauses) > 1).mean() > 0.5
    if not are_apart or steps_s[pauses].sum() < _PAUSED_SHARE * steps_s[steps_s < _LONGEST_PAUSE_S].sum():
        return ""
    low_s, period_s, high_s = np.quantile(np.diff(time_s[pauses]), (0.25, 0.5, 0.75))
    rate_hz = float((pauses[-1] - pauses[0]) / (time_s[pauses[-1]] - time_s[pauses[0]]))
    off_on_average, off_in_bunches = (np.abs(hz / _PMU_RATES_HZ - 1).min() for hz in (rate_hz, 1 / step_s))
    hurried = off_on_average < 0.05 < off_in_bunches and rate_hz * step_s < 0.5
    if high_s - low_s > 0.1 * period_s and not hurried:
        return ""
    return f"in bunches about {period_s:.2g} s apart, {rate_hz:.3g} a second on average"


def estimate_rate_hz(time_s: np.ndarray) -> float:
    if (time_s[1:] < time_s[:-1]).any():
        time_s = np.sort(time_s, kind="stable")
    steps_s = np.diff(time_s)
    steps_s = steps_s[steps_s > 0]
    if len(steps_s) < (1 - MOST_REPEATS) * (len(time_s) - 1):
        raise Ambiguous(
            f"its {len(time_s):,} rows have only {len(steps_s) + 1:,} different times, as when fractions of a "
            "second are lost or several runs are joined",
            "rate_hz",
            preview=[["time (s)"], *time_s[:12, None].tolist()],
        )
    if bunches := bunching(time_s):
        cause = f"its times come {bunches}, as when frames are stamped as they arrive"
        raise Ambiguous(cause, "rate_hz", preview=[["time (s)"], *time_s[:12, None].tolist()])
    # Rounded times make the median step wrong (0.033 for 1/30) but leave the mean of the ordinary steps right.
    median_s = np.quantile(steps_s, 0.5, method="lower", overwrite_input=True)
    measured_hz = float(1 / steps_s.mean(where=(steps_s > 0.45 * median_s) & (steps_s < 1.55 * median_s)))
    checked_s = time_s[:: len(time_s) // _CHECKED_TIMES + 1]

    def misfit(rate_hz: float) -> float:
        return float(np.abs(off_grid(checked_s, rate_hz)).mean())

    if misfit(measured_hz) > _NO_GRID:
        return float(f"{1 / median_s:.6g}")
    for round_hz in (round(measured_hz), 1 / max(round(1 / measured_hz), 1), float(f"{measured_hz:.4g}")):
        if abs(round_hz / measured_hz - 1) < 2e-3 and misfit(round_hz) < misfit(measured_hz) + 0.02:
            return float(round_hz)
    return measured_hz
