"""What the waveform viewer shows of a recording."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import plotly.graph_objects as go
from pydantic import Field, NonNegativeInt

from engine.diagnosis_results import DiagnosedEvent
from engine.errors import InputError
from engine.recording import Quantity
from engine.settings import Settings
from engine.signals.thinning import thin
from oscweb.charts.waveforms import Line, Shade, overview_figure, waveform_figure
from oscweb.library.diagnoses import grid_used
from oscweb.library.grids import match_rows
from oscweb.library.models import Recording

MAX_CHANNELS, FIRST_CHANNELS, CHANNELS_OF_A_BUS = 16, 3, 6
# An event shorter than this share of its recording would be lost in a view of all of it.
BRIEF_SHARE = 0.05
# The order in which an operator looks at quantities.
TELLING = [Quantity.ACTIVE_POWER, Quantity.FREQUENCY, Quantity.VOLTAGE, Quantity.REACTIVE_POWER, Quantity.CURRENT]


class View(Settings):
    channels: list[NonNegativeInt] = Field([], max_length=MAX_CHANNELS)
    start_s: float | None = None
    end_s: float | None = None
    mode: Literal["stacked", "overlaid", "overview"] = "stacked"
    # The rank of the event whose shade no other may hide.
    event: NonNegativeInt = 0


def span_around(recording: Recording, event: DiagnosedEvent, margin: float) -> tuple[float, float]:
    """`margin` is a multiple of the event's length."""
    margin_s = margin * (event["end_s"] - event["start_s"])
    return max(event["start_s"] - margin_s, recording.start_s), min(event["end_s"] + margin_s, recording.end_s)


def thinned(recording: Recording, view: View) -> tuple[Any, Any]:
    if any(number >= recording.channel_count for number in view.channels):
        raise InputError(f"channels: this recording's are numbered 0 to {recording.channel_count - 1}")
    if view.start_s is not None and view.end_s is not None and view.start_s >= view.end_s:
        raise InputError("end_s must come after start_s")
    return thin(recording.path, view.channels, view.start_s, view.end_s)


def figure_of(recording: Recording, view: View) -> go.Figure:
    if not view.channels:
        raise InputError("Tick a channel to see it.")
    time_s, values = thinned(recording, view)
    channels = [recording.signal.channels[number] for number in view.channels]
    start_s = recording.start_s if view.start_s is None else view.start_s
    end_s = recording.end_s if view.end_s is None else view.end_s
    in_view = recording.events.filter(start_s__lt=end_s, end_s__gt=start_s).defer("sources")
    events = sorted(in_view, key=lambda event: event.rank != view.event)
    shades = [Shade(event.start_s, event.end_s, event.verdict) for event in events]
    if view.mode == "overview":
        return overview_figure(time_s, values[0], channels[0], shades)
    signal = recording.signal
    assert signal.filled is not None
    # Looked up only at the points that are drawn, so that the cost does not grow with the span.
    filled = signal.filled[np.ix_(view.channels, signal.time_s.searchsorted(time_s))]
    lines = list(map(Line, channels, values, filled))
    return waveform_figure(time_s, lines, shades, (start_s, end_s), view.mode == "overlaid")


def _one_of_each_quantity(recording: Recording, numbers: Sequence[int], count: int) -> list[int]:
    """The first of each quantity, then the rest in order."""
    firsts = {recording.signal.channels[number].quantity: number for number in reversed(numbers)}
    leading = [firsts[quantity] for quantity in TELLING if quantity in firsts]
    return list(dict.fromkeys([*leading, *numbers]))[:count]


def telling_channels(recording: Recording, event: DiagnosedEvent | None) -> list[int]:
    """Those on which the event shows best, then the first that measure anything."""
    channels = recording.signal.channels
    numbers = {channel.name: number for number, channel in enumerate(channels)}
    names = [event["channel"], *(channel["name"] for channel in event["channels"])] if event else []
    strongest = [numbers[name] for name in names if name in numbers]
    measuring = [number for number, channel in enumerate(channels) if channel.quantity != Quantity.STATUS]
    ranked = [_one_of_each_quantity(recording, numbers, FIRST_CHANNELS) for numbers in (strongest, measuring or [0])]
    return list(dict.fromkeys(ranked[0] + ranked[1]))[:FIRST_CHANNELS]


def _channels_at(recording: Recording, bus: str) -> tuple[list[int], str]:
    """The channels metered at one of the grid's buses or, where it has no meter, next to it; and a caption."""
    grid = grid_used(recording.diagnosis) if recording.diagnosis else None
    rows = match_rows(recording, grid, recording.matches) if grid else []
    matched = {row["meter"]: row["match"] for row in rows if row["kind"] == "bus"}
    places = [matched.get(channel.bus, channel.bus) for channel in recording.signal.channels]
    links = [{line["from"], line["to"]} for line in grid.topology["branches"]] if grid and grid.topology else []
    reached, caption = {bus}, f"Waveforms at bus {bus}"
    while not (numbers := [number for number, place in enumerate(places) if place in reached]):
        further = reached.union(*(link for link in links if link & reached))
        if further == reached:
            return [], f"Waveforms (bus {bus} has no meter)"
        reached, caption = further, f"Waveforms at the nearest meters to bus {bus}, which has none"
    return _one_of_each_quantity(recording, numbers, CHANNELS_OF_A_BUS), caption


def viewer_context(recording: Recording, event: DiagnosedEvent | None, bus: str = "") -> dict[str, Any]:
    shown, caption = _channels_at(recording, bus) if bus else ([], "Waveforms")
    shown = shown or telling_channels(recording, event)
    order = dict.fromkeys([*shown, *range(recording.channel_count)])
    is_brief = event and event["end_s"] - event["start_s"] < BRIEF_SHARE * recording.duration_s
    return {
        "first_span_s": span_around(recording, event, 2)
        if event and is_brief
        else (recording.start_s, recording.end_s),
        "channels": [(number, recording.signal.channels[number], number in shown) for number in order],
        "waveforms_caption": caption,
        "max_channels": MAX_CHANNELS,
    }
