"""The knowledge features of windows. A function under `@feature` is all that a new one needs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from engine.detection.spectra import TINY, Windows, hann

MEAN_FILTER_SAMPLES = 5
WELCH_SAMPLES = 256
SHORT_TIME_SAMPLES = 128

Measure = Callable[[Windows], np.ndarray]


@dataclass(frozen=True)
class Feature:
    name: str
    group: str
    # One number for each window.
    measure: Measure


FEATURES: dict[str, Feature] = {}


def feature(group: str, name: str) -> Callable[[Measure], Measure]:
    def register(measure: Measure) -> Measure:
        FEATURES[name] = Feature(name, group, measure)
        return measure

    return register


def feature_names(groups: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name, found in FEATURES.items() if found.group in groups)


def knowledge_features(windows: Windows, names: Collection[str]) -> np.ndarray:
    table = np.empty((len(windows.x), len(names)))
    for column, name in enumerate(names):
        table[:, column] = FEATURES[name].measure(windows)
    return table


def _mean(rows: np.ndarray) -> np.ndarray:
    return np.einsum("nt->n", rows) / rows.shape[1]


def _mean_square(rows: np.ndarray) -> np.ndarray:
    return np.vecdot(rows, rows) / rows.shape[1]


def _kurtosis(centred: np.ndarray) -> np.ndarray:
    squares = centred * centred
    # Scaled first, since fourth powers of volts overflow single precision.
    squares *= 1 / (_mean(squares)[:, None] + TINY)
    return _mean_square(squares)


def _entropy_bits(weights: np.ndarray) -> np.ndarray:
    shares = weights * (1 / (weights.sum(axis=1, keepdims=True) + TINY))
    return -np.vecdot(shares, np.log(shares + TINY)) / np.log(2)


def _half_overlapping(rows: np.ndarray, length: int) -> np.ndarray:
    return sliding_window_view(rows, length, axis=1)[:, :: length // 2]


@feature("time", "Mean")
def mean(windows: Windows) -> np.ndarray:
    return windows.mean


@feature("time", "Variance")
def variance(windows: Windows) -> np.ndarray:
    return _mean_square(windows.centred)


@feature("time", "Peak to peak")
def peak_to_peak(windows: Windows) -> np.ndarray:
    return np.ptp(windows.x, axis=1)


@feature("time", "Kurtosis")
def kurtosis(windows: Windows) -> np.ndarray:
    return _kurtosis(windows.centred)


@feature("time", "Mean absolute difference")
def mean_absolute_difference(windows: Windows) -> np.ndarray:
    return _mean(np.abs(windows.steps))


@feature("time", "Mobility")
def mobility(windows: Windows) -> np.ndarray:
    return np.sqrt(np.vecdot(windows.steps, windows.steps) / (variance(windows) + TINY))


@feature("time", "Residual deviation")
def residual_deviation(windows: Windows) -> np.ndarray:
    x, width = windows.centred, MEAN_FILTER_SAMPLES
    inside = x.shape[1] - width + 1
    residual = x[:, width // 2 :][:, :inside] * -width
    for shift in range(width):
        residual += x[:, shift : shift + inside]
    return np.sqrt(_mean_square(residual)) / width


@feature("time", "Autocorrelation peak to peak")
def autocorrelation_peak_to_peak(windows: Windows) -> np.ndarray:
    # The power spectrum is real and even, so its inverse transform is a cosine transform.
    samples = windows.x.shape[1]
    return np.ptp(fft.dct(windows.padded_power, type=1)[:, :samples], axis=1) / (2 * samples)


@feature("frequency", "Mean frequency")
def mean_frequency(windows: Windows) -> np.ndarray:
    return windows.magnitude @ windows.frequency_hz / (windows.magnitude.sum(axis=1) + TINY)


@feature("frequency", "Frequency spread")
def frequency_spread(windows: Windows) -> np.ndarray:
    offsets = windows.frequency_hz - mean_frequency(windows)[:, None]
    return np.sqrt(np.vecdot(offsets * offsets, windows.magnitude) / (windows.magnitude.sum(axis=1) + TINY))


@feature("frequency", "Frequency peak ratio")
def frequency_peak_ratio(windows: Windows) -> np.ndarray:
    return windows.magnitude.max(axis=1) / (_mean(windows.magnitude) + TINY)


@feature("frequency", "Spectral kurtosis")
def spectral_kurtosis(windows: Windows) -> np.ndarray:
    return _kurtosis(windows.magnitude - _mean(windows.magnitude)[:, None])


@feature("frequency", "Spectral entropy")
def spectral_entropy(windows: Windows) -> np.ndarray:
    return _entropy_bits(windows.magnitude)


@feature("frequency", "Power density entropy")
def power_density_entropy(windows: Windows) -> np.ndarray:
    length = min(WELCH_SAMPLES, windows.x.shape[1] // 2 * 2)
    segments = _half_overlapping(windows.centred, length)
    segments = segments - (np.einsum("nst->ns", segments) / length)[..., None]
    segments *= hann(length)
    parts = fft.rfft(segments).view(segments.dtype)
    squares = np.einsum("nsk,nsk->nk", parts, parts)
    density = squares[:, ::2] + squares[:, 1::2]
    density[:, 1:-1] *= 2
    return _entropy_bits(density)


@feature("energy", "Total energy")
def total_energy(windows: Windows) -> np.ndarray:
    return np.vecdot(windows.x, windows.x)


@feature("energy", "Energy entropy")
def energy_entropy(windows: Windows) -> np.ndarray:
    return _entropy_bits(windows.squares)


@feature("energy", "Short-time energy deviation")
def short_time_energy_deviation(windows: Windows) -> np.ndarray:
    # By Parseval's theorem a frame's spectral energy needs no transform.
    length = min(SHORT_TIME_SAMPLES, windows.x.shape[1] // 4)
    return np.vecdot(_half_overlapping(windows.squares, length), hann(length) ** 2).std(axis=1, dtype=float)
