"""One recording in; its events, their verdicts and their sources out."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from typing_extensions import TypedDict

from engine.context import Context
from engine.detection.detector import Detector, load_detector
from engine.diagnosis_results import DiagnosedEvent, Span
from engine.errors import InputError
from engine.events.blocks import cut_blocks
from engine.events.differences import checked_span, choose_rows
from engine.events.finder import LOWEST_HZ, Event, search
from engine.events.seams import Content, Episode, Piece, join_pieces, noticeable
from engine.events.settings import FINDER
from engine.events.spectra import Spectra
from engine.events.tables import event_tables, event_track, joined_track
from engine.grids import Grid
from engine.localization.sources import locate
from engine.localization.terminals.repeats import distinct, listed_frequency_hz
from engine.modes.meter import ambient_modes
from engine.modes.results import AmbientMode
from engine.recording import Recording, clock_time
from engine.summaries import event_summary, overview
from engine.threads import one_blas_thread
from engine.verdicts.judging import too_slow
from engine.verdicts.training import sighting_of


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
    # Of the longest stretch without a large event.
    ambient_modes: list[AmbientMode]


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

    samples, rows = checked_span(recording, scope.start_s, scope.end_s), choose_rows(recording.channels, scope.channels)
    start_s, end_s = recording.time_s[[samples.start, samples.stop - 1]].tolist()
    spectra, searched_s = Spectra(start_s, end_s, low_hz, high_hz), start_s
    pieces: list[Piece[tuple[DiagnosedEvent, dict[str, np.ndarray]]]] = []
    context.progress(0, "Looking for oscillations")
    for block in cut_blocks(recording, samples, low_hz, high_hz):
        found = search(block, rows)
        spectra.add(found)
        for piece in found.pieces:
            row = diagnose_event(piece.content, recording, detector, grid, localizer, matches, recording.rate_hz)
            pieces.append(Piece(piece.outline, (row, event_track(piece.content))))
        searched_s = max(searched_s, block.end_s)
        context.progress((searched_s - start_s) / (end_s - start_s), "Looking for oscillations")
        del block, found

    every = list(join_pieces(pieces))
    episodes = listed(every, lambda content: content[0])
    events = [whole_event(episode.of(lambda content: content[0]), recording.start_time) for episode in episodes]
    tracks = [joined_track(episode.of(lambda content: content[1])) for episode in episodes]
    curves: Curves = {"spectrum": spectra.spectrum(), "spectrogram": spectra.spectrogram(), "tracks": tracks}
    span: Span = {
        "start_s": start_s,
        "end_s": end_s,
        "low_hz": low_hz,
        "high_hz": high_hz,
        "rate_hz": recording.rate_hz,
        "channels": len(rows),
    }
    cleaning = dict(Counter(finding.kind for finding in recording.findings).most_common())
    modes = ambient_modes(recording, _quietest(recording, span, episodes))
    warnings = _warnings(recording, detector, left_out=len(every) - len(noticeable(every)))
    return Diagnosis(events, overview(events, span), warnings, cleaning, span, curves, modes)


def _quietest(recording: Recording, span: Span, episodes: Sequence[Episode[Content]]) -> slice:
    """The longest stretch between events. The mode meter can tell a faint line from a mode by itself."""
    stretches, free_s = [], span["start_s"]
    for episode in sorted(episodes, key=lambda episode: episode.start_s):
        if episode.largest.outline.size > FINDER.sizes.faint:
            stretches.append((free_s, episode.start_s))
            free_s = max(free_s, episode.end_s)
    return recording.span(*max([*stretches, (free_s, span["end_s"])], key=lambda ends_s: ends_s[1] - ends_s[0]))


def listed(
    episodes: Sequence[Episode[Content]], event_of: Callable[[Content], DiagnosedEvent]
) -> list[Episode[Content]]:
    """Those that are oscillations of their own and worth listing, the strongest first."""
    episodes = noticeable(episodes)
    return [episodes[n] for n in distinct([whole_event(episode.of(event_of), None) for episode in episodes])]


def whole_event(episode: Episode[DiagnosedEvent], zero: datetime | None) -> DiagnosedEvent:
    """One event from what each block said of it, with clock times if `zero` gives the clock at zero seconds."""
    event, largest = episode.telling.content.copy(), episode.largest.content
    event.update({"start_s": episode.start_s, "end_s": episode.end_s, "peak_s": largest["peak_s"]})
    event.update({"amplitude": largest["amplitude"], "unit": largest["unit"], "channel": largest["channel"]})
    event.update({"channels": largest["channels"], "line_mw": largest["line_mw"], "swings": largest["swings"]})
    if waveform := event.get("waveform"):
        event["frequency_hz"] = listed_frequency_hz(waveform)
    if zero:
        # A file may give any year, even one that no sum can reach.
        with suppress(OverflowError):
            start, end, peak = (clock_time(zero, event[name]) for name in ("start_s", "end_s", "peak_s"))
            event.update({"start_time": start, "end_time": end, "peak_time": peak})
    event["summary"] = event_summary(event)
    return event


def diagnose_event(
    event: Event,
    recording: Recording,
    detector: Detector,
    grid: Grid | None = None,
    localizer: Path | None = None,
    matches: Mapping[str, str] | None = None,
    meter_rate_hz: float | None = None,
) -> DiagnosedEvent:
    """`recording` holds the event and as much as is known around it. If it is thinned, give the meter's rate."""
    judged = detector.judge(sighting_of(event, recording), meter_rate_hz)
    located = locate(
        recording,
        event.start_s,
        event.end_s,
        event.frequency_hz,
        grid,
        localizer,
        harmonics_hz=[order * event.frequency_hz for order in event.harmonics],
        natural=judged.verdict == "natural",
        matches=matches,
    )
    return {
        **event_tables(event),
        "verdict": judged.verdict,
        "p_forced": judged.p_forced,
        "reasons": [{"text": reason.text, "favours": reason.favours} for reason in judged.reasons],
        "caveat": judged.caveat,
        **located,
        "summary": "",
    }


def _warnings(recording: Recording, detector: Detector, left_out: int) -> list[str]:
    warnings = list(filter(None, [too_slow(recording.rate_hz)]))
    if detector.retired and not detector.event_stage:
        warnings.append(
            "This detector is from an earlier release. Its HKD-SVM votes on each event's onset, but the whole course "
            "is judged as the starter would. Fine-tune it on its labelled recordings to have them count there too."
        )
    if left_out:
        tones = (
            "One faint tone beside these events is"
            if left_out == 1
            else f"{left_out} faint tones beside these events are"
        )
        warnings.append(f"{tones} not listed. Choose a span or a band without the events to see more.")
    return warnings
