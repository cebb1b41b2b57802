"""From a track to an event: its start, frequency, damping, size and harmonics."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from engine.events.differences import Differences
from engine.events.grouping import noise_energy, sizes_of
from engine.events.mode_fits import ModeFit, after_steps, fit_modes
from engine.events.noise_driven import noise_driven_mode
from engine.events.settings import FINDER
from engine.events.tracks import Track
from engine.modes.esprit import damping_percent, detrend
from engine.recording import Quantity

_MEASURING = FINDER.measuring
_RINGDOWNS = FINDER.ringdowns


@dataclass(frozen=True)
class Event:
    differences: Differences
    track: Track
    start_s: float
    end_s: float
    frequency_hz: float
    damping_percent: float
    # Each channel's complex amplitude at the peak, and its energy as a multiple of the ambient noise's.
    phasors: np.ndarray
    snr: np.ndarray
    # The largest on any channel, where 1 is large.
    size: float
    # The channels that it was measured on. The first is the one to quote.
    rows: np.ndarray
    fit: ModeFit | None
    # Which of the fit's modes is this oscillation.
    mode: int | None
    # Each order that stands out of the noise, with its amplitude over the fundamental's on each of `rows`.
    harmonics: dict[int, np.ndarray]

    @property
    def cycles(self) -> float:
        return (self.end_s - self.start_s) * self.frequency_hz

    @property
    def clear_rows(self) -> np.ndarray:
        return _clear_rows(self.snr)


def measure(differences: Differences, track: Track) -> Event:
    snr = track.energy / noise_energy(differences, track) * (abs(track.phasors) > differences.resolution)
    sizes = sizes_of(differences, track)
    rows = _telling_rows(differences, track, snr, sizes)
    cycle_s = 1 / track.frequency_hz
    start_s = _onset(differences, track, rows)
    end_s = differences.end_s if track.span.stop == len(track.envelope) else track.end_s
    fit_start_s = after_steps(differences, start_s, 2 * cycle_s) + 0.2 * cycle_s
    beyond_s = max(0.5 * track.duration_s, 3 * cycle_s) if track.is_transient else -track.smoothing_s
    fit_end_s = end_s + beyond_s * (end_s < differences.end_s)
    fit = fit_modes(differences, rows, fit_start_s, fit_end_s, _MEASURING.samples_per_cycle / cycle_s, lags=64)

    frequency_hz, phasors = track.frequency_hz, track.phasors
    damping = float(damping_percent(frequency_hz, -np.median(track.rates.real)))
    if driven := noise_driven_mode(differences, track, rows[0]):
        frequency_hz, damping = driven
    mode = None if fit is None or driven else _own_mode(fit, track)
    if fit is not None and mode is not None:
        frequency_hz, damping = float(fit.modes.frequency_hz[mode]), float(fit.modes.damping_percent[mode])
        if track.is_transient and damping > 0:
            # The track's smoothing rounds off a ringdown's first peak.
            phasors = phasors * np.clip(abs(fit.modes.phasor[0, mode]) / (abs(phasors[rows[0]]) + 1e-300), 1, 3)
    harmonics = _harmonics(differences, track, rows)
    size = float(sizes.max() * abs(phasors[rows[0]] / track.phasors[rows[0]]))
    return Event(
        differences,
        track,
        start_s,
        end_s,
        frequency_hz,
        damping,
        phasors,
        snr,
        size,
        rows,
        fit,
        mode,
        harmonics,
    )


def _clear_rows(snr: np.ndarray) -> np.ndarray:
    """The channels on which the event stands out of the noise, the clearest first."""
    return np.argsort(-snr)[
        : np.count_nonzero(snr >= min(_MEASURING.clear_snr, _MEASURING.clear_snr_share * snr.max()))
    ]


def _telling_rows(differences: Differences, track: Track, snr: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The largest swings in the quantity that swings most; then the clearest channels."""
    channels, quoted = differences.channels, int(np.argmax(sizes / differences.yardsticks.reluctance))
    kind = channels[quoted].quantity, channels[quoted].unit
    alike = [row for row in np.flatnonzero(sizes) if (channels[row].quantity, channels[row].unit) == kind]
    # Channels of no known quantity may each have their own unit.
    heights = sizes if kind[0] == Quantity.OTHER else abs(track.phasors)
    largest = sorted(alike, key=lambda row: -heights[row])
    return np.array(
        list(
            dict.fromkeys([*largest[: _MEASURING.largest_channels], *_clear_rows(snr)[: _MEASURING.clearest_channels]])
        )
    )


