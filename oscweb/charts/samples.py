"""A first look at a sample set."""

import numpy as np
import plotly.graph_objects as go

from engine.samples import FORCED, NATURAL, UNLABELLED, SampleSet
from oscweb.charts.theme import VERDICT_COLOURS, panels

CLASSES = {FORCED: "forced", NATURAL: "natural", UNLABELLED: "unlabelled"}
COLUMNS, SHOWN = 3, 6
MAX_POINTS = 6000


def samples_figure(samples: SampleSet) -> go.Figure:
    """A few samples spread over each class; of one with many channels, the channel that swings most."""
    classes = [rows for label in CLASSES if len(rows := np.flatnonzero(samples.y == label))]
    each = SHOWN // len(classes)
    shown = [row for rows in classes for row in rows[:: max(len(rows) // each, 1)][:each]]
    titles = [f"Sample {row + 1}, {CLASSES[samples.y[row]]}" for row in shown]
    y = f"Value ({samples.unit or 'no unit'})"
    made = panels(-(-len(shown) // COLUMNS), COLUMNS, x="Time (s)", y=y, titles=titles, vertical_spacing=0.2)
    for place, (row, title) in enumerate(zip(shown, titles, strict=True)):
        lines = np.nan_to_num(samples.x[row].reshape(-1, samples.x.shape[-1])[:, :MAX_POINTS])
        line = {"width": 1.2, "color": VERDICT_COLOURS.get(CLASSES[samples.y[row]])}
        # Between the quartiles, so that a fault's spike does not count as a swing.
        swings = np.ptp(np.percentile(lines, [25, 75], axis=1), axis=0)
        trace = go.Scatter(y=lines[swings.argmax()], dx=1 / samples.rate_hz, name=title, mode="lines", line=line)
        made.add_trace(trace, place // COLUMNS + 1, place % COLUMNS + 1)
    return made.update_layout(showlegend=False)
