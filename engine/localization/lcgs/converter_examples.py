"""Converter-driven oscillations as examples: one sideband's phasor on each voltage and current.

Channels are numbered as in `engine.simulation.wideband.circuit`.
"""

from dataclasses import fields, replace

import numpy as np
import torch

from engine.context import Context
from engine.errors import InputError
from engine.grids import Grid
from engine.grids.layout import topology
from engine.grids.network import terminal_buses
from engine.localization.lcgs.draws import complex_noise, log_uniform
from engine.localization.lcgs.examples import MAX_PHASORS, Examples, showing_phasors
from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.settings import LocalizerSettings
from engine.simulation.wideband.circuit import Circuit, respond
from engine.simulation.wideband.plants import Plants, place_plants
from engine.simulation.wideband.settings import BANDS
from engine.threads import one_blas_thread

QUANTITIES = ["voltage", "line current", "plant current"]
# Each copy of the grid is solved at this many frequencies, for every candidate.
_FREQUENCIES_PER_COPY = 3
_MATRIX_ENTRIES_AT_ONCE = 400_000
# Where nobody says which plants are grid-following: the share of copies with none. In the rest any share may be.
_ALL_FORMING_SHARE = 0.35
# Below this many samples for each candidate, every sample gets a copy of its own, since whole copies are held out.
_FEW_SAMPLES = 1000
# The share of frequencies below twice the fundamental, where controls act: with the low band, and without it.
_NEAR_SHARES = 0.5, 0.2
# The standard deviation of the logarithm of each grid-following setting, which no planner knows to a fifth.
_LOOP_SPREAD = 0.25
# A tone may grow or decay this fast, in 1/s, and comes no nearer to the fundamental than this, in Hz.
_FASTEST_GROWTH_PER_S, _NEAREST_HZ = 5.0, 1.0
# An unstable or modulated control drives both sidebands: the other one's size against the one that is shown.
_MIRROR_RANGE = 0.2, 3.0
# Shares of a sample's own size.
_METER_NOISE_RANGE, _METER_GAIN_ERROR = (0.001, 0.05), 0.01
# The share of the recorders at plants that lack the plant's own current.
_UNMETERED_PLANT_SHARE = 0.15
# The share of samples whose recorders' clocks disagree, and by how much in seconds.
_UNSYNCHRONIZED_SHARE, _CLOCK_ERROR_RANGE_S = 0.2, (1e-5, 0.1)