def _onset(differences: Differences, track: Track, rows: np.ndarray) -> float:
    """The start. A sudden start is placed by the AIC picker of seismology."""
    start_s = differences.start_s if track.span.start == 0 else track.start_s
    reach_s = 2 * track.smoothing_s + 1 / track.frequency_hz
    excerpt = differences.excerpt(
        rows,
        start_s - 2 * reach_s,
        min(start_s + reach_s, track.end_s),
        _MEASURING.samples_per_cycle * track.frequency_hz,
    )
    if len(excerpt.time_s) < 10:
        return start_s
    change = np.diff(excerpt.values)
    power = (change**2 / (np.mean(change**2, axis=1, keepdims=True) + 1e-300)).mean(axis=0) + 1e-5
    split = np.arange(2, len(power) - 2)
    before = np.cumsum(power)[split - 1] / split
    after = (power.sum() - before * split) / (len(power) - split)
    best = np.argmin(split * np.log(before) + (len(power) - split) * np.log(after))
    # Part of every cycle of a steady wave is quiet, so the same part of a later cycle must be loud.
    cycle = excerpt.rate_hz / track.frequency_hz
    later = power[round(np.ceil(split[best] / cycle) * cycle) :][: split[best]]
    ratio = float(min(after[best], 2 * later.mean() if len(later) else np.inf) / before[best])
    return float(excerpt.time_s[split[best]]) if ratio > _MEASURING.sudden_power_ratio else start_s


def _own_mode(fit: ModeFit, track: Track) -> int | None:
    """The one mode that accounts for the track, if there is one: a drifting or modulated line takes several."""
    modes = fit.modes
    width_hz = _RINGDOWNS.near_share * track.frequency_hz if track.is_transient else 1 / (2 * np.pi * track.smoothing_s)
    rings = abs(modes.damping_percent) < _RINGDOWNS.most_damping_percent
    near = np.flatnonzero(rings & (abs(modes.frequency_hz - track.frequency_hz) < width_hz))
    if not len(near):
        return None
    if track.is_transient:
        return int(near[0])
    alone = modes.energy_share[near[0]] > _MEASURING.lone_mode_share * modes.energy_share[near].sum()
    agrees = abs(modes.frequency_hz[near[0]] - track.frequency_hz) * track.duration_s < _MEASURING.slip_cycles
    growth = abs(np.median(track.rates.real) + modes.decay_per_s[near[0]]) * track.duration_s
    return (
        int(near[0])
        if alone
        and agrees
        and (growth < _MEASURING.growth_nepers or modes.residual_share < _MEASURING.clean_residual_share)
        else None
    )


def _harmonics(differences: Differences, track: Track, rows: np.ndarray) -> dict[int, np.ndarray]:
    """What keeps in step with multiples of the fundamental's phase, around its peak."""
    half_s = _MEASURING.harmonic_reach_cycles / track.frequency_hz
    middle_s = np.clip(track.peak_s, track.start_s + half_s, max(track.end_s - half_s, track.start_s + half_s))
    start_s, end_s = middle_s - half_s, min(middle_s + half_s, track.end_s)
    excerpt = differences.excerpt(rows, start_s, end_s, _MEASURING.samples_per_cycle * track.frequency_hz)
    cycles = (end_s - start_s) * track.frequency_hz
    if cycles < _MEASURING.fewest_harmonic_cycles:
        return {}
    orders = np.arange(
        1, min(_MEASURING.highest_harmonic, max(int(0.49 * excerpt.rate_hz / track.frequency_hz), 1)) + 1
    )
    phase = np.interp(excerpt.time_s, track.band.time_s, track.phase)
    taper = np.hanning(len(phase))
    turned = (detrend(excerpt.values) * taper)[:, None] * np.exp(-1j * np.outer(orders, phase))
    spectra = abs(fft.fft(turned.astype(np.complex64)))
    beside = np.arange(2, int(np.clip(cycles / 2, 4, 10)))
    heights, noise = spectra[..., 0], np.median(spectra[..., np.r_[beside, -beside]], axis=2)
    averaging = np.sinc(orders * track.frequency_hz / excerpt.rate_hz) / np.sinc(
        orders * track.frequency_hz / differences.rate_hz
    )
    ratios = heights / averaging / (heights[:, :1] / averaging[0] + 1e-300)
    # A line that merely lies near a harmonic spills as much into the next bin.
    clear = (
        (heights > _MEASURING.harmonic_noise_ratio * noise)
        & (heights > _MEASURING.harmonic_neighbour_ratio * spectra[..., [1, -1]].max(axis=2))
        & (ratios > _MEASURING.least_harmonic_share)
    )
    return {
        int(order): ratios[:, order - 1]
        for order in orders[1:]
        if clear[:, order - 1].mean() >= _MEASURING.harmonic_channel_share
    }
