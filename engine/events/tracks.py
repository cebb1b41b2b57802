"""One oscillation followed through time: its amplitude and phase, where it starts and where it ends."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from engine.events.bands import Band
from engine.events.settings import FINDER
from engine.signals.ranks import quantile

_TRACING = FINDER.tracing
_TRACKS = FINDER.tracks


@dataclass(frozen=True, eq=False)
class Track:
    # Its octave, over a stretch of the record that holds the span with room to spare.
    band: Band
    # The band's components, combined as suits this oscillation, are about `envelope * exp(1j * carrier)`.
    envelope: np.ndarray
    carrier: np.ndarray
    smoothing_s: float
    span: slice
    frequency_hz: float
    # Each channel's complex amplitude at the peak, in its own unit.
    phasors: np.ndarray
    # Found for its size alone, with its whole bandwidth in the envelope.
    is_broad: bool = False

    @cached_property
    def amplitude(self) -> np.ndarray:
        """Relative to the peak."""
        return abs(self.envelope) / abs(self.envelope[self.span]).max()

    @cached_property
    def phase(self) -> np.ndarray:
        return self.carrier + np.unwrap(np.angle(self.envelope))

    @cached_property
    def start_s(self) -> float:
        return float(self.band.time_s[self.span.start])

    @cached_property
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
    def at_peak_s(self) -> float:
        """How long it would have to hold its peak for the same energy."""
        return float(np.sum(self.amplitude[self.span] ** 2) / self.band.rate_hz)

    @cached_property
    def energy(self) -> np.ndarray:
        """For each channel."""
        return abs(self.phasors) ** 2 * self.at_peak_s

    @cached_property
    def dies_away(self) -> bool:
        """Whether it is at its largest early and fades from there, as a ringdown does."""
        thirds = np.array_split(self.amplitude[self.span], 3)
        early = self.peak_s - self.start_s < max(_TRACKS.early_share * self.duration_s, 2 / self.frequency_hz)
        return bool(
            early
            and thirds[2].mean()
            < _TRACKS.last_third_share * thirds[1].mean()
            < min(_TRACKS.middle_peak_share, _TRACKS.middle_third_share * thirds[0].mean())
        )

    @cached_property
    def is_steady(self) -> bool:
        """Whether it holds its amplitude for longer than a swell of noise could."""
        amplitude = self.amplitude[self.span]
        return bool(
            amplitude.std() < _TRACKS.steady_variation * amplitude.mean()
            and self.duration_s > _TRACKS.steady_widths * self.smoothing_s
        )

    @cached_property
    def is_regular(self) -> bool:
        """Whether it is plainly no swell of noise: it is steady, or follows one course for long or as it dies."""
        return self.is_steady or (not self.wanders and (self.dies_away or self.cycles > _TRACKS.ambient_cycles))

    @cached_property
    def wanders(self) -> bool:
        """Whether it swells and fades at random, and forgets its phase as it does so."""
        amplitude = self.amplitude[self.span]
        mean = amplitude.mean()
        side = np.sign(amplitude - mean)[abs(amplitude - mean) > _TRACKS.swell_share * mean]
        if (
            amplitude.std() < _TRACKS.steady_variation * mean
            or np.count_nonzero(np.diff(side, prepend=-1) > 0) < _TRACKS.fewest_swells
        ):
            return False
        wave = amplitude * np.exp(1j * self.phase[self.span])
        # The share of its energy that one sinusoid with the same envelope would explain.
        return bool(abs(fft.fft(wave * amplitude, 4 * len(wave))).max() < _TRACKS.most_coherence * np.sum(amplitude**2))

    @cached_property
    def is_ambient(self) -> bool:
        """Whether it is a brief swell, no higher than noise would take the level on either side of it."""
        if self.is_broad or self.dies_away or self.cycles > _TRACKS.ambient_cycles:
            return False
        width = int(self.smoothing_s * self.band.rate_hz) + 1
        sides = (
            slice(max(self.span.start - _TRACKS.side_widths * width, 0), self.span.start),
            slice(self.span.stop, self.span.stop + _TRACKS.side_widths * width),
        )
        beside = [self.amplitude[side][self.band.measured[side]] for side in sides]
        return any(
            quantile(side, 0.25) * _TRACKS.ambient_quartile_ratio > 1
            for side in beside
            if len(side) > _TRACKS.fewest_side_widths * width
        )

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
        return self.dies_away or self.cycles < _TRACKS.fewest_lasting_cycles

    @cached_property
    def _carrier_hz(self) -> np.ndarray:
        return np.gradient(self.carrier) * self.band.rate_hz / (2 * np.pi)

    @cached_property
    def _range_hz(self) -> tuple[float, float]:
        return self._carrier_hz.min(), self._carrier_hz.max()

    def _reach_hz(self, window_s: np.ndarray | float) -> np.ndarray:
        """How far from the carrier a window of this length may see it."""
        return np.maximum(2.2 / (2 * np.pi * self.smoothing_s), 1 / window_s)

    @cached_property
    def _lowest(self) -> np.ndarray:
        """The least amplitude between each sample and the span; infinite within it."""
        first, last = self.span.start, self.span.stop - 1
        return np.r_[
            np.minimum.accumulate(self.amplitude[first::-1])[:0:-1],
            np.full(last - first, np.inf),
            np.minimum.accumulate(self.amplitude[last:]),
        ]

    def overlap_s(self, other: "Track") -> float:
        return min(self.end_s, other.end_s) - max(self.start_s, other.start_s)

    def repeats(self, other: "Track") -> bool:
        middle_s, (low_hz, high_hz) = (self.start_s + self.end_s) / 2, other._range_hz
        reach_hz = other._reach_hz(self.duration_s or np.inf)
        if (
            self.overlap_s(other) <= _TRACKS.repeat_share * self.duration_s
            or not low_hz - reach_hz < self.frequency_hz < high_hz + reach_hz
        ):
            return False
        return bool(other.covers(*np.array([[middle_s], [self.frequency_hz], [self.duration_s]]))[0])

    def covers(self, time_s: np.ndarray, frequency_hz: np.ndarray, window_s: np.ndarray) -> np.ndarray:
        """Whether what each window sees at its time and frequency is this oscillation, or only its tail."""
        moments_s = time_s + np.outer(np.linspace(-0.25, 0.25, 9), window_s)
        moments = np.minimum(np.searchsorted(self.band.time_s, moments_s), len(self.carrier) - 1)
        first, last = self.span.start, self.span.stop - 1
        connected = self.amplitude[moments].max(axis=0) <= _TRACKS.new_rise_ratio * self._lowest[moments].max(axis=0)
        # The band may be only a stretch of the record.
        connected &= (moments_s[-1] >= self.band.time_s[0]) & (moments_s[0] <= self.band.time_s[-1])
        if self.cycles < _TRACING.brief_cycles:
            # What holds steady after a brief burst is not its tail.
            steady = self.amplitude[moments].min(axis=0) > 0.5 * self.amplitude[moments].max(axis=0)
            connected &= ~(steady & (moments[0] > last) & (window_s * frequency_hz > 9))
        along_hz = self._carrier_hz[np.clip(moments, first, last)]
        return connected & (abs(along_hz - frequency_hz).min(axis=0) < self._reach_hz(window_s))


def smooth(values: np.ndarray, width: float, weights: np.ndarray) -> np.ndarray:
    """A Gaussian mean along the last axis that keeps its level at the ends and bridges samples of no weight."""
    means = _blur(np.vstack([weights, values * weights]), width)
    total, means = means[0].real, means[1:] if np.iscomplexobj(values) else means[1:].real
    known = total > 0.05 * total.max()
    means = means[:, known] / total[known]
    if not known.all():
        means = np.stack([np.interp(np.arange(len(known)), np.flatnonzero(known), row) for row in means])
    return means.reshape(values.shape)


def soft_edges(measured: np.ndarray, width: float) -> np.ndarray:
    """Weights that fade toward gaps and ends, where a cut-off kernel would let other frequencies in."""
    return measured * (np.maximum(2 * _blur(measured.astype(float), width).real - 1, 0) ** 2 + 1e-3)


def _blur(values: np.ndarray, width: float) -> np.ndarray:
    size = fft.next_fast_len(values.shape[-1] + int(5 * width) + 1)
    kernel = np.exp(-2 * (np.pi * width * fft.fftfreq(size)) ** 2)
    return fft.ifft(fft.fft(values, size) * kernel)[..., : values.shape[-1]]
