"""Which tracks are one event: a fundamental and its harmonics, or the several modes that one disturbance sets off."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.events.artefacts import switched_off
from engine.events.differences import Differences
from engine.events.settings import FINDER
from engine.events.sizes import POWERS
from engine.events.tracks import Track

_GROUPING = FINDER.grouping
_TRACKS = FINDER.tracks


@dataclass
class _Group:
    track: Track
    # For each channel, the track's share of all the oscillation there.
    shares: np.ndarray
    strength: float
    size: float
    reached: np.ndarray

    @property
    def weight(self) -> float:
        """Of the modes that one disturbance sets off, those that ring longest matter most."""
        return self.strength * self.track.duration_s**0.5

    def dwarfs(self, other: "_Group", times: float) -> bool:
        own = other.shares * other.reached
        return bool(own @ self.shares > times * (own @ own))


def leading_tracks(differences: Differences, tracks: list[Track]) -> list[Track]:
    """One track for each event, the strongest first."""
    if len(tracks) < 2:
        return tracks
    energies = np.array([track.energy for track in tracks])
    clear = energies > _GROUPING.clear_snr * np.array([noise_energy(differences, track) for track in tracks])
    heights = np.max([abs(track.phasors) for track in tracks], axis=0) / differences.spread
    # Channels that show no track clearly have no say, and neither do ripples on a far larger movement.
    say = (clear.any(axis=0) + 0.01) * heights**2 / (heights**2 + _GROUPING.ripple_share**2)
    shares = say * energies / (energies.sum(axis=0) + 1e-300)
    sizes = [sizes_of(differences, track).max() for track in tracks]
    # Powers are what operators compare; without them every channel counts alike.
    has_powers = any(channel.quantity in POWERS for channel in differences.channels)
    strengths = np.square(sizes) * [track.at_peak_s for track in tracks] if has_powers else shares.sum(axis=1)
    groups = list(map(_Group, tracks, shares, strengths, sizes, (_reached(differences, track) for track in tracks)))

    groups.sort(
        key=lambda group: -group.shares.sum() * (1 if group.track.in_own_octave else _GROUPING.other_octave_share)
    )
    groups = _absorb(groups, _repeats)
    groups = _absorb(sorted(groups, key=lambda group: group.track.frequency_hz), _is_harmonic)
    groups = _absorb(sorted(groups, key=lambda group: (group.track.is_transient, -group.weight)), _is_set_off)
    groups = _absorb(sorted(groups, key=lambda group: -group.strength), _is_set_off)
    return [group.track for group in groups]


def _reached(differences: Differences, track: Track) -> np.ndarray:
    """The channels on which the track's size is more than noise."""
    snr = track.energy / noise_energy(differences, track)
    reached = snr >= min(_GROUPING.reached_snr, snr.max())
    # A broad swing is its own channel's ambient level.
    reached[track.band.largest] |= track.is_broad
    return reached


def sizes_of(differences: Differences, track: Track) -> np.ndarray:
    """Its size on each channel; zero where that is mere noise or rounding, or the channel is switched off."""
    counts = _reached(differences, track) & (abs(track.phasors) > differences.resolution)
    counts &= (track.frequency_hz <= differences.highest_hz) & ~switched_off(differences, track.start_s, track.end_s)
    return counts * differences.yardsticks.sizes(track.phasors, track.frequency_hz)


def noise_energy(differences: Differences, track: Track) -> np.ndarray:
    """For each channel, the energy that ambient noise alone would give this track."""
    level = track.band.ambient * differences.scale / abs(differences.gain(track.frequency_hz))
    return 4 * level**2 / (np.log(2) * differences.values.shape[1] * differences.rate_hz)


def _absorb(groups: list[_Group], belongs: Callable[[_Group, _Group], bool]) -> list[_Group]:
    """Fold each group into the first earlier one that it belongs to."""
    kept: list[_Group] = []
    for group in groups:
        host = next((host for host in kept if belongs(group, host)), None)
        if host is None:
            kept.append(group)
        elif belongs is _is_harmonic:
            host.strength += group.strength
            host.shares = host.shares + group.shares
    return kept


def _repeats(group: _Group, host: _Group) -> bool:
    track = group.track
    # Smoothing draws a brief splash out to either side.
    within = track.overlap_s(host.track) > max(_TRACKS.repeat_share * (track.duration_s - 3 * track.smoothing_s), 0)
    return track.repeats(host.track) or (
        within
        and host.dwarfs(
            group,
            _GROUPING.distortion_energy_ratio
            if track.cycles > _GROUPING.splash_cycles
            else _GROUPING.splash_energy_ratio,
        )
    )


def _is_harmonic(group: _Group, host: _Group) -> bool:
    track, fundamental = group.track, host.track
    order = round(track.frequency_hz / fundamental.frequency_hz)
    overlap_s = track.overlap_s(fundamental)
    if (
        not 2 <= order <= _GROUPING.highest_harmonic
        or overlap_s < _TRACKS.repeat_share * track.duration_s
        or fundamental.cycles < 3
    ):
        return False
    # Resonance can lift a low harmonic above its fundamental. Bursts that repeat only make a comb with a faint foot.
    if group.size > host.size * max(_GROUPING.most_harmonic_gain / order, 1):
        return False
    weak = host.dwarfs(group, _GROUPING.weak_energy_ratio)
    if not weak and overlap_s < _TRACKS.repeat_share * fundamental.duration_s:
        return False

    def lock(stride: int) -> float:
        part = slice(track.span.start, track.span.stop, stride)
        time_s = track.band.time_s[part]
        weights = track.amplitude[part] * np.interp(time_s, fundamental.band.time_s, fundamental.amplitude)
        slip = track.phase[part] - order * np.interp(time_s, fundamental.band.time_s, fundamental.phase)
        return float(abs(np.exp(1j * slip) @ weights) / weights.sum())

    # A glance at a few hundred samples rules out most pairs.
    return lock(1 + (track.span.stop - track.span.start) // 300) > 0.2 and lock(1) > (
        _GROUPING.weak_lock if weak else _GROUPING.lock
    )


def _is_set_off(group: _Group, host: _Group) -> bool:
    """Whether it is one of the modes that ring when the host starts or stops."""
    track, main = group.track, host.track
    if host.size < FINDER.sizes.faint and main.span.start == 0 and group.size > _GROUPING.hum_ratio * host.size:
        return False
    near_s = _GROUPING.near_cycles / min(track.frequency_hz, main.frequency_hz)
    if main.is_transient:
        overlaps = track.overlap_s(main) > -near_s / 3
        return overlaps and (track.is_transient or track.end_s < main.end_s + near_s) and group.weight < host.weight
    if (
        not (track.is_transient or track.duration_s < _GROUPING.set_off_share * main.duration_s)
        or track.overlap_s(main) < -near_s
    ):
        return False
    at_an_edge = track.start_s < main.start_s + near_s or abs(track.start_s - main.end_s) < near_s
    began_then = main.start_s > track.start_s - near_s / 3
    masking = (
        (_GROUPING.masking_energy_ratio if began_then else _GROUPING.edge_energy_ratio)
        if main.end_s >= track.end_s
        else 1
    )
    return at_an_edge and group.strength < masking * host.strength
