"""Links the modes of successive windows into tracks."""

from collections.abc import Sequence
from datetime import datetime
from statistics import median

from engine.modes.results import AmbientMode, ModeBand, ModeTrack, ModeWindow, TrackPoint

# An estimate continues a track within this share of the track's recent frequency.
FREQUENCY_TOLERANCE = 0.06
# A mode is real once it has shown in this many of so many windows in a row: more than overlap alone would give.
SEEN_IN, OUT_OF = 4, 6
_RECENT = 9

# By window number.
Estimates = dict[int, AmbientMode]


def track_modes(windows: Sequence[ModeWindow], bands: Sequence[ModeBand] = ()) -> list[ModeTrack]:
    """Each named band's mode, and every other mode that recurs, by frequency. A track has a point for each window."""
    windows = _with_gaps_marked(sorted(windows, key=lambda window: window["time"]))
    tracks = [_track(band.name, _in_band(windows, band), windows, (band.low_hz + band.high_hz) / 2) for band in bands]
    tracks += [_track(None, found, windows) for found in _linked(windows, bands) if _recurs(found, windows)]
    return sorted(tracks, key=lambda track: track["frequency_hz"])


def _with_gaps_marked(windows: list[ModeWindow]) -> list[ModeWindow]:
    """An empty window stands in the middle of each stretch that has none."""
    times = [datetime.fromisoformat(window["time"]) for window in windows]
    steps = [later - earlier for earlier, later in zip(times, times[1:], strict=False)]
    usual = sorted(steps)[len(steps) // 2] if steps else None
    gaps: list[ModeWindow] = [
        {"time": (time + step / 2).isoformat(), "modes": []}
        for time, step in zip(times, steps, strict=False)
        if usual and step > 1.5 * usual
    ]
    return sorted([*windows, *gaps], key=lambda window: window["time"])


def _holds(band: ModeBand, mode: AmbientMode) -> bool:
    return band.low_hz <= mode["frequency_hz"] <= band.high_hz


def _in_band(windows: Sequence[ModeWindow], band: ModeBand) -> Estimates:
    """Of several modes in the band, the one that is most surely the least damped."""
    inside = ([mode for mode in window["modes"] if _holds(band, mode)] for window in windows)
    return {at: min(modes, key=lambda mode: mode["damping_high_percent"]) for at, modes in enumerate(inside) if modes}


def _linked(windows: Sequence[ModeWindow], bands: Sequence[ModeBand]) -> list[Estimates]:
    tracks: list[Estimates] = []
    recent_hz: list[list[float]] = []
    for at, window in enumerate(windows):
        modes = dict(enumerate(mode for mode in window["modes"] if not any(_holds(band, mode) for band in bands)))
        centres_hz = [median(frequencies[-_RECENT:]) for frequencies in recent_hz]
        near = [
            # A stray estimate must not split a mode in two, so a track with a history goes first.
            (len(tracks[track]) < SEEN_IN, distance, track, number)
            for track, centre_hz in enumerate(centres_hz)
            for number, mode in modes.items()
            if (distance := abs(mode["frequency_hz"] / centre_hz - 1)) < FREQUENCY_TOLERANCE
        ]
        for *_, track, number in sorted(near):
            if number in modes and at not in tracks[track]:
                tracks[track][at] = modes.pop(number)
                recent_hz[track].append(tracks[track][at]["frequency_hz"])
        tracks += [{at: mode} for mode in modes.values()]
        recent_hz += [[mode["frequency_hz"]] for mode in modes.values()]
    return tracks


def _recurs(estimates: Estimates, windows: Sequence[ModeWindow]) -> bool:
    seen, needed = list(estimates), min(SEEN_IN, (len(windows) + 1) // 2)
    return any(last - first < OUT_OF for first, last in zip(seen, seen[needed - 1 :], strict=False))


def _track(name: str | None, estimates: Estimates, windows: Sequence[ModeWindow], unseen_hz: float = 0) -> ModeTrack:
    modes = list(estimates.values())
    return {
        "name": name,
        "frequency_hz": median(mode["frequency_hz"] for mode in modes) if modes else unseen_hz,
        "shape": modes[-1]["shape"] if modes else [],
        "track": [_point(window["time"], estimates.get(at)) for at, window in enumerate(windows)],
    }


def _point(time: str, mode: AmbientMode | None) -> TrackPoint:
    return {
        "time": time,
        "frequency_hz": mode["frequency_hz"] if mode else None,
        "damping_percent": mode["damping_percent"] if mode else None,
        "damping_low_percent": mode["damping_low_percent"] if mode else None,
        "damping_high_percent": mode["damping_high_percent"] if mode else None,
    }
