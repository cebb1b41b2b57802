"""Which tracks are one event: a fundamental and its harmonics, or the several modes that one disturbance sets off."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.recording import Quantity
from engine.signals.slopes import Slopes
from engine.signals.tracks import Track

# Beside an event with this many times its energy on the same channels, a track is distortion.
_OVERSHADOWED = 300
_HIGHEST_HARMONIC = 60
# A ringdown belongs to a lasting oscillation that starts with it, unless it has this many times the energy.
_MASKING = 30


@dataclass
class _Group:
    track: Track
    # For each channel, the track's share of all the oscillation and nearby noise there.
    shares: np.ndarray
    strength: float

    def dwarfs(self, other: "_Group", times: float) -> bool:
        return bool(other.shares @ self.shares > times * (other.shares @ other.shares))


def leading_tracks(slopes: Slopes, tracks: list[Track]) -> list[Track]:
    """One track for each event, the strongest first."""
    tracks = [track for track in tracks if (abs(track.phasors) > slopes.resolution).any()]
    total = sum(track.energy for track in tracks)
    power = np.array([channel.quantity == Quantity.ACTIVE_POWER for channel in slopes.channels])
    groups: list[_Group] = []
    for track in tracks:
        shares = track.energy / (total + 5 * noise_energy(slopes, track))
        # Megawatts are what operators compare; without them every channel has an equal say.
        strength = (track.energy * (shares > 1e-4))[power].sum() if power.any() else shares.sum()
        groups.append(_Group(track, shares, float(strength)))

    groups.sort(key=lambda group: -group.shares.sum())
    groups = _absorb(groups, _repeats)
    groups = _absorb(sorted(groups, key=lambda group: group.track.frequency_hz), _is_harmonic)
    groups = _absorb(sorted(groups, key=lambda group: (_is_brief(group.track), -group.strength)), _is_transient)
    return [group.track for group in sorted(groups, key=lambda group: -group.strength)]


def noise_energy(slopes: Slopes, track: Track) -> np.ndarray:
    """For each channel, the energy that ambient noise alone would give this track."""
    level = track.band.ambient * slopes.scale / abs(slopes.gain(track.frequency_hz))
    return 4 * level**2 / (np.log(2) * slopes.values.shape[1] * slopes.rate_hz)


def _absorb(groups: list[_Group], belongs: Callable[[_Group, _Group], bool]) -> list[_Group]:
    """Fold each group into the first earlier one that it belongs to."""
    kept: list[_Group] = []
    for group in groups:
        host = next((host for host in kept if belongs(group, host)), None)
        if host is None:
            kept.append(group)
        elif belongs is not _repeats:
            host.strength += group.strength
            host.shares = host.shares + group.shares
    return kept


def _repeats(group: _Group, host: _Group) -> bool:
    track = group.track
    if track.overlap_s(host.track) < 0.6 * track.duration_s:
        return False
    window = np.array([[(track.start_s + track.end_s) / 2], [track.frequency_hz], [track.duration_s]])
    return bool(host.track.covers(*window)[0]) or host.dwarfs(group, _OVERSHADOWED)


def _is_harmonic(group: _Group, host: _Group) -> bool:
    track, fundamental = group.track, host.track
    order = round(track.frequency_hz / fundamental.frequency_hz)
    overlap_s = track.overlap_s(fundamental)
    if not 2 <= order <= _HIGHEST_HARMONIC or overlap_s < 0.6 * track.duration_s or _is_brief(fundamental):
        return False
    weak = host.dwarfs(group, 20)
    if not weak and overlap_s < 0.6 * fundamental.duration_s:
        return False
    time_s = track.band.time_s[track.span]
    weights = track.amplitude[track.span] * np.interp(time_s, fundamental.band.time_s, fundamental.amplitude)
    slip = track.phase[track.span] - order * np.interp(time_s, fundamental.band.time_s, fundamental.phase)
    return bool(abs(np.average(np.exp(1j * slip), weights=weights)) > (0.4 if weak else 0.75))


def _is_brief(track: Track) -> bool:
    return track.dies_away or track.cycles < 4


def _is_transient(group: _Group, host: _Group) -> bool:
    track, main = group.track, host.track
    near_s = 3 / min(track.frequency_hz, main.frequency_hz)
    if _is_brief(main):
        return _is_brief(track) and track.overlap_s(main) > -near_s / 3
    if not (_is_brief(track) or track.duration_s < 0.35 * main.duration_s) or track.overlap_s(main) < -near_s:
        return False
    at_an_edge = track.start_s < main.start_s + near_s or abs(track.start_s - main.end_s) < near_s
    return at_an_edge and not group.dwarfs(host, _MASKING) and group.strength < _MASKING * host.strength
