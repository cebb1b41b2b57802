"""The sample rate behind a column of times that may be rounded, gapped, repeated or out of order."""

import numpy as np

from engine.formats.options import Ambiguous

MOST_REPEATS = 0.3
_CHECKED_TIMES = 5_000
# Times that follow no grid lie a quarter of a sample from it on average.
_NO_GRID = 0.2


def off_grid(time_s: np.ndarray, rate_hz: float) -> np.ndarray:
    """How far each time lies from the best-placed grid of that rate, in samples."""
    position = (time_s - time_s[0]) * rate_hz
    turns = position[:: len(position) // _CHECKED_TIMES + 1] % 1
    position -= np.angle(np.exp(2j * np.pi * turns).sum()) / (2 * np.pi)
    position -= np.rint(position)
    return position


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
