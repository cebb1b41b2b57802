"""Figures of the wind-farm simulator, the generator and the augmentation study."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from engine.samples import SampleSet
from oscweb.charts import Outcome, chart, table
from oscweb.charts.theme import MUTED, REAL, SEQUENTIAL, SYNTHETIC, figure, panels

_TRAININGS = ("synthesize", "train-generator")
_SETS = {"real": ("Real, held out", REAL), "synthetic": ("Synthetic", SYNTHETIC)}
_CLOSE: dict[str, Any] = {"shared_xaxes": True, "vertical_spacing": 0.05, "horizontal_spacing": 0.06}
_FREQUENCY, _DAMPING = "Frequency (Hz)", "Damping (%)"


def _value(unit: str, name: str = "Value") -> str:
    return f"{name} ({unit or 'as given'})"


def _line(x: np.ndarray, y: np.ndarray, name: str, colour: str, legend: bool = True, **line: object) -> go.Scatter:
    style = {"color": colour, "width": 1.3, **line}
    return go.Scatter(x=x, y=y, name=name, legendgroup=name, showlegend=legend, mode="lines", line=style)


@table(*_TRAININGS)
def quality(outcome: Outcome) -> list[dict[str, object]]:
    return [
        {
            "Figure": row["label"],
            "Result": row["outcome"] or "",
            "Target": row["target"] or "",
            "Synthetic against real": row["value"],
            "Real against real": row["real"],
        }
        for row in outcome.result["figures"]
    ]


@chart(*_TRAININGS)
def waveforms(outcome: Outcome) -> go.Figure:
    curves = outcome.arrays("curves.npz")
    rows = len(curves["real_windows"])
    titles = [name for name, _ in _SETS.values()]
    made = panels(rows, 2, x="Time (s)", y=_value(outcome.result["unit"]), titles=titles, height=560, **_CLOSE)
    for column, (key, (name, colour)) in enumerate(_SETS.items(), 1):
        for row, window in enumerate(curves[f"{key}_windows"], 1):
            made.add_trace(_line(curves["time_s"], window, name, colour, legend=False), row, column)
    return made


@chart(*_TRAININGS)
def nearest(outcome: Outcome) -> go.Figure:
    curves = outcome.arrays("curves.npz")
    made = panels(2, 2, x="Time (s)", y=_value(outcome.result["unit"]), height=460, **_CLOSE)
    for place, (window, partner) in enumerate(zip(curves["synthetic_windows"], curves["nearest"], strict=True)):
        for values, name, colour in ((partner, "Nearest training window", REAL), (window, "Synthetic", SYNTHETIC)):
            made.add_trace(_line(curves["time_s"], values, name, colour, place == 0), place // 2 + 1, place % 2 + 1)
    return made


@chart(*_TRAININGS)
def spectra(outcome: Outcome) -> go.Figure:
    curves = outcome.arrays("curves.npz")
    hz, traces = curves["spectrum_hz"][1:], []
    for key, (name, colour) in _SETS.items():
        low, median, high = curves[f"{key}_spectra"][:, 1:]
        band = _line(np.r_[hz, hz[::-1]], np.r_[low, high[::-1]], name, colour, legend=False, width=0)
        traces += [band.update(fill="toself", fillcolor=colour, opacity=0.2, hoverinfo="skip")]
        traces += [_line(hz, median, name, colour, width=2)]
    return figure(*traces, x=_FREQUENCY, y=_value(outcome.result["unit"], "Amplitude"), yaxis_type="log", yaxis_dtick=1)


@chart(*_TRAININGS)
def modes(outcome: Outcome) -> go.Figure:
    curves = outcome.arrays("curves.npz")
    hz, *fitted = curves["damping_curves"]
    points: list[go.Scatter] = []
    lines = []
    for (key, (name, colour)), curve, symbol in zip(_SETS.items(), fitted, ("diamond", "circle"), strict=True):
        frequency, damping = curves[f"{key}_modes"]
        marker = {"color": colour, "size": 7 if len(frequency) < 100 else 4, "opacity": 0.7, "symbol": symbol}
        points.insert(0, go.Scatter(x=frequency, y=damping, name=name, legendgroup=name, mode="markers", marker=marker))
        lines.append(_line(hz, curve, name, colour, legend=False, width=3))
    return figure(*points, *lines, x=_FREQUENCY, y=_DAMPING)


@chart(*_TRAININGS)
def wasserstein(outcome: Outcome) -> go.Figure:
    rounds, distance = outcome.arrays("curves.npz")["wasserstein"]
    trace = _line(rounds, distance, "Wasserstein distance", SYNTHETIC, legend=False, width=2)
    return figure(trace, x="Round", y="Distance (standardized)", height=260, yaxis_rangemode="tozero")


@chart("simulate-wind", "sample-generator")
def examples(outcome: Outcome) -> go.Figure:
    found = SampleSet.load(outcome.folder)
    colour = SYNTHETIC if found.origin == "synthetic" else REAL
    made = panels(3, 2, x="Time (s)", y=_value(found.unit), height=480, **_CLOSE)
    for place, window in enumerate(np.array(found.x[:6])):
        trace = _line(np.arange(len(window)) / found.rate_hz, window, f"Window {place + 1}", colour, legend=False)
        made.add_trace(trace, place // 2 + 1, place % 2 + 1)
    return made


@chart("simulate-wind")
def eigenvalues(outcome: Outcome) -> go.Figure:
    columns = {name: np.array(values[:2000]) for name, values in SampleSet.load(outcome.folder).columns.items()}
    marker = {"color": columns["wind_m_s"], "colorscale": SEQUENTIAL, "colorbar_title_text": "Wind (m/s)", "size": 7}
    points = go.Scatter(x=columns["frequency_hz"], y=columns["damping_percent"], mode="markers", marker=marker)
    return figure(
        points.update(name="Eigenvalue", marker_line={"color": MUTED, "width": 0.5}), x=_FREQUENCY, y=_DAMPING
    )


@chart("study-augmentation")
def accuracy(outcome: Outcome) -> go.Figure:
    traces = []
    for method, colour, dash in (("synthetic", SYNTHETIC, "solid"), ("noise and shift", MUTED, "dash")):
        rows = [row for row in outcome.result["summary"] if row["method"] in ("none", method)]
        added, right, error = np.array([[row["added_percent"], row["accuracy"], row["gain_error"]] for row in rows]).T
        trace = _line(added, 100 * right, method.capitalize(), colour, width=2, dash=dash)
        traces.append(trace.update(mode="lines+markers", error_y={"array": 100 * error}))
    return figure(*traces, x="Windows added (% of the real ones)", y="Accuracy (%)")


@table("study-augmentation")
def amounts(outcome: Outcome) -> list[dict[str, object]]:
    return [
        {
            "Added data": row["method"].capitalize(),
            "Amount (%)": row["added_percent"],
            "Accuracy (%)": round(100 * row["accuracy"], 1),
            "Spread over folds (points)": round(100 * row["spread"], 1),
            "Gain (points)": round(100 * row["gain"], 1),
            "Its standard error (points)": round(100 * row["gain_error"], 1),
        }
        for row in outcome.result["summary"]
    ]
