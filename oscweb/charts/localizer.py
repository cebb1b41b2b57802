"""Figures for the wideband simulator, and for a localizer's training and study."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from pydantic import NonNegativeInt

from engine.localization.lcgs.results import BEST_FIT
from engine.localization.results import ANSWERS
from engine.simulation.wideband.settings import CHANNELS
from oscweb.charts import Outcome, chart, table
from oscweb.charts.theme import FORCED, MUTED, SEQUENTIAL, SERIES, confusion_matrix, figure, panels
from oscweb.charts.topology import topology_figure

_CATEGORIES = {"type": "category"}
_MOST_LEGEND_ENTRIES = 12


@chart("simulate-wideband")
def swings(outcome: Outcome) -> go.Figure:
    preview = outcome.arrays("preview.npz")
    swing = preview["voltage_swing"]
    cells = go.Heatmap(
        x=preview["buses"],
        y=[f"{row + 1}: from bus {bus}" for row, bus in enumerate(preview["source_bus"])],
        z=swing.tolist(),
        customdata=[[f"sample={row}&bus={bus}" for bus in range(swing.shape[1])] for row in range(len(swing))],
        hovertemplate="Sample %{y}<br>Bus %{x}: %{z:.4f} pu<extra></extra>",
        colorscale=SEQUENTIAL,
        colorbar_title_text="RMS (pu)",
    )
    return figure(cells, x="Bus", y="Sample", xaxis=_CATEGORIES, yaxis_autorange="reversed")


@chart("simulate-wideband")
def waveforms(outcome: Outcome, sample: NonNegativeInt, bus: NonNegativeInt) -> go.Figure:
    preview = outcome.arrays("preview.npz")
    channels = preview["x"][sample, bus]
    time_ms = 1000 * np.arange(channels.shape[1]) / outcome.result["rate_hz"]
    titles = [f"{quantity} at bus {preview['buses'][bus]}, sample {sample + 1}" for quantity in ("Voltage", "Current")]
    made = panels(
        2, 2, x="Time (ms)", y="Per unit", titles=[*titles, "Its amplitude", "Its amplitude"], shared_xaxes=True
    )
    for place, (name, values) in enumerate(zip(CHANNELS, channels, strict=True)):
        line = {"color": SERIES[place % 3], "width": 1}
        made.add_scatter(x=time_ms, y=values, name=name, line=line, row=1, col=1 + place // 3)
    for column, envelope in enumerate(preview["envelope"][sample, bus], start=1):
        made.add_scatter(
            x=time_ms, y=envelope, name="Amplitude", line_color=FORCED, showlegend=False, row=2, col=column
        )
    return made


@chart("simulate-wideband")
def frequencies(outcome: Outcome) -> go.Figure:
    counts, edges = np.histogram(outcome.arrays("preview.npz")["frequency_hz"], 20, outcome.result["band_hz"])
    return figure(go.Bar(x=(edges[1:] + edges[:-1]) / 2, y=counts), x="Strongest tone (Hz)", y="Samples")


@chart("train-localizer")
def confusion(outcome: Outcome) -> go.Figure:
    made = confusion_matrix(**outcome.result["confusion"], height=400)
    return made.update_layout(xaxis_title_text="Bus named", yaxis_title_text="True source bus")


@chart("train-localizer")
def heatmap(outcome: Outcome) -> go.Figure:
    found, names = outcome.arrays("insights.npz"), outcome.result["confusion"]["labels"]
    metered = np.array(_layout(outcome)["buses"])[found["metered"]].tolist()
    probability = dict(zip(names, found["probability"].tolist(), strict=True))
    return topology_figure(outcome.json("topology.json"), probability, metered_buses=metered)


@chart("train-localizer")
def attention(outcome: Outcome) -> go.Figure:
    layout, shares = _layout(outcome), outcome.arrays("insights.npz")["attention"]
    seen = np.isfinite(shares).any(axis=1)
    cells = go.Heatmap(
        x=np.array(layout["buses"])[seen],
        y=layout["kinds"],
        z=shares[seen].T.tolist(),
        hovertemplate="%{y} at bus %{x}: %{z:.0%}<extra></extra>",
        colorscale=SEQUENTIAL,
        colorbar={"title": {"text": "Share"}, "tickformat": ".0%"},
    )
    return figure(cells, x="Bus", y="Channel", xaxis=_CATEGORIES, yaxis_autorange="reversed")


@chart("train-localizer")
def gates(outcome: Outcome) -> go.Figure:
    buses, found = _layout(outcome)["buses"], outcome.arrays("insights.npz")
    marks = [
        go.Scatter(x=buses, y=found[key].tolist(), name=name, mode="markers", marker={"symbol": symbol, "size": 8})
        for key, name, symbol in [
            ("gate_otherwise", "Source elsewhere", "circle"),
            ("gate_as_source", "Source at this bus", "diamond"),
        ]
    ]
    return figure(*marks, x="Bus", y="Local-contrast share", xaxis=_CATEGORIES)


@chart("train-localizer")
def branches(outcome: Outcome) -> go.Figure:
    found, names = outcome.arrays("insights.npz"), outcome.result["confusion"]["labels"]
    made = panels(1, 2, x="t-SNE 1", y="t-SNE 2", titles=["Global-smooth branch", "Local-contrast branch"], height=380)
    sources = np.unique(found["point_source"])
    for column, branch in enumerate(["smooth", "contrast"], start=1):
        for order, source in enumerate(sources):
            x, y = found[f"{branch}_points"][found["point_source"] == source].T
            made.add_scatter(
                x=x,
                y=y,
                name=f"Bus {names[source]}",
                mode="markers",
                marker={"color": SERIES[order % len(SERIES)], "symbol": order // len(SERIES) % 20, "size": 6},
                legendgroup=str(source),
                showlegend=column == 1 and len(sources) <= _MOST_LEGEND_ENTRIES,
                hoverinfo="name",
                row=1,
                col=column,
            )
    return made


@chart("train-localizer")
def observability(outcome: Outcome) -> go.Figure:
    rows = outcome.result["by_observability"]
    return _curve([f"{row['observability']:.0%}" for row in rows], rows, "Metered buses seen")


@chart("train-localizer")
def candidates(outcome: Outcome) -> go.Figure:
    rows = outcome.result["by_candidates"]
    return _curve([str(row["candidates"]) for row in rows], rows, "Candidate buses")


@table("train-localizer")
def scores(outcome: Outcome) -> list[dict[str, object]]:
    result = outcome.result
    return [
        _score_row(result["method"], result["metrics"]),
        *(_score_row(f"{result['method']}: {row['disturbance']}", row) for row in result["disturbances"]),
        *([_score_row(BEST_FIT, result["best_fit"])] if "best_fit" in result else []),
        _score_row("The bus with the largest swing", result["largest_swing"]),
    ]


@table("train-localizer")
def answers(outcome: Outcome) -> list[dict[str, object]]:
    return [
        {"Truth": row["truth"].capitalize(), **dict(zip(map(str.capitalize, ANSWERS), row["answered"], strict=True))}
        for row in outcome.result["answers"]
    ]


@table("train-localizer")
def mistaken(outcome: Outcome) -> list[dict[str, object]]:
    return [
        {"Source": row["source"], "Named": row["named"], "Times": row["count"], "Out of": row["samples"]}
        for row in outcome.result["mistaken"]
    ]


@chart("study-localizer")
def comparison(outcome: Outcome, experiment: str) -> go.Figure:
    rows = _cases(outcome, experiment)
    marks = go.Bar(
        x=[row["accuracy"] for row in rows],
        y=[row["case"] for row in rows],
        error_x={"array": [row["accuracy_spread"] for row in rows], "visible": outcome.result["repeats"] > 1},
        orientation="h",
        marker_color=[SERIES[0] if place == 0 else MUTED for place in range(len(rows))],
        texttemplate="%{x:.1%}",
        name="Accuracy",
    )
    return figure(
        marks, x="Accuracy", y="Case", xaxis={"tickformat": ".0%", "range": [0, 1]}, yaxis_autorange="reversed"
    )


@chart("study-localizer")
def sweep(outcome: Outcome, experiment: str) -> go.Figure:
    rows = _cases(outcome, experiment)
    axis = "Candidate buses" if experiment == "candidates" else "Metered buses seen"
    return _curve([row["case"] for row in rows], rows, axis)


@table("study-localizer")
def cases(outcome: Outcome) -> list[dict[str, object]]:
    return [
        {"Experiment": row["experiment"].capitalize()} | _score_row(row["case"], row) for row in outcome.result["rows"]
    ]


def _cases(outcome: Outcome, experiment: str) -> list[dict[str, Any]]:
    return [row for row in outcome.result["rows"] if row["experiment"] == experiment]


def _layout(outcome: Outcome) -> dict[str, Any]:
    return outcome.json("model.json")["architecture"]["layout"]


def _curve(cases: Sequence[str], rows: Sequence[dict[str, Any]], axis: str) -> go.Figure:
    lines = [
        go.Scatter(
            x=cases,
            y=[row[key] for row in rows],
            customdata=[row["graph_distance_error"] for row in rows],
            hovertemplate="%{y:.1%}; graph-distance error %{customdata:.2f}",
            name=name,
            mode="lines+markers",
            line_dash=dash,
        )
        for key, name, dash in [("accuracy", "Accuracy", "solid"), ("macro_f1", "Macro-F1", "dot")]
    ]
    lowest = min(min(row["accuracy"], row["macro_f1"]) for row in rows)
    scale = {"tickformat": ".1%", "range": [lowest - 0.01 - (1 - lowest) / 10, 1.002 + (1 - lowest) / 20]}
    return figure(*lines, x=axis, y="Score", xaxis=_CATEGORIES, yaxis=scale)


def _score_row(case: str, figures: dict[str, Any]) -> dict[str, object]:
    return {
        "Case": case,
        "Accuracy (%)": round(100 * figures["accuracy"], 1),
        "Macro-F1 (%)": round(100 * figures["macro_f1"], 1),
        "Graph-distance error (branches)": round(figures["graph_distance_error"], 3),
    }
