"""The mode meter's estimates, as stored by window and as drawn by mode."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from engine.modes.results import AmbientMode, ModeBand, ModeTrack
from engine.modes.tracking import track_modes
from oscweb.monitoring.models import ModeEstimates, NamedMode

_FIGURES = ("frequency_hz", "damping_percent", "damping_low_percent", "damping_high_percent")
MOST_WINDOWS = 1500


def windows_of(tracks: Iterable[Mapping[str, Any]]) -> dict[datetime, list[AmbientMode]]:
    """The estimates of a scan's modes, by the middle of their window."""
    windows: dict[datetime, list[Any]] = defaultdict(list)
    for mode in tracks:
        for point in mode["track"]:
            found = windows[datetime.fromisoformat(point["time"])]
            if all(point[name] is not None for name in _FIGURES):
                found.append({name: point[name] for name in _FIGURES} | {"shape": mode["shape"]})
    return dict(sorted(windows.items()))


def tracks_of(project_id: int, estimates: QuerySet[ModeEstimates], thinned: bool = True) -> list[ModeTrack]:
    """With the project's names. If `thinned`, evenly spaced windows stand for all of a long span."""
    ids = list(estimates.values_list("pk", flat=True))
    if thinned and len(ids) > MOST_WINDOWS:
        estimates = estimates.filter(pk__in=ids[:: -(len(ids) // MOST_WINDOWS + 1)])
    bands = [ModeBand(one.name, one.low_hz, one.high_hz) for one in NamedMode.objects.filter(project=project_id)]
    return track_modes([{"time": row.time.isoformat(), "modes": row.modes} for row in estimates], bands)


def named_mode(project_id: int, frequency_hz: float) -> NamedMode | None:
    return NamedMode.objects.filter(project=project_id, low_hz__lte=frequency_hz, high_hz__gte=frequency_hz).first()
