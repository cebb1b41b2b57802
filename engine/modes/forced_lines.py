"""Takes forced lines out of ambient data, where each would pull a mode beside it toward zero damping.

A lightly damped mode is a narrow peak too, and must stay. So a peak is a line only if no resonance curve fits it: its
middle is too high for its skirts. The fits are by Whittle's likelihood.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.ndimage import distance_transform_edt, median_filter, uniform_filter1d
from scipy.special import xlogy

MOST_PEAKS = 12
# A peak is tested if three bins together have this many times the median power around them.
PEAK_RATIO = 6.0
# How far to each side of a peak its surroundings reach.
REACH_HZ, _LEAST_REACH_BINS = 0.08, 30
# The gains in log-likelihood that make a peak a line: from raising its middle, or from a gated sinusoid.
# About one peak of a mode in a hundred gains as much.
LINE_EVIDENCE, SINUSOID_EVIDENCE = 8.0, 22.0
# A line's possible half-widths in bins: one that drifts, swells or stops is wider than a steady one.
_LINE_BINS = np.array([0, 1, 2, 3, 5, 8, 12, 18])
# The resonance curves that are tried: half-widths in bins, offsets in half-widths, and floors against the peak.
_WIDTHS, _OFFSETS, _FLOORS = np.geomspace(1, 100, 10), np.linspace(-1.5, 1.5, 7), np.array([0, 1e-3, 1e-2, 0.1])
# A line's start and stop are found to one of this many parts of the window, and its frequency to a tenth of a bin.
_PARTS, _DETUNINGS = 50, np.linspace(-2, 2, 41)


class Line(NamedTuple):
    """The signal that shows it best, and its bin."""

    row: int
    peak: int


def subtract_lines(signals: np.ndarray, weight: np.ndarray, rate_hz: float) -> tuple[np.ndarray, list[Line]]:
    """`signals` (signals by samples, multiplied by `weight`) less a sinusoid for each line, and those lines."""
    power, reach = abs(fft.rfft(signals)) ** 2, _reach(signals, rate_hz)
    # With gaps, neighbouring bins repeat one another, and so count for less.
    coverage = np.mean(weight**2)
    surroundings = _running_median(uniform_filter1d(power, 3), reach)
    tested, lines = fft.rfftfreq(len(weight), 1 / rate_hz) < REACH_HZ, []
    for _ in range(MOST_PEAKS):
        ratio = uniform_filter1d(power, 3) / surroundings * ~tested
        row, peak = map(int, np.unravel_index(ratio.argmax(), ratio.shape))
        if ratio[row, peak] < PEAK_RATIO:
            break
        near = slice(max(peak - reach // 8, 0), peak + reach // 8 + 1)
        line = Line(row, near.start + int(power[row, near].argmax()))
        rest = _less_sinusoid(signals, weight, line)
        power_left = abs(fft.rfft(rest[row])) ** 2
        gain = _misfits(power[row], line.peak, reach)[0] - _misfits(power_left, line.peak, reach)[0]
        if coverage * gain > SINUSOID_EVIDENCE or _line_bins(power[row], line.peak, reach, coverage):
            signals, power = rest, abs(fft.rfft(rest)) ** 2
            lines.append(line)
        else:
            tested[near] = True
    return signals, lines


def refill_lines(
    signals: np.ndarray, weight: np.ndarray, lines: list[Line], rate_hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """Subtraction leaves a notch, or the rest of a line that wanders. Gives the signals, and where they changed."""
    spectra, samples = fft.rfft(signals), signals.shape[1]
    refilled = np.zeros(spectra.shape[1], bool)
    for row, peak in lines:
        bins = _line_bins(abs(spectra[row]) ** 2, peak, _reach(signals, rate_hz), np.mean(weight**2))
        refilled[bins or slice(max(peak - 1, 0), peak + 2)] = True
    # The bins beside a line have the ambient level and shapes, so each half is filled with their mirror image.
    nearest = distance_transform_edt(refilled, return_distances=False, return_indices=True)[0]
    away = nearest - np.arange(len(nearest))
    mirrored = (nearest + away - np.sign(away)).clip(0, len(nearest) - 1)
    return fft.irfft(spectra[:, mirrored], samples), fft.rfftfreq(samples, 1 / rate_hz)[refilled]


def _reach(signals: np.ndarray, rate_hz: float) -> int:
    return max(round(REACH_HZ * signals.shape[1] / rate_hz), _LEAST_REACH_BINS)


def _running_median(power: np.ndarray, reach: int) -> np.ndarray:
    return np.array([median_filter(row, 2 * reach + 1, mode="reflect") for row in power]) + np.finfo(float).tiny


def _line_bins(power: np.ndarray, peak: int, reach: int, coverage: float) -> slice | None:
    """The bins around `peak` that are too high for any resonance curve, if some are."""
    misfits = _misfits(power, peak, reach, _LINE_BINS[reach > 3 * _LINE_BINS])
    if coverage * (misfits[0] - misfits.min()) < LINE_EVIDENCE:
        return None
    half_width = _LINE_BINS[misfits.argmin() - 1] + 1
    return slice(max(peak - half_width, 0), peak + half_width + 1)


def _misfits(power: np.ndarray, peak: int, reach: int, half_widths: ArrayLike = ()) -> np.ndarray:
    """The best resonance curve's negative log-likelihood; then that with each half-width of bins raised."""
    bins = np.arange(max(peak - reach, 1), min(peak + reach + 1, len(power)))
    power, away = power[bins] + np.finfo(float).tiny, bins - peak
    curves = 1 / (1 + (away / _WIDTHS[:, None, None] - _OFFSETS[:, None]) ** 2)
    curves = (curves + _FLOORS[:, None, None, None]).reshape(-1, len(bins))
    raised = abs(away) <= np.append(-1, half_widths)[:, None]
    fitted, count = (~raised).sum(axis=1), raised.sum(axis=1)
    scale = (power / curves) @ ~raised.T / fitted
    misfits = fitted * np.log(scale) + np.log(curves) @ ~raised.T
    best = misfits.argmin(axis=0)
    expected = scale[best, np.arange(len(best))] * (curves[best] * raised).sum(axis=1)
    observed = raised @ power
    total = misfits.min(axis=0) + xlogy(count, observed / count.clip(1))
    return np.where(observed >= expected, total, np.inf)


