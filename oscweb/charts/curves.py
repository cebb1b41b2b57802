"""Metrics by step: one run's as it trains, and many runs' laid over each other."""

import math
import re
from collections.abc import Mapping

import plotly.graph_objects as go

from oscweb.charts.theme import SERIES, figure, panels
from oscweb.charts.wording import words

Curve = Mapping[int, float | None]
MAX_POINTS = 500
MAX_PANELS = 12
MAX_LEGEND_ENTRIES = 12
_SPLIT = re.compile(r"^(train|training|validation|val|test|held_out)_")


def _line(curve: Curve, name: str, colour: str, legend: bool) -> dict[str, object]:
    steps = list(curve)
    stride = math.ceil(len(steps) / MAX_POINTS)
    # Counted from the end, so that the latest point always shows.
    steps = steps[::-stride][::-1]
    return {
        "type": "scatter",
        "x": steps,
        "y": [curve[step] for step in steps],
        "name": name,
        "mode": "lines" if len(steps) > 15 else "lines+markers",
        "line": {"color": colour},
        "showlegend": legend,
    }


def run_curves(curves: Mapping[str, Curve]) -> go.Figure:
    """One panel for each measure; its training and validation curves share it."""
    measures = list(dict.fromkeys(_SPLIT.sub("", name) for name in curves))[:MAX_PANELS]
    columns = max(1, min(3, len(measures)))
    made = panels(math.ceil(len(measures) / columns) or 1, columns, x="", y="", horizontal_spacing=0.08)
    for index, (name, curve) in enumerate(curves.items()):
        if (measure := _SPLIT.sub("", name)) in measures:
            row, column = divmod(measures.index(measure), columns)
            place = {"row": row + 1, "col": column + 1}
            made.add_trace(_line(curve, words(name), SERIES[index % len(SERIES)], True), **place)
            made.update_xaxes(title_text="Step", **place).update_yaxes(title_text=words(measure), **place)
    return made


def overlaid_curves(metric: str, curves: Mapping[str, Curve]) -> go.Figure:
    legend = len(curves) <= MAX_LEGEND_ENTRIES
    lines = [_line(curve, name, SERIES[n % len(SERIES)], legend) for n, (name, curve) in enumerate(curves.items())]
    return figure(*lines, x="Step", y=words(metric), hoverlabel_namelength=-1)
