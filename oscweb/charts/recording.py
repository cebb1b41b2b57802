"""The evidence behind a diagnosis. `event` counts from 0, the strongest."""

import math

import numpy as np
import plotly.graph_objects as go
from pydantic import NonNegativeInt

from engine.diagnosis_results import DiagnosedEvent
from engine.signals.powers import SOLE_BRANCH
from oscweb.charts import Outcome, chart, table
from oscweb.charts.theme import MUTED, SEQUENTIAL, SERIES, VERDICT_COLOURS, figure, panels

CURVES = "curves.json"
# More marks than this hide the curve that they mark.
MARKED_EVENTS = 12
SHOWN_FLOWS = 12
LOG_AXIS = {"type": "log", "dtick": "D2", "minorloglabels": "complete", "exponentformat": "none"}

Rows = list[dict[str, object]]


def _event(outcome: Outcome, event: int) -> DiagnosedEvent:
    return outcome.result["events"][event]


@chart("diagnose")
def spectrum(outcome: Outcome) -> go.Figure:
    curve = outcome.json(CURVES)["spectrum"]
    common = {"x": curve["frequency_hz"], "mode": "lines", "hovertemplate": "%{x:.4g} Hz, %{y:.1f} dB"}
    made = figure(
        go.Scatter(y=curve["power_db"], name="All channels", line={"width": 1.2}, **common),
        go.Scatter(y=curve["ambient_db"], name="Ambient level", line={"color": MUTED, "dash": "dash"}, **common),
        x="Frequency (Hz)",
        y="Power (dB)",
        xaxis=LOG_AXIS,
    )
    for event in outcome.result["events"][:MARKED_EVENTS]:
        line = {"color": VERDICT_COLOURS[event["verdict"]], "dash": "dot", "width": 1.5}
        made.add_shape(
            type="line", x0=event["frequency_hz"], x1=event["frequency_hz"], y0=0, y1=1, yref="paper", line=line
        )
    return made


@chart("diagnose")
def spectrogram(outcome: Outcome) -> go.Figure:
    image = outcome.json(CURVES)["spectrogram"]
    # As an array it skips Plotly's check of each value, and travels as bytes.
    power_db = np.array(image["power_db"], np.float32)
    cells = go.Heatmap(
        x=image["time_s"],
        y=image["frequency_hz"],
        z=power_db,
        zmin=0,
        zmax=float(np.nanmax(power_db, initial=20)),
        colorscale=SEQUENTIAL,
        colorbar={"title": {"text": "Above ambient (dB)", "side": "right"}, "thickness": 12},
        name="Above ambient (dB)",
        hovertemplate="%{x:.4g} s, %{y:.3g} Hz: %{z:.1f} dB<extra></extra>",
    )
    return figure(cells, x="Time (s)", y="Frequency (Hz)", yaxis=LOG_AXIS)


@chart("diagnose")
def tracks(outcome: Outcome, event: NonNegativeInt = 0) -> go.Figure:
    found, track = _event(outcome, event), outcome.json(CURVES)["tracks"][event]
    titles = {
        "amplitude": f"Amplitude\n({found['unit'] or 'no unit'})",
        "frequency_hz": "Frequency\n(Hz)",
        "damping_percent": "Damping\n(%)",
    }
    made = panels(len(titles), 1, x="Time (s)", y="", height=380, shared_xaxes=True, vertical_spacing=0.05)
    line = {"color": VERDICT_COLOURS[found["verdict"]]}
    for row, (name, title) in enumerate(titles.items(), 1):
        curve = go.Scatter(x=track["time_s"], y=track[name], name=title.replace("\n", " "), mode="lines", line=line)
        made.add_trace(curve, row, 1).update_yaxes(title_text=title, row=row)
    # Left to itself, an axis blows a steady line's last digit up to look like a drift.
    known_hz = [hz for hz in track["frequency_hz"] if hz is not None] or [found["frequency_hz"]]
    made.update_yaxes(range=[0.98 * min(known_hz), 1.02 * max(known_hz)], row=2)
    made.update_yaxes(rangemode="tozero", row=1).update_yaxes(autorangeoptions={"include": [-1, 1]}, row=3)
    return made.update_layout(showlegend=False, hovermode="x")


