"""The oscillation events in a recording, and the measurements of each."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from engine.events.bands import Band, map_octaves, split_bands
from engine.events.differences import Differences, take_differences
from engine.events.grouping import leading_tracks, noise_energy
from engine.events.mode_fits import ModeFit, after_steps, fit_modes
from engine.events.ringdowns import MOST_DAMPING_PERCENT, find_foretold, find_ringdowns
from engine.events.spectral_lines import HEALTHY_DAMPING, Seed, find_lines
from engine.events.tracing import trace_all
from engine.events.tracks import Track
from engine.modes.esprit import damping_percent, detrend
from engine.recording import Quantity, Recording
from engine.signals.point_on_wave import fundamental_of
from engine.threads import one_blas_thread

LOWEST_HZ = 0.01
MOST_EVENTS = 25
HIGHEST_HARMONIC = 7

_CLEAREST_CHANNELS = 10
_LARGEST_CHANNELS = 6
_SAMPLES_PER_CYCLE = 16
# The least rise in power that marks the moment of a sudden start.
_SUDDEN = 8
# Of the mains: how long a fault and the demodulator's response to it may last.
_SWITCHING_CYCLES = 18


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
    # The channels that it was measured on. The first is the one to quote.
    rows: np.ndarray
    # The rise in power at the start, where that is sudden; else 1.
    onset_ratio: float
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


@one_blas_thread()
def find_events(recording: Recording, low_hz: float = LOWEST_HZ, high_hz: float = np.inf) -> list[Event]:
    """The events in a prepared recording, the strongest first."""
    differences = take_differences(recording)
    return events_in(differences, split_bands(differences, low_hz, high_hz), low_hz, high_hz)


def events_in(differences: Differences, bands: list[Band], low_hz: float, high_hz: float) -> list[Event]:
    def wanted(frequency_hz: float) -> bool:
        return 0.98 * low_hz <= frequency_hz <= min(1.02 * high_hz, differences.rate_hz / 2)

    def seeds_in(band: Band) -> list[Seed]:
        return [*find_lines(band), *find_ringdowns(differences, band)] or list(find_foretold(differences, band))

    seeds = [seed for found in map_octaves(differences, seeds_in, bands) for seed in found if wanted(seed.frequency_hz)]
    tracks = [track for track in trace_all(differences, seeds) if wanted(track.frequency_hz)]
    if mains_hz := fundamental_of(differences.recording):
        tracks = [track for track in tracks if not _is_multiple(track, mains_hz)]
    measured: dict[Track, Event] = {}
    # A false track may have absorbed true ones, so grouping starts again without it.
    while True:
        leading = leading_tracks(differences, tracks)[:MOST_EVENTS]
        measured |= {track: _measure(differences, track) for track in leading if track not in measured}
        false = {track for track in leading if not _rings(measured[track]) or _is_switching(measured[track], mains_hz)}
        if not false:
            return [measured[track] for track in leading]
        tracks = [track for track in tracks if track not in false]


def _is_multiple(track: Track, mains_hz: float) -> bool:
    """The mains and its harmonics ripple through a point-on-wave record, and are no oscillation of the grid."""
    order = round(track.frequency_hz / mains_hz)
    return order > 0 and abs(track.frequency_hz - order * mains_hz) < max(0.005 * mains_hz, 0.3 / track.duration_s)


def _is_switching(event: Event, mains_hz: float | None) -> bool:
    """A fault or a restrike rings briefly in the demodulator. So brief an event must be one clean mode to count."""
    if not mains_hz or event.frequency_hz > 2 * mains_hz or event.end_s - event.start_s > _SWITCHING_CYCLES / mains_hz:
        return False
    if event.fit is None or event.mode is None:
        return True
    return bool(event.fit.modes.energy_share[event.mode] < 0.5 or event.fit.modes.residual_share > 0.01)


def _rings(event: Event) -> bool:
    """Filters ring at any sharp corner, so a few cycles count only if TLS-ESPRIT sees them too.

    Many cycles count unless they are a healthy mode in noise that grew louder.
    """
    power = event.track.amplitude[event.track.span] ** 2
    if event.cycles * power.mean() ** 2 / np.mean(power**2) > 7:
        return event.track.dies_away or event.damping_percent < 80 * HEALTHY_DAMPING
    if event.fit is None or event.cycles < 1.2:
        return False
    modes = event.fit.modes
    near = (abs(modes.frequency_hz / event.frequency_hz - 1) < 0.25) & (modes.damping_percent < MOST_DAMPING_PERCENT)
    # A pulse is fitted by a comb of weak, heavily damped terms.
    least = max(0.02, modes.residual_share, (max(event.damping_percent, 0) / 50) ** 2)
    return bool(modes.energy_share[near].sum() > least)


def _measure(differences: Differences, track: Track) -> Event:
    snr = track.energy / noise_energy(differences, track) * (abs(track.phasors) > differences.resolution)
    rows = _telling_rows(differences, track, snr)
    cycle_s = 1 / track.frequency_hz
    start_s, onset_ratio = _onset(differences, track, rows)
    end_s = differences.end_s if track.span.stop == len(track.envelope) else track.end_s
    fit_start_s = after_steps(differences, start_s, 2 * cycle_s) + 0.2 * cycle_s
    beyond_s = max(0.5 * track.duration_s, 3 * cycle_s) if track.is_transient else -track.smoothing_s
    fit_end_s = end_s + beyond_s * (end_s < differences.end_s)
    fit = fit_modes(differences, rows, fit_start_s, fit_end_s, _SAMPLES_PER_CYCLE / cycle_s, lags=64)

    frequency_hz, phasors = track.frequency_hz, track.phasors
    fading_per_s = _fading_per_s(track)
    damping = float(damping_percent(frequency_hz, fading_per_s or -np.median(track.rates.real)))
    mode = None if fit is None or fading_per_s else _own_mode(fit, track)
    if fit is not None and mode is not None:
        frequency_hz, damping = float(fit.modes.frequency_hz[mode]), float(fit.modes.damping_percent[mode])
        if track.is_transient and damping > 0:
            # The track's smoothing rounds off a ringdown's first peak.
            phasors = phasors * np.clip(abs(fit.modes.phasor[0, mode]) / (abs(phasors[rows[0]]) + 1e-300), 1, 3)
    harmonics = _harmonics(differences, track, rows)
    return Event(
        differences, track, start_s, end_s, frequency_hz, damping, phasors, snr, rows, onset_ratio, fit, mode, harmonics
    )


def _clear_rows(snr: np.ndarray) -> np.ndarray:
    """The channels on which the event stands out of the noise, the clearest first."""
    return np.argsort(-snr)[: np.count_nonzero(snr >= min(10, 0.1 * snr.max()))]


def _telling_rows(differences: Differences, track: Track, snr: np.ndarray) -> np.ndarray:
    """The largest swings in active power, or else in the clearest channel's quantity; then the clearest channels."""
    kinds = [(channel.quantity, channel.unit) for channel in differences.channels]
    clear = _clear_rows(snr)
    kind = next((kinds[row] for row in clear if kinds[row][0] == Quantity.ACTIVE_POWER), kinds[clear[0]])
    largest = sorted((row for row in clear if kinds[row] == kind), key=lambda row: -abs(track.phasors[row]))
    return np.array(list(dict.fromkeys([*largest[:_LARGEST_CHANNELS], *clear[:_CLEAREST_CHANNELS]])))


