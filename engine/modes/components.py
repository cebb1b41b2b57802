"""Boils a window of many channels down to a few signals that hold only ambient noise and the modes that it drives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, linalg
from scipy.ndimage import binary_opening, gaussian_filter1d, maximum_filter1d, uniform_filter1d

from engine.modes.forced_lines import refill_lines, subtract_lines
from engine.recording import Channel, Quantity

# Electromechanical modes lie above the first, and well below half the second.
LOWEST_HZ, ANALYSIS_RATE_HZ = 0.1, 6.0
# The channels are reduced to this many principal components, or to fewer where the window is short.
COMPONENTS, _SECONDS_PER_COMPONENT = 8, 90.0

_ANGLES = (Quantity.VOLTAGE_ANGLE, Quantity.CURRENT_ANGLE)
# The angles' common turning is the median of this many, smoothed over this long.
_ANGLES_FOR_TURNING, _TURNING_S = 5, 4.0
# A change between samples of this many standard deviations is a step or a glitch.
_OUTLIER_SIGMAS = 6.0
# A stretch is left out if some band has this many times its usual power there.
_SEGMENT_S, _LOUD_RATIO = 30.0, 18.0
# The data fades out around a gap, unless that is so brief that cleaning has bridged it well enough.
_FADE_S, _BRIDGED_S = 8.0, 0.7


@dataclass(frozen=True)
class Components:
    # Components by samples, multiplied by `weight`, which falls to zero at gaps and bursts.
    signals: np.ndarray
    weight: np.ndarray
    rate_hz: float
    # Channels by components, in each channel's unit.
    loadings: np.ndarray
    # The Fourier bins in which forced lines stood.
    lines_hz: np.ndarray

    @property
    def duration_s(self) -> float:
        return float((self.weight**2).sum() / self.rate_hz)


def ambient_components(
    changes: np.ndarray, measured: np.ndarray, rate_hz: float, channels: Sequence[Channel]
) -> Components | None:
    """None where no channel moves."""
    changes, sizes = _standardized(_without_common_turning(changes, measured, rate_hz, channels), measured)
    weight = _faded(~binary_opening(~measured, np.ones(math.ceil(_BRIDGED_S * rate_hz))), rate_hz)
    if not (sizes.any() and weight.any()):
        return None
    spectra, analysis_hz = _spectra(changes * weight, rate_hz)
    noise = np.median(abs(_summed(spectra[:, :: 1 + spectra.shape[1] // 200], analysis_hz, rate_hz)), axis=1)
    spectra /= np.where(sizes * noise > 0, noise, np.inf).astype(np.float32)[:, None]
    directions = _principal_directions(spectra, math.ceil(weight.sum() / rate_hz / _SECONDS_PER_COMPONENT))
    signals = fft.irfft(directions.T @ spectra).astype(float)
    weight = np.interp(np.arange(signals.shape[1]) / analysis_hz * rate_hz, np.arange(len(weight)), weight)

    steady = _away_from_bursts(signals, weight, analysis_hz)
    signals, weight = signals * steady, weight * steady
    ambient, lines = subtract_lines(signals, weight, analysis_hz)
    if lines:
        # Where forcing starts or stops a mode rings, which shows only now, and which has spoilt the line's fit.
        steady = _away_from_bursts(ambient, weight, analysis_hz)
        weight = weight * steady
        ambient, lines = subtract_lines(signals * steady, weight, analysis_hz)
    ambient, lines_hz = refill_lines(ambient, weight, lines, analysis_hz)
    levels = fft.irfft(_summed(fft.rfft(ambient), analysis_hz, rate_hz))
    return Components(levels, weight, analysis_hz, (sizes * noise)[:, None] * directions, lines_hz)


def _standardized(changes: np.ndarray, measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel about its median and in units of its usual change, less its steps; and that change."""
    some = changes[:, np.flatnonzero(measured)[:: 1 + measured.sum() // 400]]
    middle = np.median(some, axis=1, keepdims=True)
    # A high quantile, since a coarsely rounded channel mostly does not change at all.
    sizes = np.quantile(abs(some - middle), 0.9, axis=1).astype(np.float32) / 1.645
    scaled = (changes - middle) / np.where(sizes > 0, sizes, 1)[:, None]
    scaled[abs(scaled) > _OUTLIER_SIGMAS] = 0
    return scaled, sizes


def _faded(kept: np.ndarray, rate_hz: float, ends: bool = True) -> np.ndarray:
    """A weight that falls smoothly to zero around each sample that is not kept, and at the `ends`."""
    half = round(_FADE_S * rate_hz / 4)
    weight = 1 - maximum_filter1d(~kept, 4 * half + 1, mode="constant", cval=ends).astype(np.float32)
    return uniform_filter1d(uniform_filter1d(weight, 2 * half + 1), 2 * half + 1)


def _spectra(changes: np.ndarray, rate_hz: float) -> tuple[np.ndarray, float]:
    """The Fourier coefficients up to about half the analysis rate, and that rate exactly."""
    size = fft.next_fast_len(changes.shape[1], real=True)
    bins = fft.prev_fast_len(min(round(size * ANALYSIS_RATE_HZ / rate_hz / 2), size // 2), real=True)
    return fft.rfft(changes, size)[:, : bins + 1], 2 * bins * rate_hz / size


def _summed(spectra: np.ndarray, analysis_hz: float, rate_hz: float) -> np.ndarray:
    """The spectra of the signals themselves. Their drift stays: a filter's notch would pass for a lack of damping."""
    differencing = 1 - np.exp(-2j * np.pi * np.linspace(0, analysis_hz / 2, spectra.shape[1])[1:] / rate_hz)
    return spectra * np.append(0, 1 / differencing)


def _without_common_turning(
    changes: np.ndarray, measured: np.ndarray, rate_hz: float, channels: Sequence[Channel]
) -> np.ndarray:
    """Off the nominal frequency all angles turn together, far faster than they swing."""
    if not (rows := [row for row, channel in enumerate(channels) if channel.quantity in _ANGLES]):
        return changes
    weighted = np.stack([np.median(changes[rows[:_ANGLES_FOR_TURNING]], axis=0) * measured, measured])
    turning, share = gaussian_filter1d(weighted, _TURNING_S * rate_hz)
    changes = changes.copy()
    changes[rows] -= turning / share.clip(1e-6)
    return changes


def _principal_directions(spectra: np.ndarray, most: int) -> np.ndarray:
    """Channels by components. Every frequency has one vote, so that neither drift nor a line takes them all."""
    votes = (spectra / (np.linalg.norm(spectra, axis=0) + 1e-30)).view(np.float32)
    count = len(votes)
    shares, directions = linalg.eigh(
        votes @ votes.T, subset_by_index=(max(count - min(most, COMPONENTS), 0), count - 1)
    )
    # Repeated channels add no direction.
    return directions[:, shares > 1e-5 * shares[-1]]


def _away_from_bursts(signals: np.ndarray, weight: np.ndarray, rate_hz: float) -> np.ndarray:
    """A weight that fades out around each ringdown or burst of forcing."""
    hop = round(_SEGMENT_S * rate_hz / 2)
    taper = np.hanning(2 * hop)
    power = abs(fft.rfft(sliding_window_view(signals, 2 * hop, axis=1)[:, ::hop] * taper)) ** 2
    present = sliding_window_view(weight**2, 2 * hop)[::hop] @ taper**2 / (taper**2).sum()
    if not (used := present > 0.5).any():
        return 0 * weight
    power = uniform_filter1d(power, 3)[..., fft.rfftfreq(2 * hop, 1 / rate_hz) >= LOWEST_HZ]
    loudness = (power / (np.median(power[:, used], axis=1, keepdims=True) + 1e-300)).max(axis=(0, 2))
    loud = loudness > max(_LOUD_RATIO, np.median(loudness[used]))
    return _faded(np.interp(np.arange(len(weight)) / hop - 1, np.arange(len(loud)), loud) < 0.3, rate_hz, ends=False)
