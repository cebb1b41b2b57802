"""One recording in; its events, their verdicts and their sources out."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from engine.context import Context
from engine.detection.detector import Detector, load_detector
from engine.errors import InputError
from engine.events.bands import split_bands
from engine.events.differences import take_differences
from engine.events.finder import LOWEST_HZ, MOST_EVENTS, Event, events_in
from engine.events.spectra import spectrogram, spectrum
from engine.events.tables import event_tables, event_track
from engine.localization.sources import locate
from engine.recording import Recording
from engine.signals.point_on_wave import fundamental_of
from engine.threads import one_blas_thread
from engine.verdicts.judging import Verdict, judge, too_slow

Row = dict[str, Any]

_TITLES = {"forced": "Forced oscillation", "natural": "Natural oscillation", "inconclusive": "Oscillation"}


@dataclass(frozen=True)
class Scope:
    """The part of a recording to look at. No channels means all of them."""

    start_s: float | None = None
    end_s: float | None = None
    low_hz: float = LOWEST_HZ
    high_hz: float | None = None
    channels: Sequence[str] = ()


@dataclass(frozen=True)
class Diagnosis:
    events: list[Row]
    summary: str
    warnings: list[str]
    # How many findings of each kind reading and cleaning made.
    cleaning: dict[str, int]
    span: Row
    # The spectrum, the spectrogram and each event's tracks.
    curves: Row


@one_blas_thread()
def diagnose(
    recording: Recording,
    scope: Scope | None = None,
    detector: Detector | None = None,
    find_sources: Callable[..., Row] = locate,
    context: Context | None = None,
) -> Diagnosis:
    """Diagnose a prepared recording. `find_sources` is `locate`, with any grid and localizer bound to it."""
    scope, context, detector = scope or Scope(), context or Context(), detector or load_detector()
    low_hz, high_hz = scope.low_hz, min(scope.high_hz or np.inf, recording.rate_hz / 2)
    if low_hz >= high_hz:
        raise InputError(f"the band starts at {low_hz:g} Hz, and this recording holds nothing above {high_hz:g} Hz")

    context.progress(0, "Looking for oscillations")
    differences = take_differences(recording, scope.start_s, scope.end_s, scope.channels)
    bands = split_bands(differences, low_hz, high_hz)
    events = events_in(differences, bands, low_hz, high_hz)
    rows = []
    for number, event in enumerate(events):
        context.progress(0.5 + 0.4 * number / len(events), f"Judging the event at {event.frequency_hz:.3g} Hz")
        row = event_tables(event) | asdict(verdict_on(event, detector))
        rows.append(row | _sources(event, row["verdict"], find_sources))
        rows[-1]["summary"] = _summary(rows[-1])

    context.progress(0.9, "Computing the spectra")
    curves = {
        "spectrum": spectrum(differences, bands, low_hz, high_hz),
        "spectrogram": spectrogram(differences, bands),
        "tracks": [event_track(event) for event in events],
    }
    span = {
        "start_s": differences.start_s,
        "end_s": differences.end_s,
        "low_hz": low_hz,
        "high_hz": high_hz,
        "rate_hz": recording.rate_hz,
        "channels": len(differences.channels),
    }
    cleaning = dict(Counter(finding.kind for finding in recording.findings).most_common())
    return Diagnosis(rows, _overview(rows, span), _warnings(recording, events), cleaning, span, curves)


def verdict_on(event: Event, detector: Detector) -> Verdict:
    """A detector that was trained on windows alone borrows the starter's event stage."""
    stage = detector.event_stage or load_detector().event_stage
    assert stage
    return judge(event, stage, detector)


def _sources(event: Event, verdict: str, find_sources: Callable[..., Row]) -> Row:
    found = find_sources(
        event.differences.recording,
        event.start_s,
        event.end_s,
        event.frequency_hz,
        harmonics_hz=[order * event.frequency_hz for order in event.harmonics],
        natural=verdict == "natural",
    )
    return {"sources": found.pop("sources"), "localization": found}


def _figure(value: float, digits: int = 3) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def _summary(event: Row) -> str:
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


def _overview(events: list[Row], span: Row) -> str:
    if not events:
        quiet = f"No oscillation stands out of the ambient noise from {span['low_hz']:g} to {span['high_hz']:.4g} Hz."
        return " ".join(filter(None, [quiet, too_slow(span["rate_hz"])]))
    others = {0: "", 1: " One weaker event was also found."}
    return events[0]["summary"] + others.get(len(events) - 1, f" {len(events) - 1} weaker events were also found.")


def _sidebands(recording: Recording, events: list[Event]) -> list[str]:
    """A subsynchronous oscillation goes by two frequencies: that in the phasors, and that in the waveforms."""
    mains_hz = fundamental_of(recording)
    return [
        f"Frequencies are those of the phasors. The oscillation at {_figure(hz)} Hz lies in the waveforms at "
        f"{_figure(mains_hz - hz)} Hz, at {_figure(mains_hz + hz)} Hz, or at both."
        for hz in (event.frequency_hz for event in events)
        if mains_hz and hz < mains_hz
    ]


def _warnings(recording: Recording, events: list[Event]) -> list[str]:
    warnings = list(filter(None, [too_slow(recording.rate_hz)]))
    warnings += _sidebands(recording, events)
    if len(events) == MOST_EVENTS:
        warnings.append(f"Only the {MOST_EVENTS} strongest events are listed. Choose a span or a band to see others.")
    return warnings
