"""The report for a plant's owner: one HTML file, in plain words, that holds only the terminals that were picked.

It leaves the utility, so it is built up from those terminals. It names no other place, recording or project.
"""

from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go
from django.http import HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.http import content_disposition_header

from engine.diagnosis_results import DiagnosedEvent
from engine.errors import InputError
from engine.localization.results import Source
from engine.recording import Channel, Quantity
from engine.signals.powers import SOLE_BRANCH
from engine.signals.thinning import thin
from oscweb.charts.theme import MUTED, SERIES, panels
from oscweb.library.assessment import SUBSYNCHRONOUS_FROM_HZ, shown_time
from oscweb.library.models import Recording
from oscweb.library.report import SCRIPTS, STYLES, inlined

MOST_TERMINALS = 12
_DRAWN = {
    Quantity.ACTIVE_POWER: "Active power",
    Quantity.REACTIVE_POWER: "Reactive power",
    Quantity.VOLTAGE: "Voltage",
    Quantity.FREQUENCY: "Frequency",
    Quantity.CURRENT: "Current",
    Quantity.SPEED: "Speed",
    Quantity.OTHER: "Measurement",
}
_PANELS = 3
_SIGNALS_BY_KIND = {
    "governor": "The governor's speed signal and its output, and the position of each valve or gate.",
    "exciter": "The field voltage and current, the voltage set point, and the outputs of the stabilizer and limiters.",
    "poor damping": "The rotor speed, the field voltage, and the stabilizer's output, status and settings.",
    "inverter": "The plant controller's set points and commands, and the inverters' currents and PLL frequency.",
    "unstable control": "The inverters' currents, PLL frequency and set points, and their control settings.",
    "load": "The power drawn by each large drive, furnace or process, and its operating cycle.",
}


def terminal_of(channel: Channel) -> str:
    branch = None if channel.branch == SOLE_BRANCH else channel.branch
    if branch and channel.bus and not branch.startswith(f"{channel.bus}-"):
        return f"{channel.bus}, {branch}"
    return branch or channel.bus or channel.name


def terminals_of(recording: Recording) -> dict[str, list[int]]:
    """Each bus and each branch that is metered, with its channels that can be drawn."""
    terminals: dict[str, list[int]] = {}
    for row, channel in enumerate(recording.signal.channels):
        if channel.quantity in _DRAWN:
            terminals.setdefault(terminal_of(channel), []).append(row)
    return terminals


def _source_among(event: DiagnosedEvent, channels: Sequence[Channel]) -> Source | None:
    """The event's source, if it lies at or behind one of these channels' terminals."""
    if event["localization"].get("origin") == "grid":
        return None
    for source in (source for source in event["sources"] if source["active"]):
        if any(one.bus == source["bus"] and source["beyond"] in (None, one.branch) for one in channels):
            return source
    return None


def terminals_at_source(recording: Recording, event: DiagnosedEvent) -> list[str]:
    """The terminals that the event's source lies at or behind: those that its owner is most likely asked about."""
    channels = recording.signal.channels
    terminals = terminals_of(recording).items()
    return [name for name, rows in terminals if _source_among(event, [channels[row] for row in rows])][:MOST_TERMINALS]


def _figure(recording: Recording, event: DiagnosedEvent, rows: list[int]) -> go.Figure:
    channels, margin_s = recording.signal.channels, (event["end_s"] - event["start_s"]) / 2
    kinds = sorted(
        {(channels[row].quantity, channels[row].unit) for row in rows},
        key=lambda kind: (list(_DRAWN).index(kind[0]), kind[1]),
    )[:_PANELS]
    made = panels(len(kinds), 1, x="Time from the oscillation's start (s)", y="", shared_xaxes=True)
    names = list(dict.fromkeys(terminal_of(channels[row]) for row in rows))
    time_s, values = thin(recording.path, rows, event["start_s"] - margin_s, event["end_s"] + margin_s, 2000)
    listed = set()
    for panel, (quantity, unit) in enumerate(kinds, 1):
        for channel, own in zip((channels[row] for row in rows), values, strict=True):
            if (channel.quantity, channel.unit) == (quantity, unit):
                name = terminal_of(channel)
                line = {"color": SERIES[names.index(name) % len(SERIES)], "width": 1}
                style = {"name": name, "legendgroup": name, "showlegend": name not in listed, "line": line}
                made.add_scatter(x=time_s - event["start_s"], y=own, row=panel, col=1, **style)
                listed.add(name)
        made.update_yaxes(title_text=_DRAWN[quantity] + f" ({unit})" * bool(unit), row=panel)
    made.add_vrect(0, event["end_s"] - event["start_s"], fillcolor=MUTED, opacity=0.12, line_width=0)
    return made.update_layout(showlegend=True)


