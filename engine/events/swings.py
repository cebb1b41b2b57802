"""Swings found by their band RMS, as operators' alarms find them, however broad or well damped they are."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.special import fdtri

from engine.events.bands import Band
from engine.events.differences import Differences, is_off
from engine.events.settings import FINDER
from engine.events.tracing import project
from engine.events.tracks import Track
from engine.modes.esprit import detrend
from engine.signals.ranks import median, quantile

_SWINGS = FINDER.swings
# The frequencies that are tried in each octave, as multiples of its lower edge.
_TRIED = 2 ** (np.arange(0.5, 3) / 3)


def find_swings(differences: Differences, band: Band, lines: Sequence[Track]) -> Iterator[Track]:
    """The stretches in which a channel swings widely in this octave, unless the lines plainly account for that."""
    if band.measured.sum() < _SWINGS.fewest_cycles * band.rate_hz / band.high_hz:
        return
    found: list[Track] = []
    for row, signal in zip(*_worth_following(differences, band, lines), strict=True):
        for span in _loud_spans(differences, band, row, signal):
            start_s, end_s = band.time_s[[span.start, span.stop - 1]]
            if any(track.start_s < (start_s + end_s) / 2 < track.end_s for track in found):
                continue
            if frequency_hz := _peak_hz(differences, band, row, start_s, end_s):
                found += _track(differences, band, row, signal, span, frequency_hz)
    yield from found


def _size_of_one(differences: Differences, frequency_hz: float) -> np.ndarray:
    """The size that an RMS of 1 in each channel's differences stands for."""
    return differences.scale / abs(differences.gain(frequency_hz)) / differences.yardsticks.large_rms(frequency_hz)


