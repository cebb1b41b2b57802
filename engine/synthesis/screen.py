"""The last check on each new window: that it lies within, or not far beyond, the range of the real ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from engine.synthesis.features import Measured, normalized_to

# As a share of the real windows' range.
_MARGIN = 0.3


@dataclass(frozen=True)
class Screen:
    low: np.ndarray
    high: np.ndarray
    # The mean, standard deviation and peak, each NaN unless the real windows were normalized to it.
    normalized: np.ndarray

    @classmethod
    def of(cls, real: Measured) -> Self:
        traits, windows = _traits(real), real.windows
        margin = _MARGIN * np.ptp(traits, axis=0) + [0.01 * np.median(real.frequency_hz), 0.05, 0.3, 0.1, 0.1]
        levels = np.column_stack([windows.mean(axis=1), windows.std(axis=1), abs(windows).max(axis=1)])
        return cls(traits.min(axis=0) - margin, traits.max(axis=0) + margin, normalized_to(levels, windows))

    def normalize(self, windows: np.ndarray) -> np.ndarray:
        mean, spread, peak = self.normalized
        centre = windows.mean(axis=1, keepdims=True)
        swing = windows - centre
        if np.isfinite(spread):
            swing *= spread / swing.std(axis=1, keepdims=True)
        windows = swing + (mean if np.isfinite(mean) else centre)
        return windows * peak / abs(windows).max(axis=1, keepdims=True) if np.isfinite(peak) else windows

    def passes(self, made: Measured) -> np.ndarray:
        traits = _traits(made)
        return np.all((traits >= self.low) & (traits <= self.high), axis=1)


def _traits(measured: Measured) -> np.ndarray:
    windows = measured.windows
    spread = windows.std(axis=1) + 1e-300
    sizes = np.log([measured.off_mode + 1e-4, spread, np.ptp(windows, axis=1) / spread + 1e-9])
    return np.column_stack([measured.frequency_hz, measured.damping_percent, *sizes])
