"""Spectral lines: places in time and frequency where more is happening than ambient noise explains.

Each test compares a cell of a short-time spectrum with a rank statistic of its neighbours, so it needs no model of
the noise. Steps and glitches raise all frequencies alike and pass none of them.
"""

from dataclasses import dataclass
from itertools import repeat

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from engine.signals.bands import Band

# A mode that is damped this well is part of the ambient noise.
HEALTHY_DAMPING = 0.05
# The chance of a false line, for one test at one window length in one octave.
FALSE_ALARMS = 1e-3

_SHORTEST_WINDOW = 16
_HOPS_PER_WINDOW = 4
_POINTS_PER_BIN = 2
# A Hann window spreads a line over this many bins to each side.
_GUARD_BINS = 2.5
_NEIGHBOUR_PLACES = np.linspace(0, 1, 12)
# How far a burst must top the neighbouring frequencies to count as a line.
_NARROW = 12
# With this many windows, what is usual at a frequency is known, and a line must be unusual or persist.
_ENOUGH_WINDOWS = 12
_CYCLES_TO_PERSIST = 20
_ON_A_MODE = 20
# Noise's median is 2.4 times its lower quartile; the rest allows for chance.
_QUIET_TO_LOUD = 4
# Lines with less than this share of the power of another in the same window and octave are its leakage.
_LEAKAGE = 1e-3
_MOST_PER_WINDOW_LENGTH = 200


@dataclass(frozen=True)
class Seed:
    """A place from which to trace an oscillation."""

    time_s: float
    frequency_hz: float
    window_s: float
    amplitude: float
    # The combination of the band's components that shows it best.
    weights: np.ndarray


