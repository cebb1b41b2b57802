"""The oscillation events in a recording, and the measurements of each."""

from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np
from scipy import fft

from engine.events.artefacts import is_staircase
from engine.events.bands import Band, map_octaves, split_bands
from engine.events.blocks import Block, cut_blocks
from engine.events.differences import Differences, checked_span, choose_rows, take_differences
from engine.events.grouping import leading_tracks, noise_energy, sizes_of
from engine.events.mode_fits import ModeFit, after_steps, fit_modes
from engine.events.noise_driven import noise_driven_mode
from engine.events.ringdowns import MOST_DAMPING_PERCENT, find_foretold, find_ringdowns
from engine.events.seams import Outline, Piece, join_pieces, noticeable
from engine.events.settings import FINDER
from engine.events.spectral_lines import HEALTHY_DAMPING, Seed, find_lines
from engine.events.swings import best_descriptions, find_swings
from engine.events.tracing import trace_all
from engine.events.tracks import Track
from engine.modes.esprit import damping_percent, detrend
from engine.recording import Quantity, Recording
from engine.signals.point_on_wave import fundamental_of
from engine.threads import one_blas_thread

LOWEST_HZ = 0.01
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
    # The largest on any channel, where 1 is large.
    size: float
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


@dataclass(frozen=True)
class Search:
    """A block, and what was found in it."""

    block: Block
    differences: Differences
    bands: list[Band]
    pieces: list[Piece[Event]]


def find_events(recording: Recording, low_hz: float = LOWEST_HZ, high_hz: float = np.inf) -> list[Event]:
    """The events of a prepared recording of any length from `low_hz` to `high_hz`, the strongest first.

    One that crosses blocks has its whole span, and is measured where it shows most.
    """
    rows = choose_rows(recording.channels)
    blocks = cut_blocks(recording, checked_span(recording, None, None), low_hz, high_hz)
    episodes = noticeable(list(join_pieces(piece for block in blocks for piece in search(block, rows).pieces)))
    return [replace(each.telling.content, start_s=each.start_s, end_s=each.end_s) for each in episodes]


@one_blas_thread()
def search(block: Block, rows: np.ndarray) -> Search:
    """Finds and measures the events on those rows of a block."""
    differences = take_differences(block.recording, rows)
    bands = split_bands(differences, *block.searched_hz)
    pieces = [Piece(_outline(block, event), event) for event in _events_in(differences, bands, *block.searched_hz)]
    own = [
        piece
        for piece in pieces
        if block.answers_for(piece.content.start_s, piece.content.end_s, piece.content.frequency_hz)
    ]
    return Search(block, differences, bands, own)


def _outline(block: Block, event: Event) -> Outline:
    differences, track = event.differences, event.track
    leeway_share = max(FINDER.blocks.same_frequency_share, 2 * event.damping_percent / 100 * track.is_broad)
    return Outline(
        start_s=event.start_s,
        end_s=event.end_s,
        frequency_hz=event.frequency_hz,
        leeway_hz=leeway_share * event.frequency_hz,
        size=event.size,
        cycles=track.at_peak_s * event.frequency_hz,
        in_megawatts=bool(differences.yardsticks.in_megawatts.any()),
        shows_start=event.start_s > differences.start_s,
        block=f"{block.place_s} {differences.rate_hz} {crc32(' '.join(c.name for c in differences.channels).encode())}",
    )


