"""Archetypes as prepared recordings, with the flaws that meters add to events of either kind."""

from dataclasses import dataclass

import numpy as np

from engine.recording import Channel, Quantity, Recording
from engine.simulation.archetypes.plant import Plant, log_uniform, wander
from engine.simulation.archetypes.scenarios import FORCED_KINDS, NATURAL_KINDS, Stage, ambient, forced, natural

_MOST_SAMPLES = 4000


@dataclass(frozen=True)
class Archetype:
    recording: Recording
    forced: bool
    kind: str
    frequency_hz: float


def draw_archetype(rng: np.random.Generator) -> Archetype:
    is_forced = bool(rng.random() < 0.5)
    kinds = FORCED_KINDS if is_forced else NATURAL_KINDS
    kind = str(rng.choice(list(kinds), p=list(kinds.values())))
    fewest = {"ringdown": 3, "barely damped": 5, "growing": 6, "limit cycle": 15, "noise-driven": 50}.get(kind, 7)
    cycles = log_uniform(rng, fewest, {"ringdown": 60, "noise-driven": 600}.get(kind, 250))
    onset = [-1.0, 0.0, rng.uniform(0.1, 2), log_uniform(rng, 0.1, 2) * cycles][
        rng.choice(4, p=[0.2, 0.06, 0.17, 0.57])
    ]
    onset = -1.0 if kind == "noise-driven" else onset
    total = cycles + max(onset, 0)
    per_cycle = max(min(log_uniform(rng, 6, 90), _MOST_SAMPLES / total), 40 / total, 4)
    channels = int(rng.choice([1, 1, 2, 3, 4, 8, 16, 30]))
    stage = Stage(rng, np.arange(int(total * per_cycle)) / per_cycle, channels, onset)
    values, plant = (forced if is_forced else natural)(stage, kind)

    size = np.diff(values).std(axis=1, keepdims=True) * per_cycle / (2 * np.pi)
    if stage.chance(0.3):
        # Magnitudes of phasors are not linear in the swing.
        swing = values / (abs(values).max(axis=1, keepdims=True) + 1e-12)
        values = values * (1 + stage.between(0.005, 0.15) * rng.normal(size=(channels, 1)) * swing)
    if stage.chance(0.6):
        values = values + stage.between(0.01, 0.5) * size.mean() * ambient(stage, plant)
    if stage.chance(0.4):
        values = values + stage.between(0.05, 3) * size * wander(rng, values.shape, 0.3 * values.shape[1], order=2)
    if stage.chance(0.75):
        # Some lines show only in a spectrum.
        faint = np.sqrt(values.size / stage.between(150, 3000))
        noise = faint if stage.chance(0.15) else stage.between(0.002, 0.7)
        values = values + noise * size * rng.standard_normal(values.shape)
    values, filled = _flawed(stage, values, size)

    rate_hz = float(rng.choice([30, 30, 25, 50, 60, 120]))
    named = stage.chance(0.7)
    names = tuple(Channel(f"x{row}", kind if named else Quantity.OTHER) for row, kind in enumerate(plant.quantities))
    recording = Recording(np.arange(values.shape[1]) / rate_hz, values, rate_hz, names, filled=filled)
    return Archetype(recording, is_forced, kind, rate_hz / per_cycle)


def _flawed(stage: Stage, values: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rng, samples = stage.rng, values.shape[1]
    filled = np.zeros(values.shape, bool)
    for start in [0] * stage.chance(0.2) + list(rng.integers(samples, size=rng.poisson(0.4))):
        values[:, start : start + rng.integers(1, 6)] += stage.between(0.5, 20) * size * rng.normal(size=size.shape)
    if stage.chance(0.1):
        values[:, rng.integers(samples) :] += stage.between(0.3, 5) * size * rng.normal(size=size.shape)
    for start in rng.integers(1, samples - 2, size=rng.poisson(0.25)):
        stop = min(start + int(stage.between(1, 0.06 * samples + 2)), samples - 1)
        values[:, start:stop] = np.linspace(values[:, start - 1], values[:, stop], stop - start + 2, axis=1)[:, 1:-1]
        filled[:, start:stop] = True
    return values, filled


def draw_ambient(rng: np.random.Generator, duration_s: float, rate_hz: float = 30, channels: int = 1) -> Recording:
    """Coloured noise with no event in it: up to five modes from 0.15 to 2 Hz, damped from 5% to 12%."""
    samples, count = int(duration_s * rate_hz), int(rng.integers(1, 6))
    damping = np.r_[0.05, rng.uniform(0.05, 0.12, count - 1)]
    poles = 2 * np.pi * rng.uniform(0.15, 2, count) * (1j - damping / np.sqrt(1 - damping**2))
    plant = Plant(poles, np.eye(count), rng.normal(size=(channels, count)) * np.sqrt(-poles.real), ())
    lead = int(60 * rate_hz)
    values = plant.observe(plant.states(rng.standard_normal((count, lead + samples)), 1 / rate_hz))[:, lead:]
    values /= values.std()
    values += log_uniform(rng, 0.05, 5) * wander(rng, values.shape, log_uniform(rng, 2, 200) * rate_hz)
    values += log_uniform(rng, 0.003, 1) * rng.standard_normal(values.shape)
    names = tuple(Channel(f"x{row}") for row in range(channels))
    return Recording(np.arange(samples) / rate_hz, values, rate_hz, names)
