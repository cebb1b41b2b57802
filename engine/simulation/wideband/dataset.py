"""Labelled wideband samples: damped sinusoids injected at one converter, seen in three phases at every bus."""

import hashlib
from dataclasses import dataclass

import numpy as np

from engine.context import Context
from engine.errors import InputError
from engine.grids import Grid
from engine.grids.layout import topology
from engine.samples import FORCED, SampleSet
from engine.simulation.wideband.circuit import Circuit, operating_point, respond
from engine.simulation.wideband.plants import bus_currents, place_plants
from engine.simulation.wideband.settings import BANDS, CHANNELS, POINTS, Band, WidebandSettings
from engine.threads import map_on_threads

# Samples times buses: about 2.4 GB of waveforms.
MAX_BUS_SAMPLES = 500_000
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
    plants, buses = place_plants(settings, grid), len(grid.buses)
    if settings.samples * buses > MAX_BUS_SAMPLES:
        raise InputError(f"samples: at most {MAX_BUS_SAMPLES // buses:,} wideband samples fit a grid of {buses} buses")
    random = np.random.default_rng(context.seed)
    source = random.permutation(np.resize(plants.candidates, settings.samples))
    x = np.empty((settings.samples, len(grid.buses), len(CHANNELS), POINTS), np.float32)
    step = max(1, _MATRIX_ENTRIES_AT_ONCE // (2 * buses) ** 2)
    parts = [slice(start, start + step) for start in range(0, settings.samples, step)]
    currents = bus_currents(grid, np.union1d(grid.generator_buses, plants.candidates))
    metered = np.column_stack([np.arange(buses), currents])
    circuits, injections = [], []
    for rows in parts:
        circuits.append(plants.draw(len(source[rows]), settings.variation, random))
        injections.append(_random_injection(source[rows], settings, random))

    def solve(part: int) -> None:
        context.progress(part / len(parts), "Simulating")
        x[parts[part]] = _waveforms(circuits[part], injections[part], BANDS[settings.band], metered)

    map_on_threads(solve, range(len(parts)))
    size = abs(np.concatenate([injection.amplitude for injection in injections]))
    poles = np.concatenate([injection.pole for injection in injections])
    frequency_hz, tones = poles[np.arange(len(size)), size.argmax(axis=1)].imag / (2 * np.pi), (size > 0).sum(axis=1)

    asked = settings.model_dump_json(include=set(WidebandSettings.model_fields) - {"grid"})
    recipe = f"{grid.fingerprint} {asked} {context.seed}"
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
            "fundamental_hz": settings.fundamental_hz,
            "channels": CHANNELS,
            "grid": grid.name,
            "fingerprint": grid.fingerprint,
            "buses": grid.buses,
            "branch_ends": grid.branch_ends.tolist(),
            "topology": topology(grid),
        },
    )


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


def _waveforms(circuit: Circuit, injection: _Injection, band: Band, metered: np.ndarray) -> np.ndarray:
    network = circuit.network
    drive = (network.converter_bus == injection.bus[:, None])[None, ..., None] * np.array([1, 0])
    amplitudes, poles = [operating_point(circuit)], [np.full(len(injection.bus), 1j * network.base_rad_s)]
    for pole, start in zip(injection.pole.T, injection.amplitude.T[..., None], strict=True):
        response = respond(circuit, pole, drive)[0]
        amplitudes += [start * response[:, 0], start.conj() * response[:, 1]]
        poles += [pole, network.mirror_pole(pole)]
    return three_phase(np.stack(amplitudes, 1)[..., metered], np.stack(poles, 1), np.arange(POINTS) / band.rate_hz)
