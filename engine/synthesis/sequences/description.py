"""A window as an outline of a few numbers and, for each mode, four sequences; and the way back."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft

from engine.synthesis.sequences.demodulation import Mode, Parts
from engine.synthesis.sequences.splines import KNOTS, TINY, basis, centred, rms, unit

# The amplitude, the frequency's departure from its mean, the baseline, and the log of the noise's level.
CHANNELS = 4
# An outline holds logs: of the sizes of the offset, the noise, its upper half and the baseline, and from this column
# on, of each mode's cycles and size. So a magnitude's new offset is never negative.
FIRST_MODE = 4
# Where the amplitude is below about this share of its RMS, the frequency is mostly noise, and counts less.
_FAINT = 0.3
# Rayleigh's statistic, which chance exceeds once in 1,000 tries.
_LOCKED = 7.0


@dataclass(frozen=True)
class Description:
    """Every array has a row for each window."""

    outline: np.ndarray
    offset_sign: np.ndarray
    # Windows by modes by channels by knots.
    sequences: np.ndarray
    # Each mode's cycle and starting phase, how far the baseline moves with the amplitude, and the noise's spectrum.
    cycles: np.ndarray
    phases: np.ndarray
    lean: np.ndarray
    spectrum: np.ndarray
    # The samples in which the modes are on, and each mode's step as a share of its size.
    span: np.ndarray
    steps: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Description":
        return Description(*(values[rows] for values in vars(self).values()))

    @classmethod
    def of(cls, parts: Parts, random: np.random.Generator) -> Self:
        samples, first = parts.noise.shape[1], parts.modes[0].envelope
        swing, baseline = centred(unit(abs(first))), centred(parts.baseline) / rms(first)
        lean = np.mean(baseline * swing, axis=1, keepdims=True) / (rms(swing) ** 2 + 1e-3)
        # A baseline that only chances to resemble the amplitude does not lean on it.
        lean *= rms(baseline - lean * swing) < 0.5 * rms(baseline)
        baseline = (baseline - lean * swing) * rms(first)
        level, noise = _level(parts.noise, random), rms(parts.noise) + 1e-6 * rms(first)
        offset = parts.baseline.mean(axis=1, keepdims=True)
        sizes = [abs(offset) + 0.05 * noise, noise, _upper(parts.noise) + 1e-2 * noise, rms(baseline) + 0.05 * noise]
        sizes += [size for mode in parts.modes for size in (mode.cycles, rms(mode.envelope))]
        sequences = [[*to_polar(mode.envelope), baseline / sizes[3], level] for mode in parts.modes]
        return cls(
            np.log(np.hstack(sizes)),
            np.sign(offset),
            np.array(sequences).transpose(2, 0, 1, 3),
            np.stack([mode.cycle for mode in parts.modes], axis=1).astype(np.float32),
            np.column_stack([_starting_phase(mode.envelope) for mode in parts.modes]),
            lean,
            unit(abs(fft.rfft(parts.noise / np.exp(level @ basis(samples))))).astype(np.float32),
            parts.modes[0].span,
            np.hstack([mode.step / rms(mode.envelope) for mode in parts.modes]),
        )

    def render(self, samples: int, random: np.random.Generator) -> np.ndarray:
        """Windows by samples, with fresh noise."""
        offset, noise_size, upper, baseline_size, *of_modes = np.exp(self.outline.T[..., None])
        amplitude, _, baseline, level = self.sequences[:, 0].swapaxes(0, 1)
        leaning = self.lean * of_modes[1] * centred(unit(amplitude))
        baseline = self.offset_sign * offset + baseline_size * baseline + leaning
        noise = unit(_steady_noise(self.spectrum, samples, random) * np.exp(level @ basis(samples)))
        tilt = np.clip(upper / noise_size / _upper(noise), 0.3, 3) ** np.minimum(2 * np.arange(samples) / samples, 1)
        windows = baseline @ basis(samples) + noise_size * unit(fft.idct(fft.dct(noise) * tilt))
        for place, (cycles, size) in enumerate(zip(of_modes[::2], of_modes[1::2], strict=True)):
            envelope = size * from_polar(self.sequences[:, place])
            step = size * self.steps[:, [place]]
            mode = Mode(cycles, np.zeros(cycles.shape), envelope, self.cycles[:, place], self.span, step).recentred()
            turn = np.exp(1j * (self.phases[:, place] - _starting_phase(mode.envelope)))[:, None]
            windows += replace(mode, cycles=cycles, envelope=mode.envelope * turn).wave(samples)
        return windows

    def moved_to(self, outline: np.ndarray) -> Self:
        """With other outlines. What the first mode has left in the noise's spectrum moves with its frequency."""
        bins = np.arange(self.spectrum.shape[1])
        old, new = (np.exp(each[:, [FIRST_MODE]]) for each in (self.outline, outline))
        source = np.clip(np.rint(bins - (new - old) * np.minimum(bins / new, 1)).astype(int), 0, bins[-1])
        return replace(self, outline=outline, spectrum=np.take_along_axis(self.spectrum, source, axis=1))

    def phase_spread(self) -> np.ndarray:
        """Of each mode's starting phases, in radians: very wide, unless they are locked to the window's start."""
        likeness = abs(np.exp(1j * self.phases).mean(axis=0))
        return np.sqrt(-2 * np.log(np.where(len(self.phases) * likeness**2 > _LOCKED, likeness * (1 - 1e-9), TINY)))


def to_polar(envelope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first two channels of complex envelopes: the amplitude, and the radians turned since the last knot."""
    amplitude = unit(abs(envelope))
    turns = np.pad(np.angle(envelope[:, 1:] * envelope[:, :-1].conj()), ((0, 0), (1, 0)), "edge")
    return amplitude, turns * amplitude / (amplitude + _FAINT)


def from_polar(sequences: np.ndarray) -> np.ndarray:
    """The complex envelopes, of unit size, of rows by channels by knots."""
    amplitude = unit(sequences[:, 0])
    turns = np.clip(sequences[:, 1] * (amplitude + _FAINT) / (amplitude + 1e-3), -np.pi, np.pi)
    return amplitude * np.exp(1j * turns.cumsum(axis=1))


def _starting_phase(envelope: np.ndarray) -> np.ndarray:
    return np.angle(envelope[:, :4].sum(axis=1))


def _upper(noise: np.ndarray) -> np.ndarray:
    return rms(fft.dct(noise, norm="ortho")[:, noise.shape[1] // 2 :])


def _steady_noise(spectrum: np.ndarray, samples: int, random: np.random.Generator) -> np.ndarray:
    return fft.irfft(spectrum * np.exp(2j * np.pi * random.random(spectrum.shape)), samples)


def _level(noise: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The log of the noise's size at each knot, shrunk by as much as steady noise would vary."""
    samples = noise.shape[1]
    weights = basis(samples)[np.clip(np.arange(KNOTS), 1, KNOTS - 2)]

    def level(values: np.ndarray) -> np.ndarray:
        return centred(np.log(unit(values) ** 2 @ weights.T / weights.sum(axis=1) + 1e-4) / 2)

    steady = level(_steady_noise(np.array(4 * [abs(fft.rfft(noise))]), samples, random))
    return level(noise) * np.clip(1 - 1.3 * np.mean(rms(steady) ** 2, axis=0) / rms(level(noise)) ** 2, 0, 1)