def _swings(event: DiagnosedEvent, channels: Sequence[Channel]) -> list[dict[str, Any]]:
    amplitudes = {one["name"]: (one["amplitude"], one["unit"]) for one in event["channels"]}
    amplitudes |= {one["channel"]: (one["amplitude_mw"], "MW") for one in event["line_mw"]}
    return [
        {
            "terminal": terminal_of(channel),
            "quantity": _DRAWN[channel.quantity],
            "size": float(f"{2 * amplitudes[channel.name][0]:.3g}"),
            "unit": amplitudes[channel.name][1],
        }
        for channel in channels
        if channel.name in amplitudes
    ]


def _signals_to_ask_for(event: DiagnosedEvent, source: Source | None) -> list[str]:
    signals = ["Each unit's active power, reactive power and terminal voltage."]
    if source and (part := source["kind"] or source.get("side")) in _SIGNALS_BY_KIND:
        signals.append(_SIGNALS_BY_KIND[part])
    else:
        signals.append("The set points and outputs of the controls of power and of voltage, and any stabilizer's.")
    if event["frequency_hz"] >= SUBSYNCHRONOUS_FROM_HZ:
        signals.append("Waveforms of all three phases' voltage and current, from a fault recorder, as COMTRADE files.")
    return signals


def owner_report_response(recording: Recording, rank: int, picked: Sequence[str], note: str = "") -> HttpResponse:
    terminals, events = terminals_of(recording), recording.found_events
    if not 0 <= rank < len(events):
        raise InputError(f"{recording.name} has no such event to report on.")
    if unknown := [name for name in picked if name not in terminals]:
        raise InputError(f"{recording.name} has no terminal called {unknown[0]!r}.")
    if not 0 < len(picked := list(dict.fromkeys(picked))) <= MOST_TERMINALS:
        raise InputError(f"Pick from 1 to {MOST_TERMINALS} terminals.")
    event, rows = events[rank], [row for name in picked for row in terminals[name]]
    channels = [recording.signal.channels[row] for row in rows]
    source = _source_among(event, channels)
    context = {
        "terminals": picked,
        "verdict": event["verdict"],
        "frequency_hz": float(f"{event['frequency_hz']:.3g}"),
        "period_s": 1 / event["frequency_hz"],
        "duration_s": event["end_s"] - event["start_s"],
        "began": shown_time(recording, event["start_s"]),
        "ended": shown_time(recording, event["end_s"]),
        "is_source": source is not None,
        "is_behind": bool(source and source["beyond"]),
        "is_sure": event["localization"]["confidence"] == "high",
        "kind": source and source["kind"],
        "swings": _swings(event, channels),
        "figure": _figure(recording, event, rows),
        "signals": _signals_to_ask_for(event, source),
        # Ten samples a cycle draw a swing well.
        "rate_hz": max(round(10 * event["frequency_hz"]), 1),
        "note": note,
        "now": timezone.now(),
        "styles": inlined(STYLES),
        "scripts": inlined(SCRIPTS),
    }
    disposition = content_disposition_header(True, f"Oscillation at {context['frequency_hz']:g} Hz.html") or ""
    page = render_to_string("monitoring/owner_report.html", context)
    return HttpResponse(page, headers={"Content-Disposition": disposition})
