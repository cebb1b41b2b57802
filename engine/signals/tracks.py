"""One oscillation followed through time: its amplitude and phase, where it starts and where it ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from engine.signals.bands import Band
from engine.signals.lines import Seed, vertex
from engine.signals.slopes import Slopes

# An oscillation lasts while it has this share of its peak amplitude, or half of it if it is barely above the noise.
_EDGE_SHARE = (0.1, 0.5)
# Beats and dropouts up to this long do not end it.
_PAUSE_CYCLES = 6
# The envelope is smoothed until its power is this many times the noise's.
_WANTED_CLARITY = 80
_MOST_PER_BAND = 30
_FEWEST_LASTING_CYCLES = 6


@dataclass(frozen=True, eq=False)
class Track:
    band: Band
    # The band's components, combined as suits this oscillation, are about `envelope * exp(1j * carrier)`.
    envelope: np.ndarray
    carrier: np.ndarray
    smoothing_s: float
    # The envelope's root mean square where there is only ambient noise.
    noise: float
    span: slice
    frequency_hz: float
    # Each channel's complex amplitude at the peak, in its own unit.
    phasors: np.ndarray

    @cached_property
    def amplitude(self) -> np.ndarray:
        """Relative to the peak."""
        return abs(self.envelope) / abs(self.envelope[self.span]).max()

    @cached_property
    def phase(self) -> np.ndarray:
        return self.carrier + np.unwrap(np.angle(self.envelope))

    @property
    def start_s(self) -> float:
        return float(self.band.time_s[self.span.start])

    @property
    def end_s(self) -> float:
        return float(self.band.time_s[self.span.stop - 1])

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def cycles(self) -> float:
        return self.duration_s * self.frequency_hz

    @property
    def peak_s(self) -> float:
        return float(self.band.time_s[self.span][self.amplitude[self.span].argmax()])

    @cached_property
    def energy(self) -> np.ndarray:
        """For each channel."""
        return abs(self.phasors) ** 2 * np.sum(self.amplitude[self.span] ** 2) / self.band.rate_hz

    @cached_property
    def dies_away(self) -> bool:
        """Whether it is at its largest early and fades from there, as a ringdown does."""
        thirds = np.array_split(self.amplitude[self.span], 3)
        early = self.peak_s - self.start_s < max(0.35 * self.duration_s, 2 / self.frequency_hz)
        return bool(early and thirds[2].mean() < 0.8 * thirds[1].mean() < 0.5)

    @cached_property
    def rates(self) -> np.ndarray:
        """At each sample of the span, the pole that fits the last few cycles: growth + 1j * angular frequency."""
        logs = (np.log(self.amplitude + 1e-9) + 1j * self.phase)[self.span]
        width = max(self.smoothing_s, 1.5 / self.frequency_hz) * self.band.rate_hz
        return smooth(np.gradient(logs), width, self.amplitude[self.span] + 1e-9) * self.band.rate_hz

    @property
    def in_own_octave(self) -> bool:
        return self.band.low_hz <= self.frequency_hz <= self.band.high_hz

    @property
    def is_transient(self) -> bool:
        return self.dies_away or self.cycles < _FEWEST_LASTING_CYCLES

    def overlap_s(self, other: "Track") -> float:
        return min(self.end_s, other.end_s) - max(self.start_s, other.start_s)

    def covers(self, time_s: np.ndarray, frequency_hz: np.ndarray, window_s: np.ndarray) -> np.ndarray:
        """Whether what each window sees at its time and frequency is this oscillation, or only its tail."""
        moments_s = time_s + np.outer(np.linspace(-0.25, 0.25, 9), window_s)
        moments = np.minimum(np.searchsorted(self.band.time_s, moments_s), len(self.carrier) - 1)
        first, last = self.span.start, self.span.stop - 1
        # Outside the span, anything that rises well above the lowest level on the way there is something new.
        lowest = np.r_[
            np.minimum.accumulate(self.amplitude[first::-1])[:0:-1],
            np.full(last - first, np.inf),
            np.minimum.accumulate(self.amplitude[last:]),
        ]
        connected = self.amplitude[moments].max(axis=0) <= 3 * lowest[moments].max(axis=0)
        along_hz = np.gradient(self.carrier)[np.clip(moments, first, last)] * self.band.rate_hz / (2 * np.pi)
        reach_hz = np.maximum(2.2 / (2 * np.pi * self.smoothing_s), 1 / window_s)
        return connected & (abs(along_hz - frequency_hz).min(axis=0) < reach_hz)


def trace_all(slopes: Slopes, band: Band, seeds: Sequence[Seed]) -> list[Track]:
    """A track for each distinct oscillation among the seeds."""
    table = np.array([[seed.time_s, seed.frequency_hz, seed.window_s, seed.amplitude] for seed in seeds]).reshape(-1, 4)
    waiting = np.argsort(-(table[:, 3] ** 2) * table[:, 2])
    tracks: list[Track] = []
    for _ in range(min(len(seeds), _MOST_PER_BAND)):
        seed, waiting = seeds[waiting[0]], waiting[1:]
        track = _trace(slopes, band, seed, _gap_to_rival_hz(seed, *table.T))
        waiting = waiting[~track.covers(*table[waiting, :3].T)]
        # A trace that strays this far has caught the leakage of something larger.
        if abs(track.frequency_hz / seed.frequency_hz - 1) < 0.25 and track.span.stop - track.span.start >= 3:
            tracks.append(track)
        if not len(waiting):
            break
    return tracks


def smooth(values: np.ndarray, width: float, weights: np.ndarray) -> np.ndarray:
    """A Gaussian mean along the last axis that keeps its level at the ends and bridges samples of no weight."""
    samples = values.shape[-1]
    size = fft.next_fast_len(samples + int(5 * width) + 1)
    kernel = np.exp(-2 * (np.pi * width * fft.fftfreq(size)) ** 2)
    means = fft.ifft(fft.fft(np.vstack([weights, values * weights]), size) * kernel)[:, :samples]
    total, means = means[0].real, means[1:] if np.iscomplexobj(values) else means[1:].real
    known = total > min(0.2, 0.5 * total.max()) * weights.max()
    means = means[:, known] / total[known]
    if not known.all():
        means = np.stack([np.interp(np.arange(samples), np.flatnonzero(known), row) for row in means])
    return means.reshape(values.shape)


def _gap_to_rival_hz(
    seed: Seed, time_s: np.ndarray, frequency_hz: np.ndarray, window_s: np.ndarray, amplitude: np.ndarray
) -> float:
    """How far off the nearest other line is. Sidebands, which come in pairs, are part of this one."""
    offsets = frequency_hz - seed.frequency_hz
    alongside = (abs(time_s - seed.time_s) < 0.3 * window_s) & (window_s > 0.45 * seed.window_s)
    apart = abs(offsets) * np.minimum(window_s, seed.window_s) > 4
    offsets = offsets[alongside & apart & (amplitude > 0.15 * seed.amplitude)]
    lone = (abs(offsets[:, None] + offsets) * seed.window_s > 1).all(axis=1)
    return float(abs(offsets[lone]).min(initial=np.inf))


def _trace(slopes: Slopes, band: Band, seed: Seed, rival_gap_hz: float) -> Track:
    signal = seed.weights.conj() @ band.components
    measured = band.measured.astype(float)
    cycle = band.rate_hz / seed.frequency_hz
    window = seed.window_s * band.rate_hz
    for_noise = _WANTED_CLARITY * seed.noise / (2 * np.sqrt(np.pi) * seed.amplitude**2)
    for_rival = 3.2 * band.rate_hz / (2 * np.pi * rival_gap_hz)
    width = max(0.8 * cycle, min(max(for_noise, for_rival), window / 6))
    centre = (seed.time_s - band.time_s[0]) * band.rate_hz
    seen = slice(max(int(centre - window / 3), 0), int(centre + window / 3) + 1)
    seen = slice(min(seen.start, len(signal) - 1), seen.stop)

    turn = np.full(len(signal), 2 * np.pi / cycle)
    # Each pass bends the carrier toward the frequency found by the one before, so that a drift is followed.
    for passes_left in (2, 1, 0):
        carrier = np.cumsum(turn)
        envelope = smooth(signal * np.exp(-1j * carrier), width, measured)
        noise = _noise(abs(envelope[band.measured]), seed.noise / (2 * np.sqrt(np.pi) * width))
        span = _extent(abs(envelope), seen, noise, cycle, width)
        if not passes_left or span.stop - span.start < 16 * cycle:
            break
        lagged = envelope[span][1:] * envelope[span][:-1].conj()
        drift = np.angle(smooth(lagged, 3 * width, np.ones(len(lagged))))
        if abs(drift).max() * width < 0.15:
            break
        turn = np.pad(turn[span][1:] + drift, (span.start + 1, len(turn) - span.stop), mode="edge")

    wave = (envelope * np.exp(1j * carrier))[span]
    frequency_hz = _peak_frequency(wave) * band.rate_hz
    phasors = _project(slopes, band.time_s[span], envelope[span], carrier[span]) / slopes.gain(frequency_hz)
    return Track(band, envelope, carrier, width / band.rate_hz, noise, span, frequency_hz, phasors)


def _project(slopes: Slopes, time_s: np.ndarray, envelope: np.ndarray, carrier: np.ndarray) -> np.ndarray:
    """How much of this wave is in each channel's slopes, at the wave's peak."""
    first, last = slopes.index(time_s[0]), slopes.index(time_s[-1])
    moments_s = slopes.start_s + (np.arange(first, last) + 0.5) / slopes.rate_hz
    wave = np.interp(moments_s, time_s, envelope) * np.exp(1j * np.interp(moments_s, time_s, carrier))
    # The taper keeps larger oscillations at other frequencies from leaking in.
    probe = (wave * np.sin(np.pi * (np.arange(len(wave)) + 0.5) / max(len(wave), 1))).conj()
    probe *= 2 * abs(envelope).max() / ((probe @ wave).real + 1e-300)
    parts = slopes.values[:, first:last] @ np.stack([probe.real, probe.imag], axis=1).astype(np.float32)
    return parts @ [1, 1j] * slopes.scale


def _noise(amplitude: np.ndarray, beside: float) -> float:
    """The quietest times give the ambient level, unless the oscillation fills them too; then its neighbours do."""
    quietest = np.quantile(amplitude, 0.15) ** 2 / 0.1625
    return float(np.sqrt(min(quietest, 8 * beside))) + np.finfo(np.float32).tiny


def _extent(amplitude: np.ndarray, seen: slice, noise: float, cycle: float, width: float) -> slice:
    top = seen.start + int(amplitude[seen].argmax())
    # The peak may lie outside the seed's window.
    for _ in range(2):
        level = float(np.clip(2.2 * noise, *np.multiply(_EDGE_SHARE, amplitude[top])))
        first, last = _run(amplitude, top, level, max(_PAUSE_CYCLES * cycle, 2 * width))
        top = first + int(amplitude[first : last + 1].argmax())

    # A large disturbance at the start must not cut off a steady oscillation that outlasts it.
    beyond = amplitude[last : last + int(24 * cycle)]
    if top - first < 8 * cycle and len(beyond) > 12 * cycle:
        earlier, later = (np.median(half) for half in np.array_split(beyond, 2))
        if later > max(0.85 * earlier, 2.2 * noise, 0.04 * amplitude[top]):
            steady = last + len(beyond) // 2 + int(beyond[len(beyond) // 2 :].argmax())
            last = _run(amplitude, steady, max(later / 2, 1.5 * noise), _PAUSE_CYCLES * cycle)[1]

    # Smoothing spreads a sharp edge, which lies at half its height.
    reach = int(2 * width) + 1
    while first < top and amplitude[first] < 0.45 * amplitude[first : first + reach].max():
        first += 1
    while last > top and amplitude[last] < 0.45 * amplitude[max(last - reach, 0) : last].max():
        last -= 1
    return slice(first, last + 1)


def _run(amplitude: np.ndarray, inside: int, level: float, pause: float) -> tuple[int, int]:
    """The first and last sample of the stretch above `level`. It takes in neighbours that rise well above it."""
    above = np.flatnonzero(amplitude >= min(level, amplitude[inside]))
    opens = np.r_[0, np.flatnonzero(np.diff(above) > 1) + 1]
    firsts, lasts = above[opens], above[np.r_[opens[1:], len(above)] - 1]
    clear = (np.maximum.reduceat(amplitude[above], opens) > 1.5 * level) | ((firsts <= inside) & (inside <= lasts))
    firsts, lasts = firsts[clear], lasts[clear]
    group = np.r_[0, np.cumsum(firsts[1:] - lasts[:-1] > pause)]
    ours = group == group[np.searchsorted(lasts, inside)]
    return int(firsts[ours][0]), int(lasts[ours][-1])


def _peak_frequency(wave: np.ndarray) -> float:
    """In cycles per sample, from 0 to 1."""
    size = fft.next_fast_len(8 * len(wave) + 64)
    height = np.log(abs(fft.fft(wave, size)) + 1e-300)
    peak = 1 + int(height[1:-1].argmax())
    return float(peak + vertex(*height[peak - 1 : peak + 2])) / size