def _onset(differences: Differences, track: Track, rows: np.ndarray) -> tuple[float, float]:
    """The start and the rise in power there. A sudden start is placed by the AIC picker of seismology."""
    start_s = differences.start_s if track.span.start == 0 else track.start_s
    reach_s = 2 * track.smoothing_s + 1 / track.frequency_hz
    excerpt = differences.excerpt(
        rows, start_s - 2 * reach_s, min(start_s + reach_s, track.end_s), _SAMPLES_PER_CYCLE * track.frequency_hz
    )
    if len(excerpt.time_s) < 10:
        return start_s, 1.0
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
    return (float(excerpt.time_s[split[best]]), ratio) if ratio > _SUDDEN else (start_s, 1.0)


def _fading_per_s(track: Track) -> float | None:
    """A mode that noise keeps alive has no trend, but forgets its phase at the rate at which it would decay."""
    amplitude, lag = track.amplitude[track.span], int(3 * track.smoothing_s * track.band.rate_hz)
    steps = np.diff((amplitude > amplitude.mean()).astype(int))
    if amplitude.std() < 0.33 * amplitude.mean() or np.count_nonzero(steps > 0) < 4 or len(amplitude) < 12 * lag:
        return None
    spectrum = abs(fft.fft(amplitude * np.exp(1j * track.phase[track.span]), 2 * len(amplitude))) ** 2
    memory = abs(fft.ifft(spectrum))[lag : len(amplitude) // 5]
    halved = np.flatnonzero(memory < memory[0] / 2)
    return float(np.log(2) * track.band.rate_hz / halved[0]) if len(halved) else None


def _own_mode(fit: ModeFit, track: Track) -> int | None:
    """The one mode that accounts for the track, if there is one: a drifting or modulated line takes several."""
    modes = fit.modes
    width_hz = 0.25 * track.frequency_hz if track.is_transient else 1 / (2 * np.pi * track.smoothing_s)
    rings = abs(modes.damping_percent) < MOST_DAMPING_PERCENT
    near = np.flatnonzero(rings & (abs(modes.frequency_hz - track.frequency_hz) < width_hz))
    if not len(near):
        return None
    if track.is_transient:
        return int(near[0])
    alone = modes.energy_share[near[0]] > 0.9 * modes.energy_share[near].sum()
    agrees = abs(modes.frequency_hz[near[0]] - track.frequency_hz) * track.duration_s < 0.3
    growth = abs(np.median(track.rates.real) + modes.decay_per_s[near[0]]) * track.duration_s
    return int(near[0]) if alone and agrees and (growth < 0.5 or modes.residual_share < 0.01) else None


def _harmonics(differences: Differences, track: Track, rows: np.ndarray) -> dict[int, np.ndarray]:
    """What keeps in step with multiples of the fundamental's phase, around its peak."""
    half_s = 40 / track.frequency_hz
    middle_s = np.clip(track.peak_s, track.start_s + half_s, max(track.end_s - half_s, track.start_s + half_s))
    start_s, end_s = middle_s - half_s, min(middle_s + half_s, track.end_s)
    excerpt = differences.excerpt(rows, start_s, end_s, _SAMPLES_PER_CYCLE * track.frequency_hz)
    cycles = (end_s - start_s) * track.frequency_hz
    if cycles < 4:
        return {}
    orders = np.arange(1, min(HIGHEST_HARMONIC, max(int(0.49 * excerpt.rate_hz / track.frequency_hz), 1)) + 1)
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
    clear = (heights > 4.5 * noise) & (heights > 1.3 * spectra[..., [1, -1]].max(axis=2)) & (ratios > 0.005)
    return {int(order): ratios[:, order - 1] for order in orders[1:] if clear[:, order - 1].mean() >= 0.25}