def _less_sinusoid(signals: np.ndarray, weight: np.ndarray, line: Line) -> np.ndarray:
    """The sinusoid may start and stop within the window, and its size and phase may change slowly."""
    time = np.linspace(-0.5, 0.5, len(weight), endpoint=False)
    edges = np.linspace(0, len(weight), _PARTS + 1, dtype=int)
    slow = np.add.reduceat(signals[line.row] * weight * np.exp(-2j * np.pi * line.peak * time), edges[:-1])
    # The matched filter, for every start, stop and offset from the bin.
    sums = np.cumulative_sum(
        slow * np.exp(-2j * np.pi * np.outer(_DETUNINGS, time[edges[:-1]])), axis=1, include_initial=True
    )
    lengths = np.cumulative_sum(np.add.reduceat(weight**2, edges[:-1]), include_initial=True)
    starts, stops = np.triu_indices(_PARTS + 1, _PARTS // 10)
    energy = abs(sums[:, stops] - sums[:, starts]) ** 2 / (lengths[stops] - lengths[starts] + 1)
    offset, span = np.unravel_index(energy.argmax(), energy.shape)
    wave = weight * np.exp(2j * np.pi * (line.peak + _DETUNINGS[offset]) * time)
    wave[: edges[starts[span]]] = wave[edges[stops[span]] :] = 0
    waves = wave * time ** np.arange(3)[:, None]
    basis = np.vstack([waves.real, waves.imag])
    return signals - signals @ basis.T @ np.linalg.pinv(basis @ basis.T, hermitian=True) @ basis