@dataclass(frozen=True)
class _Grid:
    """The frequency axis of a short-time spectrum, in points."""

    per_bin: float
    lowest: float
    highest: float

    def neighbours(self, point: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points to compare each with, which of them are in range, and how far a healthy mode would top them."""
        guard = _GUARD_BINS * self.per_bin
        furthest = np.maximum(8 * self.per_bin, reach * point)
        offsets = np.round(guard + np.outer(furthest - guard, _NEIGHBOUR_PLACES)).astype(int)
        near = point[:, None] + np.hstack([-offsets, offsets])
        usable = (near >= self.lowest) & (near <= self.highest)
        allowance = 1 + ((guard + furthest) / 2 / (HEALTHY_DAMPING * point + 0.5 * self.per_bin)) ** 2
        return np.where(usable, near, point[:, None]), usable, allowance


def find_lines(band: Band) -> list[Seed]:
    samples = len(band.time_s)
    lengths = [_SHORTEST_WINDOW << doubling for doubling in range(32) if _SHORTEST_WINDOW << doubling < 0.8 * samples]
    return [seed for length in [*lengths, samples] for seed in _lines_at(band, length)]


def rank_threshold(neighbours: np.ndarray | float, share: float, false_alarm: float) -> np.ndarray:
    """The ratio to the `share` quantile of independent neighbours that noise exceeds with this probability.

    This is the ordered-statistic CFAR threshold for exponential noise, with its product taken at the mean rank.
    """
    rank = np.maximum(share * np.asarray(neighbours), 1)
    return np.maximum(neighbours - (rank - 1) / 2, 1) * (false_alarm ** (-1 / rank) - 1)


def _lines_at(band: Band, length: int) -> list[Seed]:
    samples = len(band.time_s)
    count = 1 + int(np.ceil((samples - length) * _HOPS_PER_WINDOW / length))
    starts = np.linspace(0, samples - length, count).astype(int)
    starts = starts[sliding_window_view(band.measured, length)[starts].mean(axis=1) > 0.7]
    size = fft.next_fast_len(_POINTS_PER_BIN * length)
    step_hz = band.rate_hz / size
    core = np.arange(int(band.low_hz / step_hz), int(np.ceil(band.high_hz / step_hz)) + 1)
    # Near zero and near the Nyquist frequency, a line mixes with its mirror image.
    core = core[np.minimum(core, band.nyquist_hz / step_hz - core) * length / size >= _GUARD_BINS]
    if not len(starts) or not len(core):
        return []
    taper = np.hanning(length + 2)[1:-1].astype(np.float32)
    frames = sliding_window_view(band.components, length, axis=1)[:, starts] * (taper / taper.sum())
    spectra = fft.fft(frames, size)
    power = spectra.real**2 + spectra.imag**2
    grid = _Grid(size / length, band.flat_hz[0] / step_hz, band.flat_hz[1] / step_hz)

    cells = power[..., core[0] : core[-1] + 1]
    # A cheap bound spares most peaks the comparison with their neighbours.
    wide = power[..., max(core[0] - 8, 0) : min(core[-1] + 8, int(grid.highest)) + 1 : 1 + len(core) // 64]
    least = np.maximum(_NARROW * np.sort(wide)[..., wide.shape[2] // 4, None], band.resolution**2 / 4)
    part, frame, place = np.nonzero((cells > least) & (cells > power[..., core - 1]) & (cells >= power[..., core + 1]))
    point, height = core[place], cells[part, frame, place]
    # Shifts in time and frequency make about two tries of each cell.
    false_alarm = FALSE_ALARMS / (len(core) / _POINTS_PER_BIN * len(starts))
    windows = (len(starts) + 1) / 2
    if len(starts) > 4 and len(part):
        over_time = np.sort(power, axis=1)
        quiet, usual = over_time[:, len(starts) // 4], over_time[:, len(starts) // 2]
        burst = height / (rank_threshold(windows, 0.25, false_alarm / 50) * quiet[part, point] + 1e-30)
        persists = (height >= over_time[part, -1, point]) & (point > _CYCLES_TO_PERSIST * grid.per_bin)
        for spectrum in (usual, quiet):
            persists[persists] = _persists(spectrum, part[persists], point[persists], grid, windows)
    else:
        quiet, burst, persists = power[:, 0], np.zeros(len(part)), np.zeros(len(part), bool)
    worthy = (burst > 1) | persists | (windows <= _ENOUGH_WINDOWS)
    part, frame, point, height, burst, persists = (x[worthy] for x in (part, frame, point, height, burst, persists))
    if not len(part):
        return []
    near, usable, allowance = grid.neighbours(point, reach=0.08)
    level = _median(power[part[:, None], frame[:, None], near], usable) + 1e-30
    independent = np.minimum(usable.sum(axis=1), np.ptp(near, axis=1) / _POINTS_PER_BIN) * 0.75
    # Where the neighbours are loud too, the noise itself has risen, and other times say little about this one.
    louder = level / (_QUIET_TO_LOUD * _median(quiet[part[:, None], near], usable) + 1e-30)
    unusual = persists | ((burst > np.maximum(louder, 1) ** 2) & (louder < 2.5))
    # Few cells lie on the peak of a mode, so those may each be given more chance.
    over_mode = allowance * rank_threshold(independent, 0.5, min(_ON_A_MODE * false_alarm, 0.02))
    over_noise = rank_threshold(independent, 0.5, false_alarm / 3)
    found = height > level * np.where(unusual, _NARROW, np.maximum(over_mode, over_noise))

    # Of the components that show one line, the strongest speaks for it.
    chosen = np.flatnonzero(found & (height > _LEAKAGE * cells.max(axis=(0, 2))[frame]))
    chosen = chosen[np.argsort(-height[chosen])]
    chosen = chosen[np.sort(np.unique(frame[chosen] * size + point[chosen], return_index=True)[1])]
    chosen = chosen[:_MOST_PER_WINDOW_LENGTH]
    if not len(chosen):
        return []
    part, frame, point, usable = part[chosen], frame[chosen], point[chosen], usable[chosen]
    around, phasors = spectra[:, frame[:, None], near[chosen]], spectra[:, frame, point]
    around, phasors = around.astype(complex), phasors.astype(complex)
    amplitudes = np.linalg.norm(phasors, axis=0)
    weights = phasors / (_median(abs(around) ** 2, usable) + 0.005 * height[chosen])
    weights *= amplitudes / (phasors.conj() * weights).real.sum(axis=0)
    before, top, after = (np.log(power[part, frame, point + shift] + 1e-30) for shift in (-1, 0, 1))
    frequencies_hz = (point + vertex(before, top, after)) * step_hz
    times_s = band.time_s[starts[frame] + length // 2]
    return list(map(Seed, times_s, frequencies_hz, repeat(length / band.rate_hz), amplitudes, weights.T))


def vertex(before: np.ndarray, top: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Where a parabola through three neighbouring points peaks, from the middle one."""
    return np.clip((after - before) / (2 * (2 * top - before - after) + 1e-12), -0.5, 0.5)


def _persists(usual: np.ndarray, part: np.ndarray, point: np.ndarray, grid: _Grid, windows: float) -> np.ndarray:
    """Whether the usual spectrum has a sharper peak here than a healthy mode makes."""
    near, usable, allowance = grid.neighbours(point, reach=0.15)
    return usual[part, point] > _median(usual[part[:, None], near], usable) * allowance * (2 + 30 / windows**0.75)


def _median(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    ordered = np.sort(np.where(usable, values, np.float32(1e30)))
    return ordered[..., np.arange(len(usable)), usable.sum(axis=1) // 2]
