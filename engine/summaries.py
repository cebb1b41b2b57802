"""A diagnosis in an engineer's words."""

import numpy as np

from engine.diagnosis_results import DiagnosedEvent, Span
from engine.localization.opinions import Place
from engine.localization.results import POOR_DAMPING, THIS_PLANT, UNSTABLE_CONTROL, Source, WaveformEvent
from engine.localization.terminals.repeats import OWN_FREQUENCY_FROM
from engine.verdicts.judging import too_slow

_TITLES = {"forced": "Forced oscillation", "natural": "Natural oscillation", "inconclusive": "Oscillation"}
_SIDES = {"governor": "on the governor's side", "exciter": "on the side of the exciter or voltage control"}


def _figure(value: float, digits: int = 3) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def event_summary(event: DiagnosedEvent) -> str:
    decimals = max(0, int(np.ceil(np.log10(event["frequency_hz"] / 2))))
    span = f"from {event['start_s']:z.{decimals}f} s to {event['end_s']:z.{decimals}f} s"
    size = f"{_figure(2 * event['amplitude'])} {event['unit']}".strip() + " peak to peak"
    doubt = "The record cannot tell whether it is forced or natural." * (event["verdict"] == "inconclusive")
    if waveform := event.get("waveform"):
        sentences = [_headline(event, waveform), doubt, _converter_source(event), f"It lasts {span}, {size}."]
    else:
        damping = f", {event['damping_percent']:z.1f}% damping" * (event["verdict"] == "natural")
        headline = f"{_TITLES[event['verdict']]} at {_figure(event['frequency_hz'])} Hz {span}, {size}{damping}."
        sentences = [headline, doubt, _likeliest_source(event)]
    return " ".join(filter(None, sentences))


def _likeliest_source(event: DiagnosedEvent) -> str:
    if not event["sources"]:
        return ""
    source, found = event["sources"][0], event["localization"]
    bus = str(Place(source["bus"]))
    plant = bus if source["bus"] == THIS_PLANT else f"the plant at {bus}"
    is_alone = len({flow["bus"] for flow in found["flows"]}) <= 1
    if found.get("origin") == "grid":
        return f"It comes from the grid, not from {plant if is_alone else 'any metered plant'}."
    if found.get("answer") == "none of these":
        return f"None of the grid's plants and loads explains it well. The nearest match is {bus}."
    if found.get("answer") == "two sources":
        named = (_place_and_kind(one) for one in event["sources"] if one["active"])
        return f"Likeliest sources, acting at once: {'; '.join(named)}."
    parts = [source["kind"]]
    # Only a model can tell a machine's exciter from a converter's voltage control.
    if (side := source.get("side")) and "response_matching" not in source["methods"]:
        parts = [*parts * (source["kind"] == POOR_DAMPING), _SIDES[side]]
    if found.get("origin") == "plant" and is_alone:
        return f"It comes from {', '.join(filter(None, [plant, *parts]))}."
    place = f"beyond {source['beyond']} from {bus}" if source["beyond"] else bus
    return f"Likeliest source: {', '.join(filter(None, [place, *parts]))}."


def _place_and_kind(source: Source) -> str:
    return ", ".join(filter(None, [str(Place(source["bus"], source["beyond"])), source["kind"]]))


def _headline(event: DiagnosedEvent, waveform: WaveformEvent) -> str:
    order, sequence = waveform["frequency_hz"] / waveform["fundamental_hz"], waveform["sidebands"][0]["sequence"]
    band = "sub-synchronous" if order < 1 else "super-synchronous" if order < OWN_FREQUENCY_FROM else "high-frequency"
    title = f"{'forced ' * (event['verdict'] == 'forced')}{band} oscillation".capitalize()
    aside = f" ({_figure(waveform['phasor_hz'])} Hz in the phasors)" * (order < OWN_FREQUENCY_FROM)
    aside = f" ({sequence} sequence)" if sequence in ("negative", "zero") else aside
    hertz = _figure(waveform["frequency_hz"], 3 if waveform["frequency_hz"] < 1000 else 4)
    return f"{title} at {hertz} Hz in the waveforms{aside}, {waveform['trend']}."


def _converter_source(event: DiagnosedEvent) -> str:
    if not event["sources"]:
        return ""
    source = event["sources"][0]
    if event["localization"].get("origin") == "grid":
        return "It comes from the grid, not from any metered plant."
    place = str(Place(source["bus"], source["beyond"]))
    where = place if place.startswith("beyond ") else f"in {place}" if source["beyond"] else f"at {place}"
    if source["kind"] == UNSTABLE_CONTROL:
        return f"An unstable control {where} feeds it."
    if event["verdict"] == "natural":
        return f"A control {where} weakens its damping."
    return f"Its source is {where}."


def waveform_lines(event: DiagnosedEvent) -> list[str]:
    """For a terminal: the event's sidebands, and each plant's part at the stronger one."""
    if not (waveform := event.get("waveform")):
        return []
    lines = [
        f"Sideband: {one['frequency_hz']:.1f} Hz{f', {sequence} sequence' if (sequence := one['sequence']) else ''}, "
        f"{_figure(one['amplitude'])} {one['unit']} on {one['channel']}, {one['percent']:.2f}% of the fundamental"
        for one in waveform["sidebands"]
    ]
    for plant in waveform["plants"]:
        power, resistance = sum(at["power"] for at in plant["sidebands"]), plant["sidebands"][0]["resistance"]
        parts = [f"{'sends out' if power > 0 else 'takes in'} {_figure(abs(power))} {plant['power_unit']}".strip()]
        if resistance is not None:
            ohms = f"{_figure(resistance)} {plant['impedance_unit'].replace('Ω', 'ohm')}".strip()
            parts.append(f"resistance {ohms} at {waveform['frequency_hz']:.1f} Hz")
        lines.append(f"Plant: {Place(plant['bus'], plant['beyond'])} {', '.join(parts)}")
    return lines


def overview(events: list[DiagnosedEvent], span: Span) -> str:
    if not events:
        quiet = f"No oscillation stands out of the ambient noise from {span['low_hz']:g} to {span['high_hz']:.4g} Hz."
        return " ".join(filter(None, [quiet, too_slow(span["rate_hz"])]))
    others = {0: "", 1: " One weaker event was also found."}
    return events[0]["summary"] + others.get(len(events) - 1, f" {len(events) - 1} weaker events were also found.")
