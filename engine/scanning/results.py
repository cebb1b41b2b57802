"""A scan as programs read it. Times are ISO 8601 with a zone."""

from typing import NotRequired

from typing_extensions import TypedDict

from engine.diagnosis_results import DiagnosedEvent
from engine.modes.results import ModeTrack, ModeWindow
from engine.results import Versioned


class ScanEvent(DiagnosedEvent):
    """A diagnosis's event in clock time. Its times in seconds count from the start of its excerpt.

    Repeats of one oscillation share `group`. `excerpt` is a file's path within the folder of the results.
    """

    group: int
    excerpt: str | None


class Problem(TypedDict):
    """What was wrong with a file, or with the stream just before it, and what was done about it."""

    file: str
    message: str


class StoredPiece(TypedDict):
    """What one block said of an event, in seconds since 1970."""

    outline: dict[str, float | bool | str]
    event: DiagnosedEvent
    zero_s: float
    excerpt: str | None


class Findings(TypedDict):
    """What a stretch of an archive holds, before it is joined to the others."""

    pieces: list[StoredPiece]
    windows: list[ModeWindow]
    problems: list[Problem]


class ScanResult(Versioned):
    """`events` are in order of time. Only one part of several has `findings`, from which they are merged."""

    events: list[ScanEvent]
    modes: list[ModeTrack]
    problems: list[Problem]
    files: int
    start_time: str
    end_time: str
    findings: NotRequired[Findings]
