"""Labelled events, and finding them in their recordings."""

from dataclasses import dataclass

import numpy as np

from engine.errors import InputError
from engine.events.finder import Event, find_events
from engine.recording import Channel, Recording
from engine.verdicts.course import Sighting

# How far an event's frequency may lie from its label's, as a share.
_NEAR = 0.15


@dataclass(frozen=True)
class LabelledEvent:
    # Prepared.
    recording: Recording
    forced: bool
    start_s: float | None = None
    end_s: float | None = None
    frequency_hz: float | None = None

    def find(self) -> Sighting | None:
        """The strongest event in the labelled span, and near the labelled frequency if there is one."""
        band_hz = ((1 - _NEAR) * self.frequency_hz, (1 + _NEAR) * self.frequency_hz) if self.frequency_hz else ()
        try:
            events = find_events(self.recording, *band_hz)
        except InputError:
            return None
        start_s = -np.inf if self.start_s is None else self.start_s
        end_s = np.inf if self.end_s is None else self.end_s
        inside = (event for event in events if event.start_s < end_s and event.end_s > start_s)
        return next((sighting_of(event, self.recording) for event in inside), None)


def sighting_of(event: Event, recording: Recording) -> Sighting:
    """`recording` holds the event, with the same channels as the block that it was found in."""
    rows = event.differences.rows[event.rows]
    # Recorders' clocks may differ by seconds, which would blur the onset, so one recorder is read.
    if any(finding.kind == "joined" for finding in recording.findings):
        rows = rows[[recording.channels[row].bus == recording.channels[rows[0]].bus for row in rows]]
    return Sighting(recording, rows, event.start_s, event.end_s, event.frequency_hz)


def recording_of(values: np.ndarray, rate_hz: float) -> Recording:
    """Finite channels by samples as a prepared recording."""
    channels = tuple(Channel(f"channel {row + 1}") for row in range(len(values)))
    return Recording(np.arange(values.shape[1]) / rate_hz, values, rate_hz, channels)
