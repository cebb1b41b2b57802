"""A recording split into octaves, each boiled down to a few combinations of its channels.

Every octave is sampled at the same few points per cycle, so all that follows costs little and works at any rate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import fft

from engine.events.differences import Differences
from engine.threads import CORES, Item, Outcome, map_on_threads

COMPONENTS = 6
# In multiples of the octave's lower edge: the sample rate, and the range that passes unchanged.
_RATE = 4
_FLAT = (0.3, 3.2)
_FEWEST_CYCLES = 1.2
_CAPPED_BINS = (6, 56)
# An amplitude this far below a channel's range is single-precision rounding.
_ROUNDING = 1e-7
# In a shorter record, threads would mostly wait for the interpreter.
_THREADED_SAMPLES = 20_000


@dataclass(frozen=True)
class Band:
    low_hz: float
    rate_hz: float
    time_s: np.ndarray
    # Analytic signals, components by samples, the strongest first.
    components: np.ndarray
    # Each channel's typical level in this octave, in the units of its differences.
    ambient: np.ndarray
    # The amplitude of a component below which it is rounding on every channel.
    resolution: float
    # The channels, from those that stand furthest above their own noise in this octave.
    clearest: np.ndarray
    # False where most channels were filled in.
    measured: np.ndarray
    flat_hz: tuple[float, float]
    nyquist_hz: float

    @property
    def high_hz(self) -> float:
        return min(2 * self.low_hz, self.flat_hz[1])

    def around(self, time_s: float, reach_s: float) -> Self:
        """The stretch of it that lies within reach of a moment."""
        part = slice(*np.searchsorted(self.time_s, [time_s - reach_s, time_s + reach_s]))
        return replace(
            self, time_s=self.time_s[part], components=self.components[:, part], measured=self.measured[part]
        )


def split_bands(differences: Differences, low_hz: float, high_hz: float) -> list[Band]:
    samples = differences.values.shape[1]
    # The padding keeps the end of the record from ringing into its start.
    padded = fft.next_fast_len(int(1.25 * samples), real=True)
    spectra = fft.rfft(differences.values, padded, workers=CORES)
    slowest_hz = max(low_hz, 2 * _FEWEST_CYCLES * differences.rate_hz / samples)
    fastest_hz = min(high_hz, 0.49 * differences.rate_hz)
    octaves = np.arange(np.floor(np.log2(slowest_hz)), np.log2(fastest_hz))
    return map_octaves(differences, partial(_band, differences, spectra, padded), list(2.0**octaves))


def map_octaves(differences: Differences, work: Callable[[Item], Outcome], octaves: Sequence[Item]) -> list[Outcome]:
    """On all cores for a long record. The fastest octave is half of all the work, so it starts first."""
    if differences.values.shape[1] < _THREADED_SAMPLES:
        return [work(octave) for octave in octaves]
    return map_on_threads(work, octaves[::-1])[::-1]


def _band(differences: Differences, spectra: np.ndarray, padded: int, low_hz: float) -> Band:
    step_hz = differences.rate_hz / padded
    length = fft.next_fast_len(int(np.ceil(_RATE * low_hz / step_hz)))
    core = spectra[:, int(np.ceil(0.75 * low_hz / step_hz)) : int(np.ceil(2.5 * low_hz / step_hz))]
    ambient = np.maximum(_ambient(core, differences.values.shape[1] / padded), _ROUNDING)
    directions = _leading_directions(core * (1 / ambient[:, None]))

    # A cut at the Nyquist frequency would ring, so the spectrum fades out in its mirror image beyond.
    top = min(length, int(0.7 * padded))
    nyquist_hz = differences.rate_hz / 2
    flat_hz = (_FLAT[0] * low_hz, min(_FLAT[1] * low_hz, nyquist_hz))
    fade = np.sin(np.pi / 2 * np.interp(np.arange(top) * step_hz, [0, *flat_hz, top * step_hz], [0, 1, 1, 0])) ** 2
    mixer = directions.conj().T / ambient
    mirrored = mixer @ spectra[:, padded - top + 1 : padded - spectra.shape[1] + 1][:, ::-1].conj()
    mixed = np.hstack([mixer @ spectra[:, :top], mirrored]) * fade.astype(np.float32)
    rate_hz = length * step_hz
    samples = differences.values.shape[1]
    kept = int(np.ceil(length * samples / padded))
    components = fft.ifft(mixed, length)[:, :kept] * (2 * length / padded)

    edges = np.clip(np.round((np.arange(kept + 1) - 0.5) * padded / length), 0, samples).astype(int)
    measured = np.diff(differences.filled_so_far[edges]) <= 0.5 * np.diff(edges)
    time_s = differences.start_s + 0.5 / differences.rate_hz + np.arange(kept) / rate_hz
    rounding = differences.resolution / differences.scale * abs(differences.gain(low_hz))
    resolution = float(np.min(rounding / (ambient * np.linalg.norm(directions, axis=1) + 1e-30)))
    clearest = np.argsort(-(abs(directions) ** 2) @ np.mean(abs(components) ** 2, axis=1))
    return Band(low_hz, rate_hz, time_s, components, ambient, resolution, clearest, measured, flat_hz, nyquist_hz)


def _ambient(core: np.ndarray, unpadded_share: float) -> np.ndarray:
    """Each channel's median over frequency. In a short record one ringdown can lift that, so its quiet times cap it."""
    bins = core.shape[1]
    level = np.median(abs(core[:, :: 1 + bins // 512]), axis=1)
    if not _CAPPED_BINS[0] <= bins <= _CAPPED_BINS[1]:
        return level
    taper = np.sin(np.pi * (np.arange(bins) + 0.5) / bins).astype(np.float32)
    swings = np.sort(abs(fft.ifft(core * taper, norm="ortho"))[:, : int(bins * unpadded_share)])
    # For steady noise the level is about twice this quartile.
    return np.clip(4 * swings[:, swings.shape[1] // 4], 0.05 * level, level)


def _leading_directions(spectra: np.ndarray) -> np.ndarray:
    """The leading left singular vectors, by subspace iteration from a start that ignores the channels' order."""
    if min(spectra.shape) > 2 * COMPONENTS:
        # Chirps of unrelated rates stand in for random vectors.
        turns = np.outer(np.arange(spectra.shape[1]) ** 2, np.sqrt(np.arange(2 * COMPONENTS) + 0.3) / (2 * np.pi))
        basis = np.linalg.qr(spectra @ np.cos(2 * np.pi * (turns - np.rint(turns)).astype(np.float32)))[0]
        basis = np.linalg.qr(spectra @ (basis.conj().T @ spectra).conj().T)[0]
    else:
        basis = np.linalg.qr(spectra)[0] if len(spectra) > spectra.shape[1] else np.eye(len(spectra), dtype="F")
    reduced = (basis.conj().T @ spectra).astype(complex)
    energies, vectors = np.linalg.eigh(reduced @ reduced.conj().T)
    count = np.count_nonzero(energies[-COMPONENTS:] >= 1e-6 * energies[-1])
    return basis @ vectors[:, : -count - 1 : -1].astype(np.complex64)
