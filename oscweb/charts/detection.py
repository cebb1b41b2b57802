"""The figures of a detector's training and of its comparison with another."""

from typing import Literal

import numpy as np
import plotly.graph_objects as go

from engine.errors import InputError
from oscweb.charts import Outcome, chart, table
from oscweb.charts.theme import MUTED, SEQUENTIAL, SERIES, VERDICT_COLOURS, confusion_matrix, figure, panels

TRAINING, COMPARISON = "train-detector", "evaluate-detector"
Level = Literal["windows", "events"]
_CONFUSIONS = {"windows": "confusion", "events": "event_confusion"}
_SCORES = {
    "event_accuracy": "Event accuracy",
    "accuracy": "Window accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "calibration_error": "Calibration error",
}
_PANELS_ACROSS, _TITLE_LENGTH, _LINKED_EVENTS = 3, 42, 100


@chart(TRAINING, COMPARISON)
def confusion(outcome: Outcome, level: Level) -> go.Figure:
    matrix = outcome.result[_CONFUSIONS[level]]
    # No event is truly inconclusive, so that row is left off.
    made = confusion_matrix(matrix["labels"], matrix["counts"], height=280)
    return made.update_traces(y=matrix["labels"][:2], customdata=made.data[0].customdata[:2])


@chart(TRAINING, COMPARISON)
def samples(outcome: Outcome, level: Level, truth: int, called: int) -> go.Figure:
    matrix, stored = outcome.result[_CONFUSIONS[level]], outcome.arrays("examples.npz")
    true_name, called_name = matrix["labels"][truth], matrix["labels"][called]
    rows = np.flatnonzero((stored["level"] == level) & (stored["truth"] == truth) & (stored["called"] == called))
    if not len(rows):
        raise InputError(f"No {true_name} {level} were called {called_name}.")
    names = [outcome.event(event).text for event in stored["event"][rows].tolist()]
    titles = [
        f"{'…' * (len(name) > _TITLE_LENGTH)}{name[-_TITLE_LENGTH:]}: "
        + ("no event found" if np.isnan(p) else f"p = {p:.2f}")
        for name, p in zip(names, stored["p_forced"][rows], strict=True)
    ]
    across = min(len(rows), _PANELS_ACROSS)
    down = -(-len(rows) // across)
    made = panels(down, across, x="Time (s)", y="Signal (own unit)", titles=titles, height=130 + 170 * down)
    line = {"color": VERDICT_COLOURS[true_name], "width": 1}
    for place, row in enumerate(rows):
        trace = go.Scatter(dx=1 / stored["rate_hz"].item(), y=stored["x"][row], line=line, name=names[place])
        made.add_trace(trace, place // across + 1, place % across + 1)
    heading = f"{len(rows)} of the {matrix['counts'][truth][called]:,} {true_name} {level} called {called_name}"
    made.add_annotation(text=heading, xref="paper", yref="paper", x=0, y=1, yshift=48, showarrow=False, font_size=15)
    file, column = ("events.csv", "verdict") if level == "events" else ("predictions.csv", "called")
    events = (row["event"] for row in outcome.rows(file) if (row["truth"], row[column]) == (true_name, called_name))
    links = [outcome.event(event)._asdict() for event in list(dict.fromkeys(events))[:_LINKED_EVENTS]]
    return made.update_layout(showlegend=False, margin_t=60, meta={"links": links})


@table(TRAINING, COMPARISON)
def scores(outcome: Outcome) -> list[dict[str, object]]:
    metrics = outcome.result["metrics"]
    models = {"Candidate": "", "Current": "current_"} if "current_accuracy" in metrics else {"This model": ""}
    return [
        {"Detector": model}
        | {f"{title} (%)": round(100 * metrics[prefix + name], 1) for name, title in _SCORES.items()}
        for model, prefix in models.items()
    ]


@table(TRAINING)
def split(outcome: Outcome) -> list[dict[str, object]]:
    headings = {"forced": "Forced events", "natural": "Natural events", "windows": "Windows"}
    return [
        {"Used for": part["side"].capitalize()} | {heading: part[name] for name, heading in headings.items()}
        for part in outcome.result["split"]
    ]


@chart(TRAINING)
def learning(outcome: Outcome) -> go.Figure:
    history = outcome.json("curves.json")["history"]
    if not history:
        raise InputError("This detector has no network to train.")
    epochs = list(range(1, len(history) + 1))
    curves = {"loss": "Training loss", "held_out_loss": "Held-out loss"}
    losses = [go.Scatter(x=epochs, y=[epoch[key] for epoch in history], name=name) for key, name in curves.items()]
    percent = [100 * epoch["held_out_accuracy"] for epoch in history]
    accuracy = go.Scatter(x=epochs, y=percent, name="Held-out accuracy", yaxis="y2", line_dash="dot")
    right = {"title_text": "Accuracy (%)", "overlaying": "y", "side": "right", "showgrid": False, "automargin": True}
    right |= {"range": [min(50, *percent), 101], "tickmode": "auto"}
    return figure(*losses, accuracy, x="Epoch", y="Cross-entropy (nats)", yaxis2=right)


@chart(TRAINING)
def search(outcome: Outcome) -> go.Figure:
    grid = outcome.json("curves.json")["search"]
    if not grid:
        raise InputError("Fine-tuning keeps the starting detector's C and gamma.")
    cells = go.Heatmap(
        x=[f"{penalty:g}" for penalty in grid["penalties"]],
        y=[f"{gamma:g}" for gamma in grid["gammas"]],
        z=(100 * np.transpose(grid["scores"])).round(2).tolist(),
        texttemplate="%{z:.1f}",
        hovertemplate="C %{x}, gamma %{y}: %{z:.1f}%<extra></extra>",
        colorscale=SEQUENTIAL,
        zmin=50,
        zmax=100,
        colorbar_title_text="%",
    )
    return figure(cells, x="C (no unit)", y="Gamma (no unit)", xaxis_type="category", yaxis_type="category")


@chart(TRAINING)
def feature_map(outcome: Outcome) -> go.Figure:
    found = {name: np.array(values) for name, values in outcome.json("curves.json")["map"].items()}
    traces = [
        go.Scatter(
            x=found["points"][found["y"] == label, 0].tolist(),
            y=found["points"][found["y"] == label, 1].tolist(),
            text=[outcome.event(event).text for event in found["event"][found["y"] == label].tolist()],
            name=name.title(),
            mode="markers",
            marker={"color": VERDICT_COLOURS[name], "size": 6, "opacity": 0.75, "symbol": label},
        )
        for label, name in enumerate(outcome.result["confusion"]["labels"])
    ]
    return figure(*traces, x="t-SNE 1 (no unit)", y="t-SNE 2 (no unit)")


@chart(TRAINING)
def importance(outcome: Outcome) -> go.Figure:
    falls = dict(sorted(outcome.json("curves.json")["importance"].items(), key=lambda item: item[1]))
    bars = go.Bar(x=[100 * fall for fall in falls.values()], y=list(falls), orientation="h", marker_color=SERIES[0])
    return figure(bars, x="Fall in the right class's probability (points)", y="Feature shuffled", height=460)


@chart(TRAINING)
def calibration(outcome: Outcome) -> go.Figure:
    curve = outcome.json("curves.json")["calibration"]
    ideal = go.Scatter(x=[0, 1], y=[0, 1], name="Ideal", mode="lines", line={"color": MUTED, "dash": "dash"})
    found = go.Scatter(
        x=curve["predicted"],
        y=curve["observed"],
        text=[f"{count:,} windows" for count in curve["count"]],
        name="Held-out windows",
        mode="lines+markers",
        line_color=SERIES[0],
    )
    return figure(ideal, found, x="Stated probability of forced (0 to 1)", y="Truly forced (share, 0 to 1)")
