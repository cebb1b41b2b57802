"""What all figures share. Backgrounds, fonts and grid lines follow the page, so static/runs/charts.js sets those."""

import html
import re
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go
from django.http import HttpResponse
from plotly.io.json import to_json_plotly
from plotly.subplots import make_subplots

# Okabe and Ito's colours, which colour-blind readers can tell apart.
FORCED, NATURAL, INCONCLUSIVE = "#D55E00", "#0072B2", "#8C8C8C"
REAL, SYNTHETIC = "#009E73", "#CC79A7"
MUTED = "#8C8C8C"
VERDICT_COLOURS = {"forced": FORCED, "natural": NATURAL, "inconclusive": INCONCLUSIVE, "none": MUTED}
# For series that mean none of the above; each shows on both backgrounds.
SERIES = ["#3A9AD9", "#E69F00", "#8E6BC9", "#44AA99", "#CC6677", "#999933", "#AA4499", "#A6761D", "#6C7A89"]
SEQUENTIAL = "Viridis"

_TEMPLATE_TAGS = re.compile(r"&lt;(/?(?:br|b|i|sub|sup|extra))&gt;")


def _plain(height: int, *traces: Any) -> go.Figure:
    """With no template, since the page supplies one."""
    return go.Figure(list(traces), {"template": {}, "height": height, "colorway": SERIES})


def figure(*traces: Any, x: str, y: str, height: int = 340, **layout: Any) -> go.Figure:
    """`x` and `y` name the axes, with their units."""
    made = _plain(height, *traces)
    return made.update_layout(xaxis_title_text=x, yaxis_title_text=y).update_layout(**layout)


def panels(
    rows: int, cols: int, *, x: str, y: str, titles: Sequence[str] = (), height: int = 0, **options: Any
) -> go.Figure:
    """Subplots, with the axes named along the bottom and the left. `options` go to `make_subplots`."""
    made = make_subplots(rows, cols, figure=_plain(height or 90 + 220 * rows), subplot_titles=list(titles), **options)
    made.update_annotations(font_size=13)
    return made.update_xaxes(title_text=x, row=rows).update_yaxes(title_text=y, col=1)


def confusion_matrix(labels: Sequence[object], counts: Sequence[Sequence[float]], height: int = 340) -> go.Figure:
    """Rows are the truth. A cell is shaded by its share of its row, so that a small class shows as clearly."""
    names = [str(label) for label in labels]
    cells = go.Heatmap(
        x=names,
        y=names,
        z=[[count / (sum(row) or 1) for count in row] for row in counts],
        text=[[f"{count:.0f}" for count in row] for row in counts],
        customdata=[[f"truth={row}&called={column}" for column in range(len(names))] for row in range(len(names))],
        texttemplate="%{text}" if len(names) <= 16 else "",
        hovertemplate="Truly %{y}, called %{x}: %{text} (%{z:.1%})<extra></extra>",
        textfont_size=15 if len(names) <= 6 else 11,
        autocolorscale=True,
        zmin=0,
        zmax=1,
        xgap=2,
        ygap=2,
        showscale=False,
        name="Share of the true class",
    )
    axis = {"type": "category", "showgrid": False, "fixedrange": True}
    return figure(cells, x="Called", y="Truth", height=height, xaxis=axis, yaxis=axis | {"autorange": "reversed"})


def _escaped(value: Any, key: str = "") -> Any:
    """Plotly reads a subset of HTML in any text, links included."""
    if isinstance(value, str):
        text = html.escape(value, quote=False).replace("\n", "<br>")
        return _TEMPLATE_TAGS.sub(r"<\1>", text) if key.endswith("template") else text
    if isinstance(value, dict):
        return value if "bdata" in value else {name: _escaped(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_escaped(item, key) for item in value]
    if hasattr(value, "dtype") and value.dtype.kind in "OU":
        return _escaped(value.tolist(), key)
    return value


def figure_json(made: go.Figure) -> str:
    """Safe to put inside a script element."""
    spec = made.to_dict()
    spec["layout"].pop("template", None)
    return to_json_plotly(_escaped(spec))


def figure_response(made: go.Figure) -> HttpResponse:
    return HttpResponse(figure_json(made), content_type="application/json")