@chart("diagnose")
def mode_shape(outcome: Outcome, event: NonNegativeInt = 0) -> go.Figure:
    shape = _event(outcome, event)["mode_shape"]
    spokes = [
        go.Scatterpolar(
            r=[0, point["magnitude"]],
            theta=[point["phase_deg"]] * 2,
            name=point["channel"],
            mode="lines+markers",
            marker={"size": [0, 8], "opacity": 1},
            line={"color": SERIES[rank], "width": 2} if rank < 6 else {"color": MUTED, "width": 1},
            showlegend=rank < 6,
            hovertemplate="%{r:.2f} at %{theta}",
        )
        for rank, point in enumerate(sorted(shape, key=lambda point: -point["magnitude"]))
    ]
    key = {"xref": "paper", "x": 0.5, "yref": "paper", "y": 0, "yanchor": "top", "yshift": -28, "showarrow": False}
    return figure(
        *reversed(spokes),
        x="",
        y="",
        height=380,
        polar={"radialaxis": {"range": [0, 1.05], "tickvals": [0.5, 1], "angle": 90, "tickangle": 90}},
        annotations=[key | {"text": "Relative amplitude (0 to 1) and phase (°)"}],
        legend={
            "orientation": "v",
            "x": 1.08,
            "y": 0.5,
            "yref": "paper",
            "yanchor": "middle",
            "traceorder": "reversed",
        },
        margin={"b": 56},
    )


@chart("diagnose")
def energy_flow(outcome: Outcome, event: NonNegativeInt = 0) -> go.Figure:
    flows = sorted(_event(outcome, event)["localization"]["flows"], key=lambda flow: -abs(flow["flow"]))[:SHOWN_FLOWS]
    bars = [
        go.Bar(
            x=[flow["flow"] if math.copysign(1, flow["flow"]) == sign else None for flow in flows],
            y=[f"{flow['bus']}, {flow['branch']}" for flow in flows],
            name=name,
            orientation="h",
        )
        for sign, name in [(1, "Leaves the bus"), (-1, "Enters the bus")]
    ]
    layout = {"yaxis": {"autorange": "reversed", "type": "category"}, "barmode": "relative"}
    return figure(*bars, x="Energy flow (share of the largest)", y="Bus and line", height=380, **layout)


@table("diagnose")
def modes(outcome: Outcome, event: int = 0) -> Rows:
    found = _event(outcome, event)
    return [
        {
            "Frequency (Hz)": mode["frequency_hz"],
            "Damping (%)": None if mode["damping_percent"] is None else round(mode["damping_percent"], 2) + 0.0,
            "Energy (%)": round(mode["energy_percent"], 1),
            f"Amplitude ({found['unit'] or 'no unit'})": mode["amplitude"],
        }
        for mode in found["modes"]
    ]


@table("diagnose")
def harmonics(outcome: Outcome, event: int = 0) -> Rows:
    return [
        {"Order": one["order"], "Frequency (Hz)": one["frequency_hz"], "Of the fundamental (%)": 100.0 * one["ratio"]}
        for one in _event(outcome, event)["harmonics"]
    ]


@table("diagnose")
def strongest_channels(outcome: Outcome, event: int = 0) -> Rows:
    return [
        {
            "Channel": channel["name"],
            "Unit": channel["unit"],
            "Amplitude": channel["amplitude"],
            "Phase (°)": round(channel["phase_deg"]),
            "Above noise (dB)": channel["snr_db"] and round(channel["snr_db"]),
        }
        for channel in _event(outcome, event)["channels"]
    ]


@table("diagnose")
def line_swings(outcome: Outcome, event: int = 0) -> Rows:
    return [
        {
            "Line": line["channel"] if line["branch"] in (None, "", SOLE_BRANCH) else line["branch"],
            "Metered at": line["bus"],
            "Peak to peak (MW)": 2.0 * line["amplitude_mw"],
        }
        for line in _event(outcome, event)["line_mw"]
    ]
