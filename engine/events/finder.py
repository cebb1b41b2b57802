"""The oscillation events in a recording of any length, found block by block by their shape and by their size."""

from dataclasses import dataclass, replace
from itertools import chain
from zlib import crc32

import numpy as np

from engine.events.artefacts import is_staircase
from engine.events.bands import Band, map_octaves, split_bands
from engine.events.blocks import Block, cut_blocks
from engine.events.differences import Differences, checked_span, choose_rows, take_differences
from engine.events.grouping import leading_tracks, noise_energy, sizes_of
from engine.events.measuring import Event, measure
from engine.events.ringdowns import find_foretold, find_ringdowns
from engine.events.seams import Outline, Piece, join_pieces, noticeable
from engine.events.settings import FINDER
from engine.events.spectral_lines import Seed, find_lines
from engine.events.swings import best_descriptions, find_swings
from engine.events.tracing import trace_all
from engine.events.tracks import Track
from engine.recording import Recording
from engine.signals.point_on_wave import fundamental_of
from engine.threads import one_blas_thread

_LINES = FINDER.lines
_MEASURING = FINDER.measuring
_RINGDOWNS = FINDER.ringdowns
LOWEST_HZ = 0.01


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
    pieces = [
        Piece(piece.outline, replace(piece.content, differences=piece.content.differences.emptied(recording)))
        for block in blocks
        for piece in search(block, rows).pieces
    ]
    episodes = noticeable(list(join_pieces(pieces)))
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
        sizes = sizes_of(differences, track)
        if not (track.is_broad or track.is_transient or _stands_out(differences, track)):
            return False
        return bool(sizes.any()) and not track.is_ambient and not is_staircase(differences, track, int(sizes.argmax()))

    def seeds_in(band: Band) -> list[Seed]:
        return [*find_lines(band), *find_ringdowns(differences, band)] or list(find_foretold(differences, band))

    seeds = chain(*map_octaves(differences, seeds_in, [band for band in bands if not band.is_noise]))
    lines = list(filter(is_real, trace_all(differences, [seed for seed in seeds if wanted(seed.frequency_hz)])))
    swings = list(filter(is_real, (swing for band in bands for swing in find_swings(differences, band, lines))))
    measured: dict[Track, Event] = {}
    # A false track may have absorbed true ones, so grouping starts again without it.
    while True:
        leading = leading_tracks(differences, best_descriptions(differences, lines, swings))
        measured |= {track: measure(differences, track) for track in leading if track not in measured}
        false = {track for track in leading if not _rings(measured[track]) or _is_switching(measured[track], mains_hz)}
        if not false:
            return [measured[track] for track in leading]
        lines, swings = ([track for track in tracks if track not in false] for tracks in (lines, swings))


def _stands_out(differences: Differences, track: Track) -> bool:
    """Whether a line is more than the best that noise would give among so many samples and channels."""
    snr = track.energy / noise_energy(differences, track)
    by_chance = _LINES.chance_snr_ratio * np.log(differences.values.size)
    pooled = snr.sum() - _LINES.chance_snr_ratio * len(snr)
    return bool(snr.max() > by_chance or (snr.max() > _LINES.least_snr and pooled > by_chance))


def _is_multiple(track: Track, mains_hz: float) -> bool:
    """The mains and its harmonics ripple through a point-on-wave record, and are no oscillation of the grid."""
    order = round(track.frequency_hz / mains_hz)
    return order > 0 and abs(track.frequency_hz - order * mains_hz) < max(
        _MEASURING.mains_share * mains_hz, _MEASURING.slip_cycles / track.duration_s
    )


def _is_switching(event: Event, mains_hz: float | None) -> bool:
    """A fault or a restrike rings briefly in the demodulator. So brief an event must be one clean mode to count."""
    if (
        not mains_hz
        or (event.frequency_hz > 2 * mains_hz and not event.track.is_broad)
        or event.end_s - event.start_s > _MEASURING.switching_cycles / mains_hz
    ):
        return False
    if event.fit is None or event.mode is None:
        return True
    return bool(
        event.fit.modes.energy_share[event.mode] < _MEASURING.switching_mode_share
        or event.fit.modes.residual_share > _MEASURING.clean_residual_share
    )


def _rings(event: Event) -> bool:
    """Filters ring at any sharp corner, so a few cycles count only if TLS-ESPRIT sees them too.

    Many cycles count unless they are a healthy mode in noise that grew louder.
    """
    if event.track.is_broad and event.cycles > 2 * FINDER.swings.fewest_cycles:
        return True
    power = event.track.amplitude[event.track.span] ** 2
    if event.cycles * power.mean() ** 2 / np.mean(power**2) > _RINGDOWNS.sure_cycles:
        return (
            event.track.is_broad
            or event.track.dies_away
            or event.damping_percent < _RINGDOWNS.most_lasting_damping_percent
        )
    if event.fit is None or event.cycles < _RINGDOWNS.fewest_fitted_cycles:
        return False
    modes = event.fit.modes
    near = (abs(modes.frequency_hz / event.frequency_hz - 1) < _RINGDOWNS.near_share) & (
        modes.damping_percent < _RINGDOWNS.most_damping_percent
    )
    # A pulse is fitted by a comb of weak, heavily damped terms.
    least = max(
        _RINGDOWNS.least_ringing_share,
        modes.residual_share,
        (max(event.damping_percent, 0) / _RINGDOWNS.pulse_damping_percent) ** 2,
    )
    return bool(modes.energy_share[near].sum() > least)
