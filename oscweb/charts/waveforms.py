"""Channels against time, with events shaded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from engine.recording import Channel, Quantity
from oscweb.charts.theme import MUTED, SERIES, VERDICT_COLOURS

MAX_SHADES = 60
STRIP_LANES, STRIP_PX = 4, 3
FILLED_MARKER = {"symbol": "x-thin", "size": 5, "line": {"color": MUTED, "width": 1}}
# The overview and the waveforms share their margins, so that their time axes line up.
MARGINS = {"l": 84, "r": 16}


class Shade(NamedTuple):
    start_s: float
    end_s: float
    verdict: str


class Line(NamedTuple):
    channel: Channel
    values: np.ndarray
    # True where the value was not measured.
    filled: np.ndarray


def axis_title(channel: Channel) -> str:
    name = "value" if channel.quantity == Quantity.OTHER else channel.quantity.replace("_", " ")
    return f"{name.capitalize()}\n({channel.unit or 'no unit'})"


def _shapes(shades: Sequence[Shade]) -> list[dict[str, Any]]:
    """A shade that would lie over an earlier one becomes a strip along the bottom, since mixed colours mean nothing."""
    shapes: list[dict[str, Any]] = []
    full: list[Shade] = []
    for shade in shades[:MAX_SHADES]:
        if any(shade.start_s < other.end_s and other.start_s < shade.end_s for other in full):
            bottom_px = (len(shapes) - len(full)) % STRIP_LANES * (STRIP_PX + 1)
            extent = {"ysizemode": "pixel", "yanchor": 0, "y0": bottom_px, "y1": bottom_px + STRIP_PX, "opacity": 0.6}
        else:
            full.append(shade)
            extent = {"y0": 0, "y1": 1, "opacity": 0.16}
        place = {"type": "rect", "x0": shade.start_s, "x1": shade.end_s, "yref": "paper", "layer": "below"}
        shapes.append(place | extent | {"fillcolor": VERDICT_COLOURS[shade.verdict], "line": {"width": 0}})
    return shapes


def _unchecked(traces: list[dict[str, Any]], layout: dict[str, Any]) -> go.Figure:
    # Plotly's validation would take longer than all the rest of a pan or zoom.
    return go.Figure({"data": traces, "layout": layout | {"template": {}}}, _validate=False)


def waveform_figure(
    time_s: np.ndarray,
    lines: Sequence[Line],
    shades: Sequence[Shade],
    span_s: tuple[float, float],
    overlaid: bool = False,
) -> go.Figure:
    """A panel for each channel or, overlaid, for each quantity and unit, with every channel about its own mean."""
    keys = [(channel.quantity, channel.unit) if overlaid else channel.name for channel, _, _ in lines]
    panel_of = {key: panel for panel, key in enumerate(dict.fromkeys(keys))}
    count = len(panel_of)
    panel_px, gap_px = max(84, 270 // count), 24
    plot_px = count * panel_px + (count - 1) * gap_px
    top_px = 56 if overlaid else 36
    layout: dict[str, Any] = {
        "height": plot_px + top_px + 44,
        "margin": MARGINS | {"t": top_px, "b": 44},
        "showlegend": overlaid,
        "hovermode": "x",
        "xaxis": {
            "title": {"text": "Time (s)"},
            "range": list(span_s),
            "anchor": "free",
            "position": 0,
            "zeroline": False,
        },
        "shapes": _shapes(shades),
        "annotations": [],
    }
    traces = []
    for number, ((channel, values, filled), key) in enumerate(zip(lines, keys, strict=True)):
        axis = panel_of[key] + 1 if panel_of[key] else ""
        top = 1 - panel_of[key] * (panel_px + gap_px) / plot_px
        layout[f"yaxis{axis}"] = {
            "title": {"text": "Δ " * overlaid + axis_title(channel), "font": {"size": 11}},
            "domain": [max(top - panel_px / plot_px, 0), top],
            "fixedrange": True,
            "zeroline": False,
            "nticks": 5,
            "exponentformat": "e",
            "minexponent": 7,
        }
        if not overlaid:
            place = {"xref": "paper", "x": 0, "xanchor": "left", "yref": "paper", "y": top, "yanchor": "bottom"}
            layout["annotations"].append(place | {"text": channel.name, "showarrow": False, "borderpad": 0})
        y = values - values.mean() if overlaid else values
        common = {"type": "scatter", "yaxis": f"y{axis}", "hovertemplate": "%{y:.6~g}"}
        style = {"width": 1.2, "color": SERIES[number % len(SERIES) if overlaid else 0]}
        traces.append(common | {"mode": "lines", "x": time_s, "y": y, "name": channel.name, "line": style})
        if filled.any():
            crosses = {"mode": "markers", "marker": FILLED_MARKER, "showlegend": False, "hovertemplate": "not measured"}
            traces.append(
                common | crosses | {"x": time_s[filled], "y": y[filled], "name": f"{channel.name}, filled in"}
            )
    return _unchecked(traces, layout)


def overview_figure(time_s: np.ndarray, values: np.ndarray, channel: Channel, shades: Sequence[Shade]) -> go.Figure:
    line = {"width": 1, "color": MUTED}
    trace = {"type": "scatter", "mode": "lines", "x": time_s, "y": values, "name": channel.name, "line": line}
    layout = {
        "height": 70,
        "margin": MARGINS | {"t": 2, "b": 20},
        "hovermode": False,
        "xaxis": {"ticksuffix": " s", "zeroline": False, "showgrid": False, "fixedrange": True},
        "yaxis": {"visible": False, "fixedrange": True},
        "shapes": _shapes(shades),
    }
    return _unchecked([trace], layout)
