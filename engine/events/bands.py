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
from engine.events.settings import FINDER
from engine.signals.ranks import median
from engine.threads import CORES, Item, Outcome, map_on_threads

_BANDS = FINDER.bands
# In multiples of the octave's lower edge: the sample rate, and the range that passes unchanged.
_RATE = 4
_FLAT = (0.3, 3.2)
_CORE = (0.75, 2.5)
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
    # The few channels that swing most in this octave for their yardsticks, and the analytic signals of their
    # differences. Unlike the components, these do not depend on how a swing compares with the noise.
    largest: np.ndarray
    largest_signals: np.ndarray
    # Whether the octave holds nothing but each channel's own noise.
    is_noise: bool

    @property
    def high_hz(self) -> float:
        return min(2 * self.low_hz, self.flat_hz[1])

    def around(self, time_s: float, reach_s: float) -> Self:
        """The stretch of it that lies within reach of a moment."""
        part = slice(*np.searchsorted(self.time_s, [time_s - reach_s, time_s + reach_s]))
        return replace(
            self,
            time_s=self.time_s[part],
            components=self.components[:, part],
            measured=self.measured[part],
            largest_signals=self.largest_signals[:, part],
        )


def split_bands(differences: Differences, low_hz: float, high_hz: float) -> list[Band]:
    samples = differences.values.shape[1]
    # The padding keeps the end of the record from ringing into its start.
    padded = fft.next_fast_len(int(1.25 * samples), real=True)
    spectra = fft.rfft(differences.values, padded, workers=CORES)
    slowest_hz = max(low_hz, 2 * _BANDS.fewest_cycles * differences.rate_hz / samples)
    fastest_hz = min(high_hz, _BANDS.highest_rate_share * differences.rate_hz)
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
    core = spectra[:, int(np.ceil(_CORE[0] * low_hz / step_hz)) : int(np.ceil(_CORE[1] * low_hz / step_hz))]
    ambient = np.maximum(_ambient(core, differences.values.shape[1] / padded), _ROUNDING)
    directions, is_noise = _leading_directions(_whitened(core, ambient), differences.values.shape[1] / padded)

    # A cut at the Nyquist frequency would ring, so the spectrum fades out in its mirror image beyond.
    top = min(length, int(0.7 * padded))
    nyquist_hz = differences.rate_hz / 2
    flat_hz = (_FLAT[0] * low_hz, min(_FLAT[1] * low_hz, nyquist_hz))
    fade = np.sin(np.pi / 2 * np.interp(np.arange(top) * step_hz, [0, *flat_hz, top * step_hz], [0, 1, 1, 0])) ** 2
    largest = _largest(differences, core, ambient, low_hz)
    picks = np.zeros((len(largest), len(spectra)), np.float32)
    picks[np.arange(len(largest)), largest] = 1
    mixer = np.vstack([directions.conj().T / ambient, picks])
    mirrored = mixer @ spectra[:, padded - top + 1 : padded - spectra.shape[1] + 1][:, ::-1].conj()
    mixed = np.hstack([mixer @ spectra[:, :top], mirrored]) * fade.astype(np.float32)
    rate_hz = length * step_hz
    samples = differences.values.shape[1]
    kept = int(np.ceil(length * samples / padded))
    components, signals = np.split(fft.ifft(mixed, length)[:, :kept] * (2 * length / padded), [-len(largest)])

    edges = np.clip(np.round((np.arange(kept + 1) - 0.5) * padded / length), 0, samples).astype(int)
    measured = np.diff(differences.filled_so_far[edges]) <= 0.5 * np.diff(edges)
    time_s = differences.start_s + 0.5 / differences.rate_hz + np.arange(kept) / rate_hz
    rounding = differences.resolution / differences.scale * abs(differences.gain(low_hz))
    resolution = float(np.min(rounding / (ambient * np.linalg.norm(directions, axis=1) + 1e-30)))
    clearest = np.argsort(-(abs(directions) ** 2) @ np.mean(abs(components) ** 2, axis=1))
    return Band(
        low_hz,
        rate_hz,
        time_s,
        components,
        ambient,
        resolution,
        clearest,
        measured,
        flat_hz,
        nyquist_hz,
        largest,
        signals,
        is_noise,
    )


