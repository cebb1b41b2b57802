"""Labelled wideband samples: damped sinusoids injected at one converter, seen in three phases at every bus."""

import hashlib
from dataclasses import dataclass

import numpy as np

from engine.context import Context
from engine.errors import InputError
from engine.grids import Grid
from engine.grids.layout import topology
from engine.samples import FORCED, SampleSet
from engine.simulation.wideband.circuit import (
    FUNDAMENTAL_HZ,
    Circuit,
    Controls,
    Network,
    mirror_pole,
    operating_point,
    respond,
)
from engine.simulation.wideband.settings import BANDS, CHANNELS, POINTS, Band, WidebandSettings
from engine.threads import map_on_threads

MAX_BUSES = 300
# Samples times buses: about 2.4 GB of waveforms.
MAX_BUS_SAMPLES = 500_000
NOMINAL_CONTROLS = {
    "inertia_s": 4.0,
    "damping": 120.0,
    "voltage_droop": 0.05,
    "droop_lag_s": 0.05,
    "virtual_resistance": 0.05,
    "inner_lag_s": 0.002,
    "resistance": 0.02,
    "reactance": 0.2,
    "filter_susceptance": 0.05,
    "filter_resistance": 0.5,
}
# A tone's starting amplitude in pu, and how many time constants of its decay the window holds.
AMPLITUDE_RANGE = 0.05, 0.2
DECAY_RANGE = 0.1, 2.0
PHASE_TURNS = np.exp(-2j * np.pi / 3 * np.arange(3))
_MATRIX_ENTRIES_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class _Injection:
    # One for each sample.
    bus: np.ndarray
    # Samples by tones. A sample with fewer tones has amplitudes of zero.
    amplitude: np.ndarray
    pole: np.ndarray


