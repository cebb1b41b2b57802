"""Electromechanical oscillations as examples: one phasor for each metered angle, voltage, P and Q.

Channels are numbered as the rows of `candidate_responses`.
"""

from collections.abc import Sequence

import numpy as np
import torch

from engine.context import Context
from engine.datasets import LabelledRecording
from engine.errors import InputError
from engine.grids import Grid
from engine.grids.layout import topology
from engine.grids.matching import Meters, match_meters
from engine.grids.network import terminal_buses
from engine.grids.perturbation import perturbed_grid
from engine.grids.response import candidate_responses, candidate_sources
from engine.localization.lcgs.examples import MAX_PHASORS, Examples, complex_noise, log_uniform, showing_phasors
from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.localizer import in_layout
from engine.localization.lcgs.settings import LocalizerSettings
from engine.localization.phasors import measure_phasors, on_grid
from engine.recording import Recording
from engine.signals.preparation import open_prepared
from engine.simulation.wideband.plants import candidate_buses
from engine.threads import one_blas_thread

QUANTITIES = ["angle", "voltage", "active power", "reactive power"]
BAND_HZ = 0.1, 2.5
MAX_BUSES = 1000
_SAMPLES_PER_FREQUENCY = 150
_FREQUENCIES_PER_MODEL = 4
_FEWEST_MODELS = 20
# Shares of a sample's own size.
_OTHER_SOURCES_RANGE = 0.003, 0.2
_METER_NOISE_RANGE = 0.0003, 0.03
_METER_GAIN_ERROR = 0.02
# PMUs of different classes and makes filter differently, so one bus's readings may all lag another's.
_MOST_LATENCY_S = 0.07
_WINDOW_CYCLES = 10
_MOST_WINDOWS = 16


@one_blas_thread()
def simulated_examples(settings: LocalizerSettings, grid: Grid, context: Context, device: torch.device) -> Examples:
    """Steady responses to forced governors, exciters and loads, on randomly perturbed copies of the grid."""
    source_bus = np.array([bus for bus, _ in candidate_sources(grid)])
    candidates = np.intersect1d(candidate_buses(grid, settings.candidates, source_bus), source_bus)
    if len(candidates) < len(set(settings.candidates)):
        raise InputError(f"candidates: each must be a bus of {grid.name} with a synchronous machine or a load")
    layout = _layout(grid, candidates, _metered_channels(settings, grid), BAND_HZ)
    if settings.samples * layout.channels > MAX_PHASORS:
        raise InputError(f"samples: at most {MAX_PHASORS // layout.channels:,} fit {layout.channels:,} channels")

    random = np.random.default_rng(context.seed)
    per_draw = int(np.clip(settings.samples // (_FEWEST_MODELS * _FREQUENCIES_PER_MODEL), 1, _SAMPLES_PER_FREQUENCY))
    draw = np.arange(settings.samples) // per_draw
    frequency_hz = random.uniform(BAND_HZ[0] ** 0.5, BAND_HZ[1] ** 0.5, draw[-1] + 1) ** 2
    source = random.choice(np.flatnonzero(np.isin(source_bus, candidates)), settings.samples)
    values = np.empty((settings.samples, layout.channels), np.complex64)
    for number, frequency in enumerate(frequency_hz):
        context.progress(number / len(frequency_hz), "Simulating")
        if number % _FREQUENCIES_PER_MODEL == 0:
            model = perturbed_grid(grid, random, random.uniform(0.2, 1.5))
        load_exponents = random.uniform(0, 2, (2, 1)) + random.normal(0, 0.3, (2, len(grid.buses)))
        responses = candidate_responses(model, frequency, load_exponents)[layout.channel_index].T
        rows = slice(number * per_draw, (number + 1) * per_draw)
        values[rows] = _as_measured(responses.astype(np.complex64), source[rows], frequency, layout, random)

    events = np.char.add(f"{grid.fingerprint}-{context.seed}-", (draw // _FREQUENCIES_PER_MODEL).astype(str))
    label = np.searchsorted(candidates, source_bus[source])
    return Examples(
        layout, label, events, showing_phasors(values, frequency_hz[draw], device), "simulated", topology(grid)
    )


def recorded_examples(recordings: Sequence[LabelledRecording], grid: Grid, device: torch.device) -> Examples:
    """A sample for each of several windows in every label that names its source."""
    readings, frequency_hz, source_bus, events = [], [], [], []
    for found in recordings:
        for label in (label for label in found.labels if label.source_bus):
            meters = _meters(found.name, found.recording, grid)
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
    layout = _layout(grid, candidates, np.array(sorted(set().union(*readings))), band_hz)
    values = np.array([in_layout(reading, layout) for reading in readings])
    show = showing_phasors(values, np.array(frequency_hz), device)
    return Examples(layout, source, np.array(events), show, "recorded", topology(grid))


def _as_measured(
    responses: np.ndarray, source: np.ndarray, frequency_hz: float, layout: Layout, random: np.random.Generator
) -> np.ndarray:
    """Each source's response through imperfect meters, with a little of others', as ambient noise adds."""

    def noise(*shape: int) -> np.ndarray:
        return complex_noise(shape, random)

    def sizes(bounds: tuple[float, float]) -> np.ndarray:
        return log_uniform(bounds, (len(source), 1), random).astype(np.float32)

    responses /= np.linalg.norm(responses, axis=1, keepdims=True) + 1e-30
    others = (responses[random.integers(len(responses), size=(len(source), 4))] * noise(len(source), 4, 1)).mean(axis=1)
    values = responses[source] + 2 * sizes(_OTHER_SOURCES_RANGE) * others
    values *= 1 + _METER_GAIN_ERROR * random.random((len(source), 1), np.float32) * noise(*values.shape)
    latency_s = random.uniform(0, _MOST_LATENCY_S, (len(source), 1)) * random.random((len(source), len(layout.buses)))
    lag = (2 * np.pi * frequency_hz * latency_s).astype(np.float32)
    values *= (np.cos(lag) - 1j * np.sin(lag))[:, layout.channel_bus]
    level = sizes(_METER_NOISE_RANGE)
    for quantity in set(layout.channel_quantity):
        alike = np.equal(layout.channel_quantity, quantity)
        values[:, alike] += level * abs(values[:, alike]).mean(axis=1, keepdims=True) * noise(len(source), alike.sum())
    return values


def _metered_channels(settings: LocalizerSettings, grid: Grid) -> np.ndarray:
    if not settings.meters:
        return np.arange(2 * len(grid.buses) + 4 * len(grid.circuits))
    recording = open_prepared(settings.meters)
    span = recording.time_s[0], recording.time_s[-1]
    channels = on_grid(measure_phasors(recording, *span, BAND_HZ[1]), grid, _meters("meters", recording, grid))
    if not channels:
        raise InputError("meters: the recording has no voltage, angle or power that a localizer could read")
    return np.array(sorted(channels))


def _meters(name: str, recording: Recording, grid: Grid) -> Meters:
    """Bus numbers recur from grid to grid, so a few matches do not show that the grid is the right one."""
    meters = match_meters(recording.channels, grid)
    if len(meters.buses) + len(meters.terminals) <= len(meters.unmatched):
        raise InputError(f"{name}: most of its meters match no bus or branch of {grid.name}; choose its own grid")
    return meters


def _layout(grid: Grid, candidates: np.ndarray, channels: np.ndarray, band_hz: tuple[float, float]) -> Layout:
    if len(grid.buses) > MAX_BUSES:
        raise InputError(f"{grid.name}: a localizer takes at most {MAX_BUSES:,} buses, and it has {len(grid.buses):,}")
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
