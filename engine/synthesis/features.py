"""What is measured of a window: its dominant mode, and the paper's 20 features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from engine.modes.esprit import detrend, estimate_modes_batch
from engine.threads import map_on_threads

# The columns of the mean, the standard deviation, the RMS and the peak.
LEVELS = np.array([0, 1, 5, 6])
_TINY = 1e-300
_BLOCK_SAMPLES = 12_000


@dataclass(frozen=True)
class Measured:
    windows: np.ndarray
    frequency_hz: np.ndarray
    damping_percent: np.ndarray
    # The share of the detrended window's amplitude outside its fitted modes.
    off_mode: np.ndarray
    features: np.ndarray
    # Windows by modes, lowest first.
    modes_hz: np.ndarray

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, rows: np.ndarray | slice) -> "Measured":
        return Measured(**{name: values[rows] for name, values in vars(self).items()})

    @classmethod
    def joined(cls, parts: Sequence["Measured"]) -> "Measured":
        """Where their numbers of modes differ, with the lowest modes that all have."""
        modes = min(part.modes_hz.shape[1] for part in parts)
        arrays = [vars(part) | {"modes_hz": part.modes_hz[:, :modes]} for part in parts]
        return cls(**{name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]})


def normalized_to(levels: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """For each column of levels, the value that most windows share, or NaN. Bridging a glitch moves a window off it."""
    usual = np.median(levels, axis=0)
    return np.where(np.median(abs(levels - usual), axis=0) < 1e-6 * np.median(windows.std(axis=1)), usual, np.nan)


def spectra(windows: np.ndarray) -> np.ndarray:
    """Amplitude spectra of the detrended windows."""
    return 2 * abs(fft.rfft(detrend(windows))) / windows.shape[1]


def measure(windows: np.ndarray, rate_hz: float, modes: int = 1) -> Measured:
    """The strongest of `modes` modes is the dominant one. A window without any counts as 0 Hz, all off-mode."""
    blocks = np.array_split(windows, -(-windows.size // _BLOCK_SAMPLES))
    return Measured.joined(map_on_threads(lambda block: _measure(block, rate_hz, modes), blocks))


def _measure(windows: np.ndarray, rate_hz: float, modes: int) -> Measured:
    samples = windows.shape[1]
    found = estimate_modes_batch(windows, rate_hz, modes, lags=min(48, samples // 3))
    frequency_hz, damping_percent = np.nan_to_num([found.frequency_hz[:, 0], found.damping_percent[:, 0]])
    off_mode = np.where(frequency_hz > 0, np.sqrt(found.residual_share), 1)
    features = np.column_stack(
        [*_waveform_features(windows), *_spectral_features(windows, rate_hz), frequency_hz, damping_percent]
    )
    return Measured(
        windows, frequency_hz, damping_percent, off_mode, features, np.sort(np.nan_to_num(found.frequency_hz))
    )


def _waveform_features(windows: np.ndarray) -> list[np.ndarray]:
    """The paper names its indices without formulas; these are the usual ones of vibration analysis."""
    mean = windows.mean(axis=1)
    swing = windows - mean[:, None]
    spread = np.sqrt(np.mean(swing**2, axis=1)) + _TINY
    scaled, peak = swing / spread[:, None], abs(swing).max(axis=1)
    squared, rectified = scaled * scaled, abs(swing).mean(axis=1) + _TINY
    root_mean_square = np.hypot(mean, spread)
    return [
        mean,
        spread,
        np.median(abs(windows - np.median(windows, axis=1, keepdims=True)), axis=1),
        np.mean(squared * squared, axis=1),
        np.mean(squared * scaled, axis=1),
        root_mean_square,
        peak,
        np.mean(scaled[:, 1:] * scaled[:, :-1], axis=1),
        np.mean(np.square((windows / root_mean_square[:, None]) ** 2), axis=1),
        peak / (np.mean(np.sqrt(abs(swing)), axis=1) ** 2 + _TINY),
        spread / rectified,
        peak / rectified,
    ]


def _spectral_features(windows: np.ndarray, rate_hz: float) -> list[np.ndarray]:
    amplitude, hz = spectra(windows) + 1e-100, fft.rfftfreq(windows.shape[1], 1 / rate_hz)
    weights = amplitude / amplitude.sum(axis=1, keepdims=True)
    centre = weights @ hz
    away = hz - centre[:, None]
    variance = np.sum(weights * away**2, axis=1) + 1e-100
    return [
        centre,
        variance,
        np.sqrt(weights @ hz**2),
        np.sum(weights * away**2 * away, axis=1) / variance**1.5,
        weights @ hz**2 / np.sqrt(weights @ hz**4),
        weights**2 @ hz / np.sum(weights**2, axis=1),
    ]