def _events_in(differences: Differences, bands: list[Band], low_hz: float, high_hz: float) -> list[Event]:
    mains_hz = fundamental_of(differences.recording)

    def wanted(frequency_hz: float) -> bool:
        return 0.98 * low_hz <= frequency_hz <= min(1.02 * high_hz, differences.rate_hz / 2)

    def is_real(track: Track) -> bool:
        if not wanted(track.frequency_hz) or (mains_hz and _is_multiple(track, mains_hz)):
            return False
        sizes, snr = sizes_of(differences, track), track.energy / noise_energy(differences, track)
        if not track.is_broad and not track.is_transient and snr.max() < 8:
            return False
        return bool(sizes.any()) and not track.is_ambient and not is_staircase(differences, track, int(sizes.argmax()))

    def finds_in(band: Band) -> tuple[list[Seed], list[Track]]:
        seeds = (
            []
            if band.is_noise
            else [*find_lines(band), *find_ringdowns(differences, band)] or find_foretold(differences, band)
        )
        return [seed for seed in seeds if wanted(seed.frequency_hz)], list(find_swings(differences, band))

    finds = map_octaves(differences, finds_in, bands)
    lines = list(filter(is_real, trace_all(differences, [seed for seeds, _ in finds for seed in seeds])))
    swings = list(filter(is_real, (swing for _, swings in finds for swing in swings)))
    measured: dict[Track, Event] = {}
    # A false track may have absorbed true ones, so grouping starts again without it.
    while True:
        leading = leading_tracks(differences, best_descriptions(differences, lines, swings))
        measured |= {track: _measure(differences, track) for track in leading if track not in measured}
        false = {track for track in leading if not _rings(measured[track]) or _is_switching(measured[track], mains_hz)}
        if not false:
            return [measured[track] for track in leading]
        lines, swings = ([track for track in tracks if track not in false] for tracks in (lines, swings))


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
    if event.track.is_broad and event.cycles > 2 * FINDER.swings.fewest_cycles:
        return True
    power = event.track.amplitude[event.track.span] ** 2
    if event.cycles * power.mean() ** 2 / np.mean(power**2) > 7:
        return event.track.is_broad or event.track.dies_away or event.damping_percent < 80 * HEALTHY_DAMPING
    if event.fit is None or event.cycles < 1.2:
        return False
    modes = event.fit.modes
    near = (abs(modes.frequency_hz / event.frequency_hz - 1) < 0.25) & (modes.damping_percent < MOST_DAMPING_PERCENT)
    # A pulse is fitted by a comb of weak, heavily damped terms.
    least = max(0.02, modes.residual_share, (max(event.damping_percent, 0) / 50) ** 2)
    return bool(modes.energy_share[near].sum() > least)


def _measure(differences: Differences, track: Track) -> Event:
    snr = track.energy / noise_energy(differences, track) * (abs(track.phasors) > differences.resolution)
    sizes = sizes_of(differences, track)
    rows = _telling_rows(differences, track, snr, sizes)
    cycle_s = 1 / track.frequency_hz
    start_s, onset_ratio = _onset(differences, track, rows)
    end_s = differences.end_s if track.span.stop == len(track.envelope) else track.end_s
    fit_start_s = after_steps(differences, start_s, 2 * cycle_s) + 0.2 * cycle_s
    beyond_s = max(0.5 * track.duration_s, 3 * cycle_s) if track.is_transient else -track.smoothing_s
    fit_end_s = end_s + beyond_s * (end_s < differences.end_s)
    fit = fit_modes(differences, rows, fit_start_s, fit_end_s, _SAMPLES_PER_CYCLE / cycle_s, lags=64)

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
        onset_ratio,
        fit,
        mode,
        harmonics,
    )


def _clear_rows(snr: np.ndarray) -> np.ndarray:
    """The channels on which the event stands out of the noise, the clearest first."""
    return np.argsort(-snr)[: np.count_nonzero(snr >= min(10, 0.1 * snr.max()))]


def _telling_rows(differences: Differences, track: Track, snr: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The largest swings in the quantity that swings most; then the clearest channels."""
    channels, quoted = differences.channels, int(np.argmax(sizes / differences.yardsticks.reluctance))
    kind = channels[quoted].quantity, channels[quoted].unit
    alike = [row for row in np.flatnonzero(sizes) if (channels[row].quantity, channels[row].unit) == kind]
    # Channels of no known quantity may each have their own unit.
    heights = sizes if kind[0] == Quantity.OTHER else abs(track.phasors)
    largest = sorted(alike, key=lambda row: -heights[row])
    return np.array(list(dict.fromkeys([*largest[:_LARGEST_CHANNELS], *_clear_rows(snr)[:_CLEAREST_CHANNELS]])))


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