def _largest(differences: Differences, core: np.ndarray, ambient: np.ndarray, low_hz: float) -> np.ndarray:
    """Half by all their energy, and half by what of it rises above an even spectrum, which meters' noise does not."""
    energy = np.vecdot(core, core).real
    weight = (differences.scale / differences.yardsticks.large_rms(low_hz)) ** 2 * (differences.yardsticks.most > 1)
    peaked = energy - core.shape[1] * ambient**2 / np.log(2)
    half = FINDER.swings.channels // 2
    return np.unique([np.argsort(-weight * each)[:half] for each in (energy, peaked)])


def _ambient(core: np.ndarray, unpadded_share: float) -> np.ndarray:
    """Each channel's median over frequency. In a short record one ringdown can lift that, so its quiet times cap it."""
    bins = core.shape[1]
    level = median(abs(core[:, :: 1 + bins // 512]))
    if not _CAPPED_BINS[0] <= bins <= _CAPPED_BINS[1]:
        return level
    taper = np.sin(np.pi * (np.arange(bins) + 0.5) / bins).astype(np.float32)
    swings = np.sort(abs(fft.ifft(core * taper, norm="ortho"))[:, : int(bins * unpadded_share)])
    # For steady noise the level is about twice this quartile.
    return np.clip(
        _BANDS.quiet_quartile_ratio * swings[:, swings.shape[1] // 4], _BANDS.least_ambient_share * level, level
    )


def _whitened(core: np.ndarray, ambient: np.ndarray) -> np.ndarray:
    """With each channel's level, and the slope across the octave that they share, divided out."""
    bins = core.shape[1]
    if len(core) <= 2 * _BANDS.components or bins < 3:
        return core * (1 / ambient[:, None])
    places = np.linspace(_CORE[0], _CORE[1], bins, dtype=np.float32)
    thirds = slice(0, bins // 3, 1 + bins // 96), slice(bins - bins // 3, bins, 1 + bins // 96)
    lower, upper = (median((abs(core[:, third]) / ambient[:, None]).ravel()) + 1e-20 for third in thirds)
    exponent = np.log(upper / lower) / np.log(places[thirds[1]].mean() / places[thirds[0]].mean())
    return core * np.outer(1 / ambient, (places / places.mean()) ** -np.float32(exponent.clip(-1, 1)))


def _leading_directions(spectra: np.ndarray, independent_share: float) -> tuple[np.ndarray, bool]:
    """The leading left singular vectors, and whether even the first is only noise.

    Subspace iteration finds them, from a start that ignores the channels' order.
    """
    if min(spectra.shape) > 2 * _BANDS.components:
        # Chirps of unrelated rates stand in for random vectors.
        turns = np.outer(
            np.arange(spectra.shape[1]) ** 2, np.sqrt(np.arange(2 * _BANDS.components) + 0.3) / (2 * np.pi)
        )
        basis = np.linalg.qr(spectra @ np.cos(2 * np.pi * (turns - np.rint(turns)).astype(np.float32)))[0]
        basis = np.linalg.qr(spectra @ (basis.conj().T @ spectra).conj().T)[0]
    else:
        basis = np.linalg.qr(spectra)[0] if len(spectra) > spectra.shape[1] else np.eye(len(spectra), dtype="F")
    reduced = (basis.conj().T @ spectra).astype(complex)
    energies, vectors = np.linalg.eigh(reduced @ reduced.conj().T)
    energies, vectors = energies[::-1][: _BANDS.components], vectors[:, ::-1]
    count = int(np.sum(energies >= _BANDS.least_component_power_share * energies[0]))
    if len(spectra) > 2 * _BANDS.components:
        total = float(np.vecdot(spectra, spectra).real.sum(dtype=float))
        count = min(count, _above_noise(energies, total, len(spectra), independent_share * spectra.shape[1]))
    return basis @ vectors[:, : max(count, 1)].astype(np.complex64), not count


def _above_noise(energies: np.ndarray, total: float, channels: int, bins: float) -> int:
    """How many of the largest eigenvalues lie beyond the Marchenko-Pastur edge of those after them.

    Among many channels of noise some combination always stands out, and it would pass for a line.
    """
    # The rest must hold enough to give the noise.
    energies = energies[: max(int(bins / 2), 1)]
    taken = np.arange(1, len(energies) + 1)
    noise = np.maximum(total - np.cumsum(energies), 0) / ((channels - taken) * np.maximum(bins - taken, 0.5))
    edge = noise * (np.sqrt(channels - taken + 1) + np.sqrt(np.maximum(bins - taken + 1, 1))) ** 2
    return int(taken[energies > (1 + 1 / np.sqrt(bins)) * edge].max(initial=0))
