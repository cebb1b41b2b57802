"""The figures of the log, of scans and of monitors. Every time axis is in UTC."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import plotly.graph_objects as go
from django.db.models import Count, Max, Min, QuerySet
from django.db.models.functions import Trunc
from plotly.colors import hex_to_rgb

from engine.modes.results import ModeTrack
from engine.results import VERDICTS
from engine.streams.overview import BAND_NAMES, extremes
from engine.streams.results import Glance
from oscweb.charts.theme import MUTED, SERIES, VERDICT_COLOURS, figure, panels
from oscweb.monitoring.models import LoggedEvent, Minute

TIME = "Time (UTC)"
MOST_DOTS, MOST_MODES, _MOST_POINTS = 5000, 8, 1500
# A timeline's bars, by the longest span in days that each serves.
_BARS = {4: "hour", 150: "day", 1000: "week", np.inf: "month"}
_BAR_MS = {"hour": 3_600_000, "day": 86_400_000, "week": 604_800_000, "month": "M1"}
_SYMBOLS = {"forced": "circle", "natural": "diamond", "inconclusive": "square"}
_HZ_TICKS = [step * 10.0**power for power in range(-2, 4) for step in (1, 2, 5)]


def _plain(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def _moments(time_s: Sequence[float] | np.ndarray) -> list[str]:
    return np.datetime_as_string((np.array(time_s) * 1000).astype("datetime64[ms]")).tolist()


def timeline(rows: QuerySet[LoggedEvent]) -> go.Figure:
    span = rows.aggregate(first=Min("start_time"), last=Max("start_time"))
    days = (span["last"] - span["first"]).days if span["first"] else 0
    bar = next(name for longest, name in _BARS.items() if days < longest)
    counts = list(rows.order_by().values("verdict", when=Trunc("start_time", bar)).annotate(count=Count("pk")))
    width = {"xperiod": _BAR_MS[bar], "xperiodalignment": "middle", "xperiod0": "2001-01-01"}
    bars = [
        go.Bar(
            x=[_plain(one["when"]) for one in own],
            y=[one["count"] for one in own],
            name=verdict,
            marker_color=VERDICT_COLOURS[verdict],
            **width,
        )
        for verdict in VERDICTS
        if (own := [one for one in counts if one["verdict"] == verdict])
    ]
    whole = {"dtick": 1} if max((one["count"] for one in counts), default=0) < 5 else {}
    return figure(*bars, x=TIME, y=f"Events per {bar}", height=300, barmode="stack", showlegend=True, yaxis=whole)


def frequencies(rows: QuerySet[LoggedEvent]) -> go.Figure:
    latest = list(rows.defer("details")[:MOST_DOTS])
    dots = [
        go.Scatter(
            x=[_plain(one.start_time) for one in own],
            y=[one.frequency_hz for one in own],
            text=[one.summary for one in own],
            customdata=[f"open={one.pk}" for one in own],
            name=verdict,
            mode="markers",
            marker={"color": VERDICT_COLOURS[verdict], "symbol": _SYMBOLS[verdict], "size": 9, "opacity": 0.8},
            hovertemplate="%{x}<br>%{text}<extra></extra>",
        )
        for verdict in VERDICTS
        if (own := [one for one in latest if one.verdict == verdict])
    ]
    found_hz = [one.frequency_hz for one in latest] or [1.0]
    axis = {"type": "log", "tickvals": _HZ_TICKS, "range": np.log10([min(found_hz) / 2, max(found_hz) * 2]).tolist()}
    return figure(*dots, x=TIME, y="Frequency (Hz)", height=300, showlegend=True, yaxis=axis)


def excerpt(entry: LoggedEvent) -> go.Figure:
    from engine.signals.preparation import open_prepared

    recording = open_prepared([entry.excerpt_path])
    assert recording.start_time
    rows = {channel.name: row for row, channel in enumerate(recording.channels)}
    names = [one["name"] for one in entry.details["channels"] if one["unit"] == entry.unit and one["name"] in rows][:4]
    values = recording.values[[rows[name] for name in names]]
    time_s, values = extremes(recording.time_s, values - np.median(values, axis=1, keepdims=True), _MOST_POINTS)
    times = _moments(recording.start_time.timestamp() + time_s)
    lines = [go.Scatter(x=times, y=own, name=name, line_width=1) for name, own in zip(names, values, strict=True)]
    made = figure(*lines, x=TIME, y=f"Deviation from the median ({entry.unit or 'no unit'})", showlegend=True)
    span = _plain(entry.start_time), _plain(entry.end_time)
    made.add_vrect(*span, fillcolor=VERDICT_COLOURS[entry.verdict], opacity=0.1, line_width=0)
    return made.update_xaxes(range=[times[0], times[-1]])


def mode_name(mode: ModeTrack) -> str:
    hertz = f"{mode['frequency_hz']:.2f} Hz"
    return f"{mode['name']} ({hertz})" if mode["name"] else hertz


def estimated(mode: ModeTrack) -> list[Any]:
    return [point for point in mode["track"] if point["damping_percent"] is not None]


def main_modes(modes: Sequence[ModeTrack]) -> list[ModeTrack]:
    """Those with names, and then those that are found most often."""
    ranked = sorted(filter(estimated, modes), key=lambda mode: (not mode["name"], -len(estimated(mode))))
    return sorted(ranked[:MOST_MODES], key=lambda mode: mode["frequency_hz"])


def mode_trends(modes: Sequence[ModeTrack], threshold_percent: float) -> go.Figure:
    made = panels(2, 1, x=TIME, y="", height=440, shared_xaxes=True, vertical_spacing=0.05, row_heights=[0.65, 0.35])
    for mode, colour in zip(modes, SERIES, strict=False):
        track: list[Any] = mode["track"]
        times, name = [_plain(datetime.fromisoformat(point["time"])) for point in track], mode_name(mode)
        style = {"name": name, "legendgroup": name, "mode": "lines+markers", "line_color": colour, "marker_size": 3}
        damping = np.array(
            [[point[f"damping{end}_percent"] for point in track] for end in ("", "_low", "_high")], float
        )
        bounds = {"array": damping[2] - damping[0], "arrayminus": damping[0] - damping[1], "width": 0}
        bounds["color"] = "rgba({}, {}, {}, 0.3)".format(*hex_to_rgb(colour))
        made.add_scatter(x=times, y=damping[0], error_y=bounds, row=1, col=1, **style)
        made.add_scatter(x=times, y=[point["frequency_hz"] for point in track], showlegend=False, row=2, col=1, **style)
    limit = {"line_dash": "dash", "line_color": MUTED, "annotation_position": "bottom left"}
    made.add_hline(threshold_percent, row=1, col=1, annotation_text="Threshold", **limit)
    made.update_yaxes(title_text="Damping (%)", rangemode="tozero", row=1)
    return made.update_yaxes(title_text="Frequency (Hz)", row=2).update_layout(showlegend=True)


def last_minutes(glance: Glance) -> go.Figure:
    times = _moments(glance["time_s"])
    lines = [go.Scatter(x=times, y=one["values"], name=one["channel"], line_width=1) for one in glance["traces"]]
    return figure(*lines, x=TIME, y=f"Deviation from the mean ({glance['unit'] or 'no unit'})", showlegend=True)


def _band_lines(times: Sequence[str], levels: np.ndarray, unit: str) -> go.Figure:
    lines = [
        go.Scatter(x=times, y=own, name=name, line_color=colour, mode="lines" if len(times) > 1 else "markers")
        for name, own, colour in zip(BAND_NAMES, levels.T, SERIES, strict=False)
        if np.isfinite(own).any()
    ]
    return figure(*lines, x=TIME, y=f"RMS ({unit or 'no unit'})", yaxis_rangemode="tozero", showlegend=True)


def band_rms(glance: Glance) -> go.Figure:
    times = _moments([point["time_s"] for point in glance["band_rms"]])
    return _band_lines(times, np.array([point["rms"] for point in glance["band_rms"]], float), glance["unit"])


def band_trend(minutes: Sequence[Minute]) -> go.Figure:
    """Each point is the largest of its stretch, and a stretch with no data is a gap."""
    minutes = [minute for minute in minutes if minute.unit == minutes[-1].unit]
    time_s = np.array([minute.time.timestamp() for minute in minutes])
    stretch_s = 60 * ((time_s[-1] - time_s[0]) // 60 // _MOST_POINTS + 1)
    places = ((time_s - time_s[0]) // stretch_s).astype(int)
    levels = np.full((places[-1] + 1, len(minutes[0].rms)), np.nan)
    np.fmax.at(levels, places, np.array([minute.rms for minute in minutes], float))
    return _band_lines(_moments(time_s[0] + stretch_s * np.arange(len(levels))), levels, minutes[-1].unit)
