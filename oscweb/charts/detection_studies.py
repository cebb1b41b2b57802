"""The figures and tables of the detector's studies."""

import plotly.graph_objects as go

from engine.detection.studies.plan import StudyName
from oscweb.charts import Outcome, chart, table
from oscweb.charts.theme import figure

KIND = "study-detector"


def _rows(outcome: Outcome, study: str) -> list[dict]:
    rows = [row for row in outcome.result["rows"] if row["study"] == study]
    if not rows:
        raise LookupError(study)
    return rows


def _accuracy(rows: list[dict]) -> tuple[list[float], dict]:
    """In percent, with the standard deviation over the seeds as error bars."""
    bars = {"array": [100 * row["accuracy_sd"] for row in rows], "thickness": 1}
    return [100 * row["accuracy"] for row in rows], bars


@chart(KIND)
def accuracies(outcome: Outcome, study: StudyName) -> go.Figure:
    rows = _rows(outcome, study)
    models = list(dict.fromkeys(row["model"] for row in rows))
    if len(models) == len(rows):
        percent, bars = _accuracy(rows)
        dots = go.Scatter(x=percent, y=models, error_x=bars, mode="markers", marker_size=10, name="Accuracy")
        axis = {"type": "category", "autorange": "reversed"}
        return figure(dots, x="Window accuracy (%)", y="Model", height=140 + 32 * len(rows), yaxis=axis)
    traces = []
    for model in models:
        own = [row for row in rows if row["model"] == model]
        percent, bars = _accuracy(own)
        traces.append(
            go.Scatter(x=[row["condition"] for row in own], y=percent, error_y=bars, name=model, mode="markers")
        )
    return figure(*traces, x="Condition", y="Window accuracy (%)", height=420, scattermode="group", scattergap=0.4)


@table(KIND)
def cases(outcome: Outcome, study: StudyName) -> list[dict[str, object]]:
    return [
        ({"Condition": row["condition"]} if row["condition"] else {})
        | {
            "Model": row["model"],
            "Accuracy (%)": f"{100 * row['accuracy']:.1f} ± {100 * row['accuracy_sd']:.1f}",
            **{f"{name.title()} (%)": round(100 * row[name], 1) for name in ("precision", "recall", "f1")},
            "HKD-SVM's median lead (points)": round(100 * row["median_lead"], 1),
            "Wilcoxon p": row["p_value"],
        }
        for row in _rows(outcome, study)
    ]
