"""The stretch around an event, which opens as a recording of its own."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np

from engine.formats.csv_export import write_csv
from engine.recording import Recording

# To each side, so that a diagnosis of the excerpt sees the onset and the quiet before it.
_MARGIN_S, _MARGIN_CYCLES = 30.0, 15.0
_MOST_VALUES = 3_000_000


def excerpt_span(recording: Recording, start_s: float, end_s: float, frequency_hz: float) -> slice:
    """The samples to keep. Where the event is too long for them, they hold its start."""
    most = _MOST_VALUES // sum(not channel.derived for channel in recording.channels)
    margin_s = min(max(_MARGIN_S, _MARGIN_CYCLES / frequency_hz), most / recording.rate_hz / 4)
    span = recording.span(start_s - margin_s, end_s + margin_s)
    return slice(span.start, min(span.stop, span.start + most))


def cut_excerpt(recording: Recording, span: slice) -> Recording:
    """A copy of a prepared recording's measured channels, timed from its first sample."""
    assert recording.start_time and recording.filled is not None
    rows = [row for row, channel in enumerate(recording.channels) if not channel.derived]
    return replace(
        recording,
        time_s=np.arange(span.stop - span.start) / recording.rate_hz,
        values=recording.values[rows, span],
        filled=recording.filled[rows, span],
        channels=tuple(recording.channels[row] for row in rows),
        start_time=recording.start_time + timedelta(seconds=float(recording.time_s[span.start])),
        findings=(),
    )


def write_excerpt(excerpt: Recording, path: Path) -> None:
    """As a CSV file that reads back with its clock, units, buses and branches."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_csv(excerpt, path)
