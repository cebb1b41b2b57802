"""Labelled PMU recordings as examples: one phasor for each metered angle, voltage, P and Q.

Channels are numbered as the rows of `candidate_responses`.
"""

from collections.abc import Sequence

import numpy as np
import torch

from engine.datasets import LabelledRecording
from engine.errors import InputError
from engine.grids import Grid
from engine.grids.layout import topology
from engine.grids.matching import Corrections, Meters, match_meters
from engine.grids.network import terminal_buses
from engine.localization.lcgs.examples import Examples, showing_phasors
from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.localizer import in_layout
from engine.localization.phasors import measure_phasors, on_grid
from engine.recording import Recording

QUANTITIES = ["angle", "voltage", "active power", "reactive power"]
_WINDOW_CYCLES = 10
_MOST_WINDOWS = 16


def recorded_examples(recordings: Sequence[LabelledRecording], grid: Grid, device: torch.device) -> Examples:
    """A sample for each of several windows in every label that names its source."""
    readings, frequency_hz, source_bus, events = [], [], [], []
    for found in recordings:
        for label in (label for label in found.labels if label.source_bus):
            meters = matched_meters(found.name, found.recording, grid)
            if not label.frequency_hz:
                raise InputError(f"{found.name}: the label with source {label.source_bus} needs its frequency too")
            cycles = (label.end_s - label.start_s) * label.frequency_hz
            length_s = min(cycles, _WINDOW_CYCLES) / label.frequency_hz
            windows = int(np.clip(2 * cycles / _WINDOW_CYCLES - 1, 1, _MOST_WINDOWS))
            for start_s in np.linspace(label.start_s, label.end_s - length_s, windows):
                span = start_s, start_s + length_s
                readings.append(on_grid(measure_phasors(found.recording, *span, label.frequency_hz), grid, meters))
                if not readings[-1]:
                    raise InputError(f"{found.name}: it has no usable phasors within a label's span")
                frequency_hz.append(label.frequency_hz)
                source_bus.append(grid.locate_bus(str(label.source_bus)))
                events.append(label.event)

    candidates, source = np.unique(source_bus, return_inverse=True)
    band_hz = min(frequency_hz) / 1.25, max(frequency_hz) * 1.25
    layout = phasor_layout(grid, candidates, np.array(sorted(set().union(*readings))), band_hz)
    values = np.array([in_layout(reading, layout) for reading in readings])
    show = showing_phasors(values, np.array(frequency_hz), device)
    return Examples(layout, source, np.array(events), show, "recorded", topology(grid))


def matched_meters(name: str, recording: Recording, grid: Grid, matches: Corrections = None) -> Meters:
    """Bus numbers recur from grid to grid, so a few matches do not show that the grid is the right one."""
    meters = match_meters(recording.channels, grid, matches)
    if len(meters.buses) + len(meters.terminals) <= len(meters.unmatched):
        raise InputError(f"{name}: most of its meters match no bus or branch of {grid.name}; choose its own grid")
    return meters


def phasor_layout(grid: Grid, candidates: np.ndarray, channels: np.ndarray, band_hz: tuple[float, float]) -> Layout:
    """The layout of a localizer that reads these rows of `candidate_responses`."""
    buses, terminals = np.arange(len(grid.buses)), np.arange(2 * len(grid.circuits))
    quantity = np.repeat(np.arange(len(QUANTITIES)), [len(buses), len(buses), len(terminals), len(terminals)])[channels]
    return Layout(
        domain="electromechanical",
        grid=grid.name,
        fingerprint=grid.fingerprint,
        buses=list(grid.buses),
        branch_ends=grid.branch_ends.tolist(),
        candidates=candidates.tolist(),
        lowest_hz=band_hz[0],
        highest_hz=band_hz[1],
        quantities=QUANTITIES,
        voltages=2,
        kinds=QUANTITIES,
        channel_bus=np.concatenate([buses, buses, terminal_buses(grid), terminal_buses(grid)])[channels].tolist(),
        channel_quantity=quantity.tolist(),
        channel_kind=quantity.tolist(),
        channel_meter=np.concatenate([np.full(2 * len(buses), -1), terminals, terminals])[channels].tolist(),
        channel_index=channels.tolist(),
    )