@one_blas_thread()
def converter_examples(settings: LocalizerSettings, grid: Grid, context: Context, device: torch.device) -> Examples:
    """Responses to a source at each candidate, on copies of the grid with their own lines, loads and controls."""
    plants, random = place_plants(settings, grid), np.random.default_rng(context.seed)
    layout, count = _layout(plants, settings), len(plants.candidates)
    if settings.samples * layout.channels > MAX_PHASORS:
        raise InputError(f"samples: at most {MAX_PHASORS // layout.channels:,} fit {layout.channels:,} channels")
    sources, frequencies = (count, _FREQUENCIES_PER_COPY) if settings.samples > _FEW_SAMPLES * count else (1, 1)
    copies = -(-settings.samples // (sources * frequencies))
    step = max(1, _MATRIX_ENTRIES_AT_ONCE // (2 * len(grid.buses)) ** 2)
    parts: list[tuple[np.ndarray, ...]] = []
    for first in range(0, copies, step):
        context.progress(first / copies, "Simulating")
        copy = np.arange(first, min(first + step, copies))
        circuit, source = _draw(plants, settings, len(copy), random), (copy + np.arange(sources)[:, None]) % count
        for _ in range(frequencies):
            frequency_hz = _frequencies(layout, len(copy), random)
            values = _tones(circuit, plants.candidates[source], frequency_hz, random)[:, layout.channel_index]
            frequency_hz = np.tile(frequency_hz, sources)
            parts.append(
                (
                    _as_measured(values, frequency_hz, layout, random),
                    frequency_hz,
                    source.ravel(),
                    np.tile(copy, sources),
                )
            )
    values, frequency_hz, source, copy = (np.concatenate(part)[: settings.samples] for part in zip(*parts, strict=True))
    events = np.char.add(f"{grid.fingerprint}-converters-{context.seed}-", copy.astype(str))
    return Examples(layout, source, events, showing_phasors(values, frequency_hz, device), "simulated", topology(grid))


def _draw(plants: Plants, settings: LocalizerSettings, copies: int, random: np.random.Generator) -> Circuit:
    if not settings.converters:
        share = random.random((copies, 1)) * (random.random((copies, 1)) > _ALL_FORMING_SHARE)
        plants = replace(plants, follows=random.random((copies, len(plants.follows))) < share)
    circuit = plants.draw(copies, settings.variation, random, lines_vary=True)
    if not (loops := circuit.loops):
        return circuit
    shape = circuit.terminal_voltage.shape
    spread = {one.name: getattr(loops, one.name) * random.lognormal(0, _LOOP_SPREAD, shape) for one in fields(loops)}
    return replace(circuit, loops=replace(loops, **spread))


def _frequencies(layout: Layout, count: int, random: np.random.Generator) -> np.ndarray:
    mains_hz, lowest_hz, highest_hz = layout.fundamental_hz, layout.lowest_hz, layout.highest_hz
    near = random.random(count) < _NEAR_SHARES[lowest_hz > BANDS["low"].lowest_hz]
    drawn = random.uniform(lowest_hz, np.where(near, min(2 * mains_hz, highest_hz), highest_hz))
    return mains_hz + np.copysign(np.maximum(abs(drawn - mains_hz), _NEAREST_HZ), drawn - mains_hz)


def _tones(circuit: Circuit, bus: np.ndarray, frequency_hz: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A row for each entry of `bus`, which is cases by copies.

    Whatever a plant's controls do, to the rest of the grid it is a voltage in series with a healthy plant.
    """
    mirror = log_uniform(_MIRROR_RANGE, bus.shape, random) * np.exp(2j * np.pi * random.random(bus.shape))
    pair = np.stack([np.ones(bus.shape), mirror * (random.random(bus.shape) < 0.5)], axis=-1)
    drive = (circuit.network.converter_bus == bus[..., None])[..., None] * pair[:, :, None]
    growth_per_s = random.uniform(-1, 1, len(frequency_hz)) ** 3 * _FASTEST_GROWTH_PER_S
    return respond(circuit, growth_per_s + 2j * np.pi * frequency_hz, drive)[:, :, 0].reshape(bus.size, -1)


def _as_measured(
    values: np.ndarray, frequency_hz: np.ndarray, layout: Layout, random: np.random.Generator
) -> np.ndarray:
    rows, is_voltage = (len(values), 1), np.equal(layout.channel_quantity, 0)
    sizes = [abs(values[:, alike]).mean(axis=1, keepdims=True) for alike in (is_voltage, ~is_voltage)]
    noisy = values * (1 + _METER_GAIN_ERROR * complex_noise(values.shape, random))
    noisy += (
        log_uniform(_METER_NOISE_RANGE, rows, random)
        * np.where(is_voltage, *sizes)
        * complex_noise(values.shape, random)
    )
    noisy[np.equal(layout.channel_quantity, 2) & (random.random(values.shape) < _UNMETERED_PLANT_SHARE)] = np.nan
    spread_s = log_uniform(_CLOCK_ERROR_RANGE_S, rows, random) * (random.random(rows) < _UNSYNCHRONIZED_SHARE)
    late_s = spread_s * random.standard_normal((len(values), len(layout.buses)))
    return (noisy * np.exp(2j * np.pi * frequency_hz[:, None] * late_s)[:, layout.channel_bus]).astype(np.complex64)


def _layout(plants: Plants, settings: LocalizerSettings) -> Layout:
    grid, network = plants.grid, plants.network
    places = [np.arange(len(grid.buses)), terminal_buses(grid), network.converter_bus]
    index = np.concatenate([np.arange(network.first_plant_channel), network.first_plant_channel + places[2]])
    quantity = np.repeat(np.arange(len(QUANTITIES)), [len(place) for place in places])
    bands = list(BANDS.values()) if settings.band == "both" else [BANDS[settings.band]]
    return Layout(
        domain="converters",
        grid=grid.name,
        fingerprint=grid.fingerprint,
        buses=list(grid.buses),
        branch_ends=grid.branch_ends.tolist(),
        candidates=plants.candidates.tolist(),
        lowest_hz=bands[0].lowest_hz,
        highest_hz=bands[-1].highest_hz,
        fundamental_hz=settings.fundamental_hz,
        quantities=QUANTITIES,
        voltages=1,
        kinds=QUANTITIES,
        channel_bus=np.concatenate(places).tolist(),
        channel_quantity=quantity.tolist(),
        channel_kind=quantity.tolist(),
        channel_meter=np.where(quantity == 1, index, -1).tolist(),
        channel_index=index.tolist(),
    )
