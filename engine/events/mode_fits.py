"""TLS-ESPRIT on a stretch of a recording: choosing the start, the rate and the channels' weights."""

from dataclasses import dataclass, replace

import numpy as np

from engine.events.differences import Differences
from engine.events.settings import FINDER
from engine.modes.esprit import MIN_SAMPLES, Modes, detrend, estimate_modes
from engine.signals.ranks import median

_MEASURING = FINDER.measuring
_COMPONENTS = 5
_MOST_SAMPLES = 2400


@dataclass(frozen=True)
class ModeFit:
    # Its phasors have one row for each channel that was fitted, in that channel's unit.
    modes: Modes
    start_s: float
    duration_s: float


def fit_modes(
    differences: Differences, rows: np.ndarray, start_s: float, end_s: float, rate_hz: float, lags: int
) -> ModeFit | None:
    excerpt = differences.excerpt(rows, start_s, min(end_s, start_s + _MOST_SAMPLES / rate_hz), rate_hz)
    samples = len(excerpt.time_s)
    if samples < MIN_SAMPLES:
        return None
    values = detrend(excerpt.values)
    # Clean channels count alike, and noisy ones for less.
    noise = median(abs(np.diff(values, 4))) / 5.6
    scale = np.maximum(values.std(axis=1), 10 * noise) + differences.resolution[rows]
    values /= scale[:, None]
    directions = np.linalg.eigh(values @ values.T)[1][:, -_COMPONENTS:]
    modes = estimate_modes(
        directions.T @ values, excerpt.rate_hz, _MEASURING.most_modes, min(lags, max(samples * 2 // 5, 6))
    )
    # Averaging down to the lower rate shrank the faster modes.
    averaging = np.sinc(modes.frequency_hz / excerpt.rate_hz) / np.sinc(modes.frequency_hz / differences.rate_hz)
    modes = replace(modes, phasor=scale[:, None] * (directions @ modes.phasor) / averaging)
    return ModeFit(modes, float(excerpt.time_s[0]), samples / excerpt.rate_hz)


def after_steps(differences: Differences, time_s: float, within_s: float) -> float:
    """`time_s`, or the end of the last switching that follows within `within_s`: a free response starts there."""
    first = differences.index(time_s)
    switched = np.flatnonzero(
        differences.steps[first : differences.index(time_s + within_s)] >= _MEASURING.switching_channel_share
    )
    return differences.start_s + (first + switched[-1] + 2) / differences.rate_hz if len(switched) else time_s