def _worth_following(differences: Differences, band: Band, lines: Sequence[Track]) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their signals. The whole band's RMS is a cheap bound on that of any part of it."""
    rows, yardsticks, width = (
        band.largest,
        differences.yardsticks,
        round(_SWINGS.rms_cycles * band.rate_hz / band.high_hz),
    )
    power = uniform_filter1d(abs(band.largest_signals) ** 2, width)
    quiet, explained = np.sort(power[:, ::4])[:, power.shape[1] // 25], np.zeros(power.shape)
    for line in lines:
        if band.flat_hz[0] < line.frequency_hz < band.flat_hz[1] and line.is_regular:
            heights = abs(line.phasors[rows] * differences.gain(line.frequency_hz)) / differences.scale[rows]
            course = np.interp(band.time_s, line.band.time_s, line.amplitude, 0, 0)
            explained += np.outer(heights**2, uniform_filter1d(course**2, width))
    loudest = power.max(axis=1, where=explained < _SWINGS.explained_share * power, initial=0)
    most = np.sqrt(loudest / 2) * _size_of_one(differences, band.low_hz)[rows]
    # The band's other frequencies lift its quiet level.
    may_have_risen = (loudest > _SWINGS.risen_ratio**2 / 3 * quiet) & (
        most > _SWINGS.risen_size * yardsticks.known[rows]
    )
    worthy = may_have_risen | (most > yardsticks.alarming[rows])
    return rows[worthy], band.largest_signals[worthy]


def _filtered(band: Band, signal: np.ndarray, frequency_hz: np.ndarray | float) -> np.ndarray:
    """An analytic signal's part around each of the frequencies, flat over a broad mode and free of its neighbours."""
    size = fft.next_fast_len(len(signal) + round(_SWINGS.rms_cycles * band.rate_hz / band.low_hz))
    ratios = (np.arange(1e-9, size) * band.rate_hz / size / np.asarray(frequency_hz)[..., None]).astype(np.float32)
    passed = 1 / (1 + (np.log(ratios) / np.float32(np.log(_SWINGS.band_width))) ** 6)
    return fft.ifft(fft.fft(signal, size) * passed)[..., : len(signal)]


def _loud_spans(differences: Differences, band: Band, row: int, signal: np.ndarray) -> list[slice]:
    """Where the band RMS is large, or has risen far above that of the quiet times."""
    yardsticks = differences.yardsticks
    tried_hz = np.minimum(_TRIED * band.low_hz, band.high_hz)
    powers = abs(_filtered(band, signal, tried_hz)) ** 2 * band.measured / 2
    running = [
        uniform_filter1d(power, round(_SWINGS.rms_cycles * band.rate_hz / each))
        * _size_of_one(differences, each)[row] ** 2
        for power, each in zip(powers, tried_hz, strict=True)
    ]
    sizes = np.sqrt(np.max(running, axis=0, initial=0))
    alive = band.measured & ~_is_off(differences, band, row)
    if not alive.any():
        return []
    quiet = float(quantile(sizes[alive], _SWINGS.quiet_quantile))
    risen = max(_SWINGS.risen_ratio * quiet, _SWINGS.risen_size * yardsticks.known[row])
    needed = min(yardsticks.alarming[row], risen)
    pause = round(_SWINGS.lull_cycles * band.rate_hz / band.low_hz)
    waiting = np.where(alive, sizes, 0)
    spans: list[slice] = []
    while waiting[top := int(waiting.argmax())] > needed:
        peak = sizes[top]
        edge = max(
            _SWINGS.edge_share * min(peak, _SWINGS.most_edge_size),
            min(_SWINGS.edge_ratio * quiet, 0.5 * peak) * (peak > _SWINGS.least_contrast_ratio * quiet),
        )
        above = np.flatnonzero((waiting >= edge) | ~band.measured)
        group = np.cumsum(np.diff(above, prepend=above[0]) > pause)
        own = above[(group == group[np.searchsorted(above, top)]) & band.measured[above]]
        first, last = own[0], own[-1] + 1
        waiting[first:last] = 0
        touched = [span for span in spans if span.start - pause <= last and first <= span.stop + pause]
        if touched and peak < yardsticks.alarming[row]:
            # It only leads up to a louder stretch, or trails off from it.
            continue
        spans = [span for span in spans if span not in touched]
        spans.append(slice(min([first, *(s.start for s in touched)]), max([last, *(s.stop for s in touched)])))
    return spans


def _is_off(differences: Differences, band: Band, row: int) -> np.ndarray:
    levels, usual = differences.recording.values[differences.rows[row]], differences.level[row]
    if not differences.yardsticks.has_level[row] or abs(levels).min() > FINDER.artefacts.off_share * usual:
        return np.zeros(len(band.time_s), bool)
    samples = ((band.time_s - differences.start_s) * differences.rate_hz).astype(int)
    return is_off(levels, usual).take(samples, mode="clip")


def _peak_hz(differences: Differences, band: Band, row: int, start_s: float, end_s: float) -> float | None:
    """The frequency in this octave at which the span's spectrum stands above both its flanks, if there is one.

    Noise and corners, whatever their size, make a spectrum that is level or slopes one way.
    """
    first, last = differences.index(start_s), differences.index(end_s)
    if (end_s - start_s) * band.high_hz < _SWINGS.fewest_cycles:
        return None
    values = detrend(differences.values[row, first:last].astype(float))
    size = fft.next_fast_len(2 * len(values), real=True)
    bin_hz = fft.rfftfreq(size, 1 / differences.rate_hz)[1:]
    power = abs(fft.rfft(values * _flat_top(len(values)), size)[1:] / np.sin(np.pi * bin_hz / differences.rate_hz)) ** 2
    so_far = np.r_[0, np.cumsum(power)]

    def bins(low_hz: np.ndarray | float, high_hz: np.ndarray | float) -> np.ndarray:
        return np.searchsorted(bin_hz, np.array([low_hz, high_hz]))

    tried_hz = band.low_hz * 2 ** np.linspace(-0.15, 1.15, 40)
    tried_hz = tried_hz[tried_hz * _SWINGS.flank_from < 0.95 * band.nyquist_hz]
    low, high = bins(tried_hz / _SWINGS.peak_width, tried_hz * _SWINGS.peak_width)
    heights = (so_far[high] - so_far[low]) / np.maximum(high - low, 1)
    if len(heights) < 3 or not 0 < (best := int(np.argmax(heights * tried_hz))) < len(heights) - 1:
        return None
    peak = slice(low[best], high[best])
    frequency_hz = float(np.average(bin_hz[peak], weights=power[peak] ** 2 + 1e-300))
    near, far = _SWINGS.flank_from, _SWINGS.flank_to
    flanks = [power[slice(*bins(*ends))] for ends in frequency_hz * np.array([[1 / far, 1 / near], [near, far]])]
    if not all(map(len, flanks)) or (end_s - start_s) * frequency_hz < _SWINGS.fewest_cycles:
        return None
    # Every other bin is independent and has two degrees of freedom, and a median makes use of half of them.
    freedom = peak.stop - peak.start, sum(map(len, flanks)) / 2
    needed = max(_SWINGS.least_peak_power_ratio, fdtri(*freedom, 1 - _SWINGS.false_alarm))
    below, above = (median(flank) / np.log(2) for flank in flanks)
    # Loads wander, so a real spectrum falls with frequency even under a peak.
    tops_both = heights[best] > _SWINGS.least_peak_power_ratio * max(below / np.sqrt(near * far), above)
    return frequency_hz if tops_both and heights[best] > needed * np.sqrt(below * above) else None


def _flat_top(samples: int) -> np.ndarray:
    """A Tukey window, which spares most of a swing that fills its span."""
    return np.sin(np.pi / 2 * np.minimum(8 * (0.5 - abs(np.linspace(-0.5, 0.5, samples))), 1)) ** 2


def _track(
    differences: Differences, band: Band, row: int, signal: np.ndarray, span: slice, frequency_hz: float
) -> list[Track]:
    carrier = 2 * np.pi * frequency_hz / band.rate_hz * np.arange(len(signal))
    envelope = _filtered(band, signal, frequency_hz) * np.exp(-1j * carrier)
    # What leaks in from a larger swing at another frequency turns at that one.
    off_hz = np.angle(np.vdot(envelope[span][:-1], envelope[span][1:])) * band.rate_hz / (2 * np.pi)
    if abs(off_hz) > _SWINGS.most_detuning_share * frequency_hz:
        return []
    # The running RMS drew both ends out.
    amplitude = abs(envelope[span])
    loud = span.start + np.flatnonzero(amplitude > _SWINGS.edge_share * np.sqrt(np.mean(amplitude**2)))
    reach = _SWINGS.rms_cycles / 2 * band.rate_hz / frequency_hz
    at_start = span.start == 0 and loud[0] < reach
    at_end = span.stop == len(signal) and len(signal) - loud[-1] < reach
    span = slice(0 if at_start else loud[0], len(signal) if at_end else loud[-1] + 1)
    if span.stop - span.start < _SWINGS.fewest_cycles * band.rate_hz / frequency_hz:
        return []
    phasors = project(differences, band.time_s[span], envelope[span], carrier[span]) / differences.gain(frequency_hz)
    smoothing_s = _SWINGS.smoothing_cycles / frequency_hz
    return [Track(band, envelope, carrier, smoothing_s, span, frequency_hz, phasors, is_broad=True)]


def best_descriptions(differences: Differences, lines: list[Track], swings: list[Track]) -> list[Track]:
    """The lines, and the swings that they do not explain. A swing that stays takes the place of its own swells."""
    kept: list[Track] = []

    def within(track: Track, swing: Track) -> bool:
        near = abs(np.log(track.frequency_hz / swing.frequency_hz)) < np.log(_SWINGS.flank_from)
        return bool(near and track.overlap_s(swing) > 0)

    def sizes(track: Track) -> np.ndarray:
        return differences.yardsticks.sizes(track.phasors, track.frequency_hz)

    for swing in sorted(
        swings, key=lambda swing: (not swing.in_own_octave, -(sizes(swing).max() ** 2) * swing.at_peak_s)
    ):
        if any(within(other, swing) for other in kept):
            continue
        row = sizes(swing).argmax()
        middle = np.array([[(swing.start_s + swing.end_s) / 2], [swing.frequency_hz], [swing.duration_s]])
        larger = [line for line in lines if abs(swing.phasors[row]) < _SWINGS.edge_share * abs(line.phasors[row])]
        # The faint start or tail of a line.
        if any(line.covers(*middle)[0] for line in larger):
            continue
        inside = [line for line in lines if within(line, swing)]
        shares = np.array([line.energy[row] / swing.energy[row] for line in inside])
        regular = [line for line in inside if line.is_regular]
        if sum(share for line, share in zip(inside, shares, strict=True) if line in regular) > _SWINGS.explained_share:
            continue
        if shares.max(initial=0) > _SWINGS.explained_share and not swing.wanders:
            continue
        kept.append(swing)
        lines = [line for line in lines if line not in inside or line.is_steady]
    return lines + kept
