"""The result page of an electromechanical simulation."""

import numpy as np
import plotly.graph_objects as go

from engine.samples import SampleSet
from oscweb.charts import Outcome, chart
from oscweb.charts.theme import VERDICT_COLOURS, figure, panels

COLUMNS = 3
MOST_SAMPLES = 7200
MOST_DOTS = 1500


@chart("simulate")
def event_examples(outcome: Outcome) -> go.Figure:
    """The first event of each kind."""
    rows = outcome.rows("events.csv")
    kinds = [row["kind"] for row in rows]
    shown = [kinds.index(kind["kind"]) for kind in outcome.result["kinds"]]
    titles = [_title(rows[index]) for index in shown]
    grid_rows = -(-len(shown) // COLUMNS)
    made = panels(grid_rows, min(COLUMNS, len(shown)), x="", y=_axis(outcome), titles=titles)
    for place, index in enumerate(shown):
        made.add_trace(_signal(outcome, index, rows[index]), place // COLUMNS + 1, place % COLUMNS + 1)
    for place in range(len(shown))[-COLUMNS:]:
        made.update_xaxes(title_text="Time (s)", row=place // COLUMNS + 1, col=place % COLUMNS + 1)
    return made.update_layout(showlegend=False)


@chart("simulate")
def event_map(outcome: Outcome) -> go.Figure:
    """Every event by its frequency and its start, which should not tell the classes apart."""
    rows = list(enumerate(outcome.rows("events.csv")))[:MOST_DOTS]
    traces = []
    for verdict, symbol in (("forced", "diamond"), ("natural", "circle")):
        events = {index: row for index, row in rows if row["verdict"] == verdict}
        traces.append(
            go.Scatter(
                x=[float(row["frequency_hz"]) for row in events.values()],
                y=[float(row["start_s"]) for row in events.values()],
                hovertext=[_title(row) for row in events.values()],
                customdata=[f"index={index}" for index in events],
                name=verdict.capitalize(),
                mode="markers",
                marker={"color": VERDICT_COLOURS[verdict], "symbol": symbol, "size": 8, "opacity": 0.75},
            )
        )
    axis = {"type": "log", "tickvals": [0.05, 0.1, 0.2, 0.5, 1, 2, 5]}
    return figure(*traces, x="Frequency (Hz)", y="Start in the record (s)", xaxis=axis)


@chart("simulate")
def one_event(outcome: Outcome, index: int) -> go.Figure:
    row = outcome.rows("events.csv")[index]
    made = figure(_signal(outcome, index, row), x="Time (s)", y=_axis(outcome), showlegend=True)
    return made.add_vrect(float(row["start_s"]), float(row["end_s"]), fillcolor="grey", opacity=0.12, line_width=0)


def _signal(outcome: Outcome, index: int, row: dict[str, str]) -> go.Scatter:
    """The terminal at which the event's frequency stands out most."""
    x = SampleSet.load(outcome.folder).x
    terminals = x.reshape(outcome.result["events"], -1, x.shape[-1])[index, :, :MOST_SAMPLES]
    power = abs(np.fft.rfft(np.diff(terminals))) ** 2
    hertz = np.fft.rfftfreq(terminals.shape[1] - 1, 1 / outcome.result["rate_hz"])
    near = abs(hertz - float(row["frequency_hz"])) < 0.06
    values = terminals[(power[:, near].sum(axis=1) / (power.sum(axis=1) + 1e-30)).argmax()]
    line = {"color": VERDICT_COLOURS[row["verdict"]], "width": 1}
    return go.Scatter(y=values, dx=1 / outcome.result["rate_hz"], mode="lines", line=line, name=_title(row))


def _title(row: dict[str, str]) -> str:
    kind = row["kind"].replace("_", " ").capitalize()
    frequency = "" if row["verdict"] == "none" else f"{float(row['frequency_hz']):.2f} Hz"
    return ", ".join(filter(None, [kind, row["waveform"], frequency]))


def _axis(outcome: Outcome) -> str:
    return f"{outcome.result['quantity'].replace('_', ' ').capitalize()} ({outcome.result['unit']})"