def simulate_wideband(settings: WidebandSettings, grid: Grid, context: Context) -> SampleSet:
    """Every channel of every bus. Training masks them, so that one set serves every observability."""
    _check(settings, grid)
    candidates = candidate_buses(grid, settings.candidates, grid.generator_buses)
    network = converter_network(grid, candidates)
    random = np.random.default_rng(context.seed)
    source = random.permutation(np.resize(candidates, settings.samples))
    x = np.empty((settings.samples, len(grid.buses), len(CHANNELS), POINTS), np.float32)
    step = max(1, _MATRIX_ENTRIES_AT_ONCE // (2 * len(grid.buses)) ** 2)
    parts = [slice(start, start + step) for start in range(0, settings.samples, step)]
    circuits, injections = [], []
    for rows in parts:
        circuits.append(random_circuit(grid, network, len(source[rows]), settings.variation, random))
        injections.append(_random_injection(source[rows], settings, random))

    def solve(part: int) -> None:
        context.progress(part / len(parts), "Simulating")
        x[parts[part]] = _waveforms(circuits[part], injections[part], BANDS[settings.band])

    map_on_threads(solve, range(len(parts)))
    size = abs(np.concatenate([injection.amplitude for injection in injections]))
    poles = np.concatenate([injection.pole for injection in injections])
    frequency_hz, tones = poles[np.arange(len(size)), size.argmax(axis=1)].imag / (2 * np.pi), (size > 0).sum(axis=1)

    recipe = f"{grid.fingerprint} {settings.model_dump_json(exclude={'grid'})} {context.seed}"
    batch = hashlib.sha256(recipe.encode()).hexdigest()[:10]
    return SampleSet(
        x,
        np.full(settings.samples, FORCED),
        np.array([f"wideband-{batch}-{row}" for row in range(settings.samples)]),
        BANDS[settings.band].rate_hz,
        "simulated",
        unit="pu",
        columns={"source_bus": np.array(grid.buses)[source], "frequency_hz": frequency_hz, "tones": tones},
        about={
            "band": settings.band,
            "channels": CHANNELS,
            "grid": grid.name,
            "fingerprint": grid.fingerprint,
            "buses": grid.buses,
            "branch_ends": grid.branch_ends.tolist(),
            "topology": topology(grid),
        },
    )


def candidate_buses(grid: Grid, names: tuple[str, ...], otherwise: np.ndarray) -> np.ndarray:
    """The positions of the named buses, or of `otherwise` where none is named."""
    candidates = np.unique([grid.locate_bus(name) for name in names] or otherwise)
    if len(candidates) < 2:
        raise InputError(f"{grid.name}: at least two candidate buses are needed; name them under candidates")
    return candidates


def converter_network(grid: Grid, candidates: np.ndarray) -> Network:
    at = np.union1d(grid.generator_buses, candidates).astype(int)
    rating = np.maximum(1.25 * abs(grid.generation[at]), 1)
    return Network(grid.branch_ends, grid.impedance, grid.charging.imag, abs(grid.tap), grid.shunt, at, rating)


def random_circuit(
    grid: Grid, network: Network, samples: int, variation: float, random: np.random.Generator
) -> Circuit:
    def varied(nominal: np.ndarray | float, count: int) -> np.ndarray:
        return nominal * random.uniform(1 - variation, 1 + variation, (samples, count))

    buses, converters = len(grid.buses), len(network.converter_bus)
    controls = Controls(**{name: varied(nominal, converters) for name, nominal in NOMINAL_CONTROLS.items()})
    # A negative load is generation, which would be a negative resistor here.
    load = varied(grid.load.real.clip(0), buses) + 1j * varied(grid.load.imag, buses)
    clock = np.exp(2j * np.pi * random.random((samples, 1)))
    return Circuit(network, controls, load, grid.voltage[network.converter_bus] * clock)


def three_phase(amplitudes: np.ndarray, poles: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """From space vectors, samples by components by buses by 2, to waveforms: samples by buses by 6 by time."""
    samples, components, buses, _ = amplitudes.shape
    phases = (amplitudes[..., None] * PHASE_TURNS).reshape(samples, components, -1).swapaxes(1, 2)
    # Single precision is several times quicker, and loses nothing once whole turns are taken off.
    turns = poles.imag[..., None] / (2 * np.pi) * time_s
    angle = (2 * np.pi * (turns - turns.round())).astype(np.float32)
    decay = np.exp(poles.real[..., None] * time_s, dtype=np.float32)
    weights = np.concatenate([phases.real, -phases.imag], axis=2, dtype=np.float32)
    shapes = np.concatenate([decay * np.cos(angle), decay * np.sin(angle)], axis=1)
    return (weights @ shapes).reshape(samples, buses, len(CHANNELS), len(time_s))


def _random_injection(source_bus: np.ndarray, settings: WidebandSettings, random: np.random.Generator) -> _Injection:
    band, shape = BANDS[settings.band], (len(source_bus), settings.most_tones)
    tones = random.integers(1, settings.most_tones + 1, len(source_bus))
    size = random.uniform(*AMPLITUDE_RANGE, shape) * (np.arange(settings.most_tones) < tones[:, None])
    amplitude = size * np.exp(2j * np.pi * random.random(shape))
    frequency_hz = random.uniform(band.lowest_hz, band.highest_hz, shape)
    pole = -random.uniform(*DECAY_RANGE, shape) * band.rate_hz / POINTS + 2j * np.pi * frequency_hz
    return _Injection(source_bus, amplitude, pole)


def _waveforms(circuit: Circuit, injection: _Injection, band: Band) -> np.ndarray:
    converter = np.searchsorted(circuit.network.converter_bus, injection.bus)
    amplitudes, poles = [operating_point(circuit)], [np.full(len(converter), 2j * np.pi * FUNDAMENTAL_HZ)]
    for pole, start in zip(injection.pole.T, injection.amplitude.T[..., None, None], strict=True):
        response = respond(circuit, pole, converter)
        amplitudes += [start * response[:, 0], start.conj() * response[:, 1]]
        poles += [pole, mirror_pole(pole)]
    return three_phase(np.stack(amplitudes, 1), np.stack(poles, 1), np.arange(POINTS) / band.rate_hz)


def _check(settings: WidebandSettings, grid: Grid) -> None:
    buses = len(grid.buses)
    if buses > MAX_BUSES:
        raise InputError(f"{grid.name}: wideband simulation takes at most {MAX_BUSES} buses, and it has {buses:,}")
    if settings.samples * buses > MAX_BUS_SAMPLES:
        raise InputError(f"samples: at most {MAX_BUS_SAMPLES // buses:,} wideband samples fit a grid of {buses} buses")
    if not grid.solved:
        raise InputError(f"{grid.name}: wideband simulation needs impedances, loads and a power flow that solves")
    if len(alone := np.setdiff1d(np.arange(buses), grid.branch_ends)):
        raise InputError(f"{grid.name}: no branch reaches bus {grid.buses[alone[0]]}")
