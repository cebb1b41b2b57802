"""A diagnosis in an engineer's words."""

import numpy as np

from engine.diagnosis_results import DiagnosedEvent, Span
from engine.recording import Recording
from engine.signals.point_on_wave import fundamental_of
from engine.verdicts.judging import too_slow

_TITLES = {"forced": "Forced oscillation", "natural": "Natural oscillation", "inconclusive": "Oscillation"}


def _figure(value: float, digits: int = 3) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def event_summary(event: DiagnosedEvent) -> str:
    decimals = max(0, int(np.ceil(np.log10(event["frequency_hz"] / 2))))
    size = f"{_figure(2 * event['amplitude'])} {event['unit']}".strip()
    sentences = [
        f"{_TITLES[event['verdict']]} at {_figure(event['frequency_hz'])} Hz "
        f"from {event['start_s']:z.{decimals}f} s to {event['end_s']:z.{decimals}f} s, {size} peak to peak"
        + (f", {event['damping_percent']:z.1f}% damping." if event["verdict"] == "natural" else ".")
    ]
    if event["verdict"] == "inconclusive":
        sentences.append("The record cannot tell whether it is forced or natural.")
    if event["sources"]:
        source = event["sources"][0]
        place = f"beyond {source['beyond']} from bus {source['bus']}" if source["beyond"] else f"bus {source['bus']}"
        sentences.append(f"Likeliest source: {', '.join(filter(None, [place, source['kind']]))}.")
    return " ".join(sentences)


def overview(events: list[DiagnosedEvent], span: Span) -> str:
    if not events:
        quiet = f"No oscillation stands out of the ambient noise from {span['low_hz']:g} to {span['high_hz']:.4g} Hz."
        return " ".join(filter(None, [quiet, too_slow(span["rate_hz"])]))
    others = {0: "", 1: " One weaker event was also found."}
    return events[0]["summary"] + others.get(len(events) - 1, f" {len(events) - 1} weaker events were also found.")


def sideband_warnings(recording: Recording, events: list[DiagnosedEvent]) -> list[str]:
    """A subsynchronous oscillation goes by two frequencies: that in the phasors, and that in the waveforms."""
    mains_hz = fundamental_of(recording)
    return [
        f"Frequencies are those of the phasors. The oscillation at {_figure(hz)} Hz lies in the waveforms at "
        f"{_figure(mains_hz - hz)} Hz, at {_figure(mains_hz + hz)} Hz, or at both."
        for hz in (event["frequency_hz"] for event in events)
        if mains_hz and hz < mains_hz
    ]
