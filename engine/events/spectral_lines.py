"""Spectral lines: places in time and frequency where more is happening than ambient noise explains.

Each test compares a cell of a short-time spectrum with a rank statistic of its neighbours, so it needs no model of
the noise. Steps and glitches raise all frequencies alike and pass none of them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from engine.events.bands import Band
from engine.events.settings import FINDER

_LINES = FINDER.lines

_POINTS_PER_BIN = 2
_NEIGHBOUR_PLACES = np.linspace(0, 1, 12)
_MOST_PER_WINDOW_LENGTH = 1000
_MOST_FRAMES_RANKED = 1000
_CACHED_POINTS = 2**13


@dataclass(frozen=True)
class Seed:
    """A place from which to trace an oscillation."""

    band: Band
    time_s: float
    frequency_hz: float
    window_s: float
    amplitude: float
    # The combination of the band's components that shows it best.
    weights: np.ndarray


def find_lines(band: Band) -> list[Seed]:
    samples = len(band.time_s)
    windows, hops = (
        (_LINES.window_samples, _LINES.hops_per_window)
        if samples < _LINES.plenty_samples
        else (_LINES.coarse_window_samples, _LINES.coarse_hops_per_window)
    )
    lengths = [*(length for length in windows if length < 0.8 * samples), samples]
    return [seed for length in lengths for seed in _Frames(band, length, hops).seeds()]


def rank_threshold(neighbours: np.ndarray | float, share: float, false_alarm: float) -> np.ndarray:
    """The ratio to the `share` quantile of independent neighbours that noise exceeds with this probability.

    This is the ordered-statistic CFAR threshold for exponential noise, with its product taken at the mean rank.
    """
    rank = np.maximum(share * np.asarray(neighbours), 1)
    return np.maximum(neighbours - (rank - 1) / 2, 1) * (false_alarm ** (-1 / rank) - 1)


class _Cells(NamedTuple):
    """Indices into a short-time spectrum."""

    component: np.ndarray
    frame: np.ndarray
    point: np.ndarray

    def only(self, chosen: np.ndarray) -> "_Cells":
        return _Cells(*(index[chosen] for index in self))


class _Frames:
    """A band's short-time spectrum at one window length."""

    def __init__(self, band: Band, length: int, hops: int) -> None:
        spare = len(band.time_s) - length
        starts = np.linspace(0, spare, 1 + int(np.ceil(spare * hops / length))).astype(int)
        measured = np.concatenate([[0], band.measured.cumsum()])
        starts = starts[measured[starts + length] - measured[starts] > _LINES.least_measured_share * length]
        size = fft.next_fast_len(_POINTS_PER_BIN * length)
        self.band, self.time_s, self.window_s = band, band.time_s[starts + length // 2], length / band.rate_hz
        self.step_hz, self.per_bin = band.rate_hz / size, size / length
        # Half-overlapping Hann windows are about independent.
        self.windows, self.hops = 1 + (len(starts) - 1) * 2 / hops, hops
        core = np.arange(int(band.low_hz / self.step_hz), int(np.ceil(band.high_hz / self.step_hz)) + 1)
        # Near zero and near the Nyquist frequency, a line mixes with its mirror image.
        self.core = core[np.minimum(core, band.nyquist_hz / self.step_hz - core) >= _LINES.guard_bins * self.per_bin]
        taper = np.hanning(length + 2)[1:-1].astype(np.float32)
        self._taper, self._starts, self._size = (taper / taper.sum()).astype(np.complex64), starts, size
        self._stretches = sliding_window_view(band.components, length, axis=1)
        # No neighbour of the core lies outside these points, so the power is left at zero below them.
        self.near = slice(
            max(int(0.84 * core[0] - 9 * self.per_bin), 0), min(int(1.16 * core[-1] + 9 * self.per_bin), size)
        )
        self.power = np.zeros((len(band.components), len(starts), self.near.stop), np.float32)
        at_once = max(_CACHED_POINTS // size, 1)
        for first in range(0, len(starts), at_once):
            frames = slice(first, first + at_once)
            np.abs(self._spectra(frames)[..., self.near], out=self.power[:, frames, self.near])
        self.power *= self.power
        self.power += np.float32(1e-30)

    def _spectra(self, frames: slice | np.ndarray) -> np.ndarray:
        stretches = self._stretches[:, self._starts[frames]]
        padded = np.zeros((*stretches.shape[:2], self._size), np.complex64)
        np.multiply(stretches, self._taper, out=padded[..., : len(self._taper)])
        return fft.fft(padded, overwrite_x=True)

    def seeds(self) -> list[Seed]:
        if not len(self.time_s) or not len(self.core):
            return []
        first, last = self.core[0], self.core[-1] + 1
        highest = int(self.band.flat_hz[1] / self.step_hz)
        wide = self.power[..., max(first - 8, 0) : min(last + 8, highest) : 1 + len(self.core) // 64]
        floor = np.sort(wide)[..., wide.shape[2] // 4]
        core, below, above = (self.power[..., first + shift : last + shift] for shift in (0, -1, 1))
        # A cheap bound spares most peaks the comparison with their neighbours.
        least = np.maximum(_LINES.burst_power_ratio * floor, self.band.resolution**2 / 4)[..., None]
        peaks = np.flatnonzero((core > least) & (core > below) & (core >= above))
        component, frame, place = np.unravel_index(peaks, core.shape)
        if not len(place):
            return []
        cells = self._significant(_Cells(component, frame, first + place), floor)
        if not len(cells.point):
            return []
        frames, place = np.unique(cells.frame, return_inverse=True)
        cells = cells.only(self.power[cells] > _LINES.leakage_power_share * core[:, frames].max(axis=(0, 2))[place])
        return self._seeds_at(cells) if len(cells.point) else []

    def _significant(self, cells: _Cells, floor: np.ndarray) -> _Cells:
        # Shifts in time and frequency make about two tries of each cell.
        false_alarm = _LINES.false_alarm / (len(self.core) / self.per_bin * len(self.time_s))
        burst, persists, louder = self._against_other_times(cells, floor, false_alarm / _LINES.burst_caution)
        unusual = persists | ((burst > louder**2) & (louder < _LINES.most_loudness_power_ratio))
        worthy = (burst > 1) | persists | (self.windows <= _LINES.enough_windows)
        cells, unusual = cells.only(worthy), unusual[worthy]
        if not len(unusual):
            return cells

        near, usable, allowance = self._neighbours(cells.point, reach=_LINES.reach_share)
        level = _median(self.power[cells.component[:, None], cells.frame[:, None], near], usable)
        independent = np.minimum(usable.sum(axis=1), np.ptp(near, axis=1) / self.per_bin) * 0.75
        over_mode = allowance * rank_threshold(
            independent, 0.5, min(_LINES.on_a_mode_chance_ratio * false_alarm, _LINES.most_on_a_mode_chance)
        )
        over_noise = rank_threshold(independent, 0.5, false_alarm / _LINES.over_noise_caution)
        return cells.only(
            self.power[cells] > level * np.where(unusual, _LINES.burst_power_ratio, np.maximum(over_mode, over_noise))
        )

    def _against_other_times(self, cells: _Cells, floor: np.ndarray, false_alarm: float) -> tuple[np.ndarray, ...]:
        """How far each cell tops the threshold for a burst, whether it marks a peak that persists, and how far the
        noise at all frequencies has risen around it, which makes other times say little about this one.
        """
        frames, count = len(self.time_s), len(cells.point)
        if frames <= 4:
            return np.zeros(count), np.zeros(count, bool), np.ones(count)
        over_time = self.power.swapaxes(1, 2)[:, self.near, :: 1 + frames // _MOST_FRAMES_RANKED].copy()
        over_time.sort()
        ranked, height = over_time.shape[2], self.power[cells]
        quiet, usual = spectra = np.zeros((2, len(self.power), self.near.stop), np.float32)
        quiet[:, self.near], usual[:, self.near] = over_time[..., ranked // 4], over_time[..., ranked // 2]
        burst = height / (
            rank_threshold(min(self.windows, ranked), 0.25, false_alarm) * quiet[cells.component, cells.point]
        )
        persists = height >= self.power.max(axis=1)[cells.component, cells.point]
        persists &= cells.point > _LINES.persisting_cycles * self.per_bin
        if persists.any():
            component, _, point = cells.only(persists)
            near, usable, allowance = self._neighbours(point, reach=_LINES.persisting_reach_share)
            least = (
                _median(spectra[:, component[:, None], near], usable)
                * allowance
                * (
                    _LINES.persisting_power_ratio
                    + _LINES.persisting_power_doubt / self.windows**_LINES.persisting_doubt_exponent
                )
            )
            persists[persists] = (spectra[:, component, point] > least).all(axis=0)
        loudness = uniform_filter1d(np.log(floor), min(6 * self.hops + 1, frames // 3 + 1))
        loudness = (
            maximum_filter1d(loudness, min(3 * self.hops + 1, frames // 3 + 1))
            - np.sort(loudness)[:, frames // 4, None]
        )
        return (
            burst,
            persists,
            np.maximum(np.exp(loudness[cells.component, cells.frame]) / _LINES.chance_loudness_power_ratio, 1),
        )

    def _neighbours(self, point: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points to compare each with, which of them are in range, and how far a healthy mode would top them."""
        guard = _LINES.guard_bins * self.per_bin
        furthest = np.maximum(8 * self.per_bin, reach * point)
        offsets = np.round(guard + np.outer(furthest - guard, _NEIGHBOUR_PLACES)).astype(int)
        near = point[:, None] + np.hstack([-offsets, offsets])
        usable = (near * self.step_hz >= self.band.flat_hz[0]) & (near * self.step_hz <= self.band.flat_hz[1])
        allowance = (
            1 + ((guard + furthest) / 2 / (_LINES.healthy_damping_percent / 100 * point + 0.5 * self.per_bin)) ** 2
        )
        return np.where(usable, near, point[:, None]), usable, allowance

    def _seeds_at(self, cells: _Cells) -> list[Seed]:
        # Of the components that show one line, the strongest speaks for it.
        cells = cells.only(np.argsort(-self.power[cells]))
        distinct = np.unique(cells.frame * self.power.shape[2] + cells.point, return_index=True)[1]
        component, frame, point = cells = cells.only(np.sort(distinct)[:_MOST_PER_WINDOW_LENGTH])
        near, usable, _ = self._neighbours(point, reach=_LINES.reach_share)
        frames, place = np.unique(frame, return_inverse=True)
        phasors = self._spectra(frames)[:, place, point].astype(complex)
        amplitudes = np.linalg.norm(phasors, axis=0)
        weights = phasors / (_median(self.power[:, frame[:, None], near], usable) + 0.005 * self.power[cells])
        weights *= amplitudes / (phasors.conj() * weights).real.sum(axis=0)
        offsets = vertex(*(np.log(self.power[component, frame, point + shift]) for shift in (-1, 0, 1)))
        frequencies_hz = (point + offsets) * self.step_hz
        return [
            Seed(self.band, time_s, frequency_hz, self.window_s, amplitude, own)
            for time_s, frequency_hz, amplitude, own in zip(
                self.time_s[frame], frequencies_hz, amplitudes, weights.T, strict=True
            )
        ]


def vertex(before: np.ndarray, top: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Where a parabola through three neighbouring points peaks, from the middle one."""
    return np.clip((after - before) / (2 * (2 * top - before - after) + 1e-12), -0.5, 0.5)


def _median(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    ordered = np.sort(np.where(usable, values, np.float32(1e30)))
    return ordered[..., np.arange(len(usable)), usable.sum(axis=1) // 2]
