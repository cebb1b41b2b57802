"""One recording in; its events, their verdicts and their sources out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from typing_extensions import TypedDict

from engine.context import Context
from engine.detection.detector import Detector, load_detector
from engine.diagnosis_results import DiagnosedEvent, Span
from engine.errors import InputError
from engine.events.bands import split_bands
from engine.events.differences import take_differences
from engine.events.finder import LOWEST_HZ, MOST_EVENTS, Event, events_in
from engine.events.spectra import spectrogram, spectrum
from engine.events.tables import event_tables, event_track
from engine.grids import Grid
from engine.localization.sources import locate
from engine.recording import Recording
from engine.summaries import event_summary, overview, sideband_warnings
from engine.threads import one_blas_thread
from engine.verdicts.judging import Judgement, judge, too_slow


@dataclass(frozen=True)
class Scope:
    """The part of a recording to look at. No channels means all of them."""

    start_s: float | None = None
    end_s: float | None = None
    low_hz: float = LOWEST_HZ
    high_hz: float | None = None
    channels: Sequence[str] = ()


class Curves(TypedDict):
    """Arrays for plotting: the spectrum, the spectrogram, and each event's amplitude, frequency and damping."""

    spectrum: dict[str, np.ndarray]
    spectrogram: dict[str, np.ndarray]
    tracks: list[dict[str, np.ndarray]]


@dataclass(frozen=True)
class Diagnosis:
    # The strongest first.
    events: list[DiagnosedEvent]
    summary: str
    warnings: list[str]
    # How many findings of each kind reading and cleaning made.
    cleaning: dict[str, int]
    span: Span
    curves: Curves


@one_blas_thread()
def diagnose(
    recording: Recording,
    scope: Scope | None = None,
    detector: Detector | None = None,
    *,
    grid: Grid | None = None,
    localizer: Path | None = None,
    matches: Mapping[str, str] | None = None,
    context: Context | None = None,
) -> Diagnosis:
    """Find a recording's oscillations, and say for each whether it is forced or natural and where it comes from.

    Events are measured by TLS-ESPRIT and complex demodulation, judged with HKD-SVM, and located by dissipating energy
    flow and, given a grid, by response matching and LCGS-Net.

    Args:
        recording: A prepared recording, as `engine.read` gives.
        scope: The span in seconds, the band in hertz and the channels to look at; all of them unless given.
        detector: A trained detector; the starter unless given.
        grid: The grid's model, from `engine.load_grid`. With it, unmetered sources can be named.
        localizer: The folder of an LCGS-Net that was trained on that grid.
        matches: The grid's name for a meter's bus or branch, where they differ. An empty name leaves the meter out.

    Example:
        found = diagnose(engine.read("event.csv"), grid=engine.load_grid("wecc179"))
        found.events[0]["sources"][0]["bus"]
    """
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
        rows.append(diagnose_event(event, detector, grid, localizer, matches))

    context.progress(0.9, "Computing the spectra")
    curves: Curves = {
        "spectrum": spectrum(differences, bands, low_hz, high_hz),
        "spectrogram": spectrogram(differences, bands),
        "tracks": [event_track(event) for event in events],
    }
    span: Span = {
        "start_s": differences.start_s,
        "end_s": differences.end_s,
        "low_hz": low_hz,
        "high_hz": high_hz,
        "rate_hz": recording.rate_hz,
        "channels": len(differences.channels),
    }
    cleaning = dict(Counter(finding.kind for finding in recording.findings).most_common())
    return Diagnosis(rows, overview(rows, span), _warnings(recording, rows), cleaning, span, curves)


def verdict_on(event: Event, detector: Detector) -> Judgement:
    """A detector that was trained on windows alone borrows the starter's event stage."""
    stage = detector.event_stage or load_detector().event_stage
    assert stage
    return judge(event, stage, detector)


def diagnose_event(
    event: Event,
    detector: Detector,
    grid: Grid | None = None,
    localizer: Path | None = None,
    matches: Mapping[str, str] | None = None,
) -> DiagnosedEvent:
    judged = verdict_on(event, detector)
    located = locate(
        event.differences.recording,
        event.start_s,
        event.end_s,
        event.frequency_hz,
        grid,
        localizer,
        harmonics_hz=[order * event.frequency_hz for order in event.harmonics],
        natural=judged.verdict == "natural",
        matches=matches,
    )
    row: DiagnosedEvent = {
        **event_tables(event),
        "verdict": judged.verdict,
        "p_forced": judged.p_forced,
        "reasons": [{"text": reason.text, "favours": reason.favours} for reason in judged.reasons],
        "caveat": judged.caveat,
        **located,
        "summary": "",
    }
    row["summary"] = event_summary(row)
    return row


def _warnings(recording: Recording, events: list[DiagnosedEvent]) -> list[str]:
    warnings = list(filter(None, [too_slow(recording.rate_hz)]))
    warnings += sideband_warnings(recording, events)
    if len(events) == MOST_EVENTS:
        warnings.append(f"Only the {MOST_EVENTS} strongest events are listed. Choose a span or a band to see others.")
    return warnings
