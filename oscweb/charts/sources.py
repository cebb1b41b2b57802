"""What the meters say of an event's source. Diagnoses that earlier releases stored may lack any of it."""

import plotly.graph_objects as go
from pydantic import NonNegativeInt

from engine.diagnosis_results import DiagnosedEvent
from engine.errors import InputError
from engine.localization.opinions import Place
from engine.signals.powers import SOLE_BRANCH
from oscweb.charts import Outcome, chart, table
from oscweb.charts.theme import MUTED, SERIES, figure

# Further curves are grey.
COLOURED_CURVES = 6

Rows = list[dict[str, object]]


def _event(outcome: Outcome, event: int) -> DiagnosedEvent:
    return outcome.result["events"][event]


def _titled(title: str, unit: str) -> str:
    return f"{title} ({unit})" if unit else title


@chart("diagnose")
def energy_over_time(outcome: Outcome, event: NonNegativeInt = 0) -> go.Figure:
    if not (curves := _event(outcome, event)["localization"].get("energy")):
        raise InputError("This diagnosis holds no energy curves. Diagnose the recording again.")
    lines = [
        go.Scatter(
            x=curves["time_s"],
            y=curve["energy"],
            name=curve["bus"] if curve["branch"] == SOLE_BRANCH else f"{curve['bus']} into {curve['branch']}",
            mode="lines",
            line={"color": SERIES[rank], "width": 2} if rank < COLOURED_CURVES else {"color": MUTED, "width": 1},
            showlegend=rank < COLOURED_CURVES,
            hovertemplate=f"%{{y:.4g}} {curves['unit']} by %{{x:.4g}} s",
        )
        for rank, curve in enumerate(curves["terminals"])
    ]
    return figure(*lines, x="Time (s)", y=_titled("Energy sent out", curves["unit"] or "no unit"), height=380)


@table("diagnose")
def sidebands(outcome: Outcome, event: int = 0) -> Rows:
    waveform = _event(outcome, event).get("waveform")
    return [
        {
            "In the waveforms (Hz)": round(sideband["frequency_hz"], 1),
            "Sequence": sideband["sequence"],
            "Measured on": sideband["channel"],
            _titled("Amplitude", sideband["unit"]): sideband["amplitude"],
            "Of the fundamental (%)": round(sideband["percent"], 2),
        }
        for sideband in (waveform["sidebands"] if waveform else ())
    ]


@table("diagnose")
def plants_at_sidebands(outcome: Outcome, event: int = 0) -> Rows:
    if not (waveform := _event(outcome, event).get("waveform")):
        return []
    rows: Rows = []
    for plant in waveform["plants"]:
        row: dict[str, object] = {"Plant": str(Place(plant["bus"], plant["beyond"]))}
        for sideband, at in zip(waveform["sidebands"], plant["sidebands"], strict=True):
            hertz = f"{sideband['frequency_hz']:.1f} Hz"
            row[_titled(f"Power out at {hertz}", plant["power_unit"])] = _rounded(at["power"])
            row[_titled(f"Resistance at {hertz}", plant["impedance_unit"])] = _rounded(at["resistance"])
            row[_titled(f"Current at {hertz}", plant["current_unit"])] = _rounded(at["current"])
        rows.append(row | {"Lead of its current (%)": round(plant["lead_percent"], 1) + 0.0})
    return rows


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.3g}")
