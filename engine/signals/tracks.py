"""One oscillation followed through time: its amplitude and phase, where it starts and where it ends."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from engine.signals.bands import Band

_FEWEST_LASTING_CYCLES = 6


@dataclass(frozen=True, eq=False)
class Track:
    # Its octave, over a stretch of the record that holds the span with room to spare.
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
        return bool(early and thirds[2].mean() < 0.8 * thirds[1].mean() < min(0.5, 0.7 * thirds[0].mean()))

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

    def repeats(self, other: "Track") -> bool:
        window = np.array([[(self.start_s + self.end_s) / 2], [self.frequency_hz], [self.duration_s]])
        return self.overlap_s(other) > 0.6 * self.duration_s and bool(other.covers(*window)[0])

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
        # The band may be only a stretch of the record.
        connected &= (moments_s[-1] >= self.band.time_s[0]) & (moments_s[0] <= self.band.time_s[-1])
        if self.cycles < 12:
            # What holds steady after a brief burst is not its tail.
            steady = self.amplitude[moments].min(axis=0) > 0.5 * self.amplitude[moments].max(axis=0)
            connected &= ~(steady & (moments[0] > last) & (window_s * frequency_hz > 9))
        along_hz = np.gradient(self.carrier)[np.clip(moments, first, last)] * self.band.rate_hz / (2 * np.pi)
        reach_hz = np.maximum(2.2 / (2 * np.pi * self.smoothing_s), 1 / window_s)
        return connected & (abs(along_hz - frequency_hz).min(axis=0) < reach_hz)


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
