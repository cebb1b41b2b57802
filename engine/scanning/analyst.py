"""From a stream's blocks to events in clock time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path

from engine.detection.detector import Detector, load_detector
from engine.diagnosis import diagnose_event, whole_event
from engine.diagnosis_results import DiagnosedEvent
from engine.errors import InputError
from engine.events.blocks import Block
from engine.events.differences import choose_rows
from engine.events.finder import Event, search
from engine.events.seams import Episode, Outline, Piece
from engine.grids import Grid
from engine.recording import Recording
from engine.scanning.excerpts import cut_excerpt, excerpt_span
from engine.scanning.files import EPOCH
from engine.scanning.results import ScanEvent
from engine.summaries import event_summary


@dataclass(frozen=True)
class Analysis:
    """What one block said of an event. Its times, like its outline's, are seconds since the epoch."""

    event: DiagnosedEvent
    # Where its excerpt starts, or would.
    zero_s: float
    # In memory, or the name of its file.
    excerpt: Recording | str | None


@dataclass(frozen=True)
class Analyst:
    """The models that judge events and locate their sources, as `diagnose` takes them."""

    detector: Detector = field(default_factory=load_detector)
    grid: Grid | None = None
    localizer: Path | None = None
    matches: Mapping[str, str] | None = None

    def analyses(self, block: Block, known: Sequence[Outline] | None) -> list[Piece[Analysis]]:
        """The block's events. Those that may stand for their episodes get excerpts, unless `known` is None.

        `known` has the outlines of the latest blocks' events.
        """
        return [self.analysis(piece, block, known) for piece in found_in(block)]

    def analysis(self, piece: Piece[Event], block: Block, known: Sequence[Outline] | None) -> Piece[Analysis]:
        event, own, base_s = piece.content, piece.outline, float(block.recording.time_s[0])
        recording = event.differences.recording
        row = diagnose_event(
            event, recording, self.detector, self.grid, self.localizer, self.matches, recording.rate_hz * block.thinning
        )
        span = excerpt_span(recording, event.start_s, event.end_s, event.frequency_hz)
        may_stand = known is not None and (own.shows_start or not any(own.continues(other) for other in known))
        excerpt = cut_excerpt(recording, span) if may_stand else None
        return Piece(own, Analysis(_shifted(row, base_s), float(block.recording.time_s[span.start]), excerpt))


def found_in(block: Block) -> Iterator[Piece[Event]]:
    """Searched from a zero of its own, since seconds since the epoch are too large to fit curves to."""
    recording, base_s = block.recording, float(block.recording.time_s[0])
    try:
        rows = choose_rows(recording.channels)
    except InputError:
        return
    own = replace(recording, time_s=(recording.time_s - base_s).round(6), start_time=EPOCH + timedelta(seconds=base_s))
    rebased = replace(block, recording=own, start_s=block.start_s - base_s, end_s=block.end_s - base_s)
    for piece in search(rebased, rows).pieces:
        start_s, end_s = piece.outline.start_s + base_s, piece.outline.end_s + base_s
        yield replace(piece, outline=replace(piece.outline, start_s=start_s, end_s=end_s))


def scan_event(episode: Episode[Analysis]) -> tuple[ScanEvent, Recording | None]:
    """The whole event, timed from the start of its excerpt; and that excerpt, if it is in memory."""
    shown = (episode.telling if episode.telling.outline.shows_start else episode.pieces[0]).content
    event = _shifted(whole_event(episode.of(lambda analysis: analysis.event), EPOCH), -shown.zero_s)
    event["summary"] = event_summary(event)
    if isinstance(shown.excerpt, str):
        return {**event, "group": 0, "excerpt": shown.excerpt}, None
    return {**event, "group": 0, "excerpt": None}, shown.excerpt


def _shifted(event: DiagnosedEvent, by_s: float) -> DiagnosedEvent:
    start_s, end_s, peak_s = (round(event[name] + by_s, 6) for name in ("start_s", "end_s", "peak_s"))
    return {**event, "start_s": start_s, "end_s": end_s, "peak_s": peak_s}
