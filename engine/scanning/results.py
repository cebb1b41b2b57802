"""A scan as programs read it. Times are ISO 8601 with a zone."""

from typing_extensions import TypedDict

from engine.diagnosis_results import DiagnosedEvent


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
