"""Archetypes as prepared recordings, each with the span and the frequency of its event."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from engine.recording import Channel, Quantity, Recording
from engine.simulation.archetypes.controlled import Response, Systems, draw_responses
from engine.simulation.archetypes.forcing import FORCED_KINDS
from engine.simulation.archetypes.meters import metered
from engine.simulation.archetypes.plant import Plant, Stage, log_uniform, one_of, wander
from engine.simulation.archetypes.scenarios import NATURAL_KINDS, ambient, forced, natural

_MOST_SAMPLES = 4000
# The fewest and the most cycles of each kind of event, where they differ from the usual.
_USUAL_CYCLES = (7, 250)
_CYCLES = {
    "ringdown": (3, 60),
    "kicked again": (20, 150),
    "barely damped": (5, 250),
    "growing": (6, 250),
    "limit cycle": (22, 350),
    "noise-driven": (50, 600),
    "noise-driven swing": (25, 300),
    "stepped": (25, 300),
    "on and off": (30, 300),
}
# An event lasts while it has this share of its amplitude.
_EDGE_SHARE = 0.1
# This share of the records is cut at random, as a user's export may be.
_CUT_SHARE, _FEWEST_CUT_CYCLES = 0.12, 10


@dataclass(frozen=True)
class Archetype:
    recording: Recording
    forced: bool
    # "ambient" where there is no event.
    kind: str
    frequency_hz: float
    start_s: float
    end_s: float


def draw_archetype(rng: np.random.Generator) -> Archetype:
    """An event in a random linear system, forced or natural with equal chance."""
    is_forced = bool(rng.random() < 0.5)
    kind = one_of(rng, FORCED_KINDS if is_forced else NATURAL_KINDS)
    cycles = log_uniform(rng, *_CYCLES.get(kind, _USUAL_CYCLES))
    onsets = [-1.0, 0.0, rng.uniform(0.1, 2), log_uniform(rng, 0.1, 2) * cycles]
    onset = -1.0 if kind == "noise-driven" else onsets[rng.choice(4, p=[0.14, 0.06, 0.12, 0.68])]
    total = cycles + max(onset, 0)
    per_cycle = max(min(log_uniform(rng, 4, 70), _MOST_SAMPLES / total), 40 / total, 4)
    stage = Stage(rng, np.arange(int(total * per_cycle)) / per_cycle, int(rng.choice([1, 1, 2, 3, 4, 6, 10])), onset)
    values, plant = (forced if is_forced else natural)(stage, kind)
    if stage.chance(0.3):
        # Magnitudes of phasors are not linear in the swing.
        swing = values / (abs(values).max(axis=1, keepdims=True) + 1e-12)
        values = values * (1 + stage.between(0.005, 0.15) * rng.normal(size=(stage.channels, 1)) * swing)
    background = stage.between(0.01, 0.5) * ambient(stage, plant) if stage.chance(0.6) else np.zeros(values.shape)
    rate_hz = float(rng.choice([30, 30, 25, 50, 60, 120]))
    return _recorded(stage, values, background, plant.quantities, rate_hz, is_forced, kind)


def draw_controlled(systems: Systems, views: int, rng: np.random.Generator) -> Iterator[list[Archetype]]:
    """For each event in the systems, several records of it, by other meters and over other spans."""
    for response in draw_responses(systems, rng):
        yield [_view(response, systems.quantities, rng) for _ in range(views)]


def _view(response: Response, quantities: tuple[Quantity, ...], rng: np.random.Generator) -> Archetype:
    rate_hz, samples = response.rate_hz, response.values.shape[1]
    rows = np.argsort(-np.diff(response.values).std(axis=1) * rng.lognormal(0, 1.2, len(quantities)))
    rows, onset = rows[: rng.choice([1, 2, 4, 10])], round(response.onset_s * rate_hz)
    least = min(round(15 * rate_hz / response.frequency_hz), samples - onset)
    values = response.values[rows, rng.integers(onset) : min(onset + least + rng.integers(2 * samples), samples)]
    # A limit changes an oscillation's frequency.
    power = (abs(fft.rfft(np.diff(values) * np.hanning(values.shape[1] - 1), 4 * samples)) ** 2).sum(axis=0)
    frequency_hz = fft.rfftfreq(4 * samples, 1 / rate_hz)
    reach = 0.4 if response.kind == "unstable control" else 0.1
    peak_hz = frequency_hz[np.argmax(power * (abs(frequency_hz / response.frequency_hz - 1) < reach))]
    stage = Stage(rng, np.arange(values.shape[1]) * peak_hz / rate_hz, len(rows), 0)
    own = tuple(quantities[row] for row in rows)
    return _recorded(stage, values, np.zeros(values.shape), own, rate_hz, response.kind == "forced", response.kind)


def _recorded(
    stage: Stage,
    values: np.ndarray,
    background: np.ndarray,
    quantities: tuple[Quantity, ...],
    rate_hz: float,
    is_forced: bool,
    kind: str,
) -> Archetype:
    """`background` is of unit size, and is scaled to the event."""
    amplitude = _amplitude(values, stage.step)
    level = np.quantile(amplitude, 0.9) if is_forced else amplitude.max()
    first, last = np.flatnonzero(amplitude >= _EDGE_SHARE * level)[[0, -1]]
    size = np.diff(values).std(axis=1, keepdims=True) / (2 * np.pi * stage.step)
    values, fewest = values + background * size.mean(), round(_FEWEST_CUT_CYCLES / stage.step)
    if last - first > 2 * fewest and stage.chance(_CUT_SHARE):
        cut = stage.rng.integers(first, first + (last - first) // 2)
        values = values[:, cut : cut + fewest + stage.rng.integers(last - cut)]
        stage, first, last = replace(stage, time=stage.time[: values.shape[1]]), 0, min(last - cut, values.shape[1] - 1)
    values, filled = metered(stage, values, size)
    named = stage.chance(0.7)
    channels = tuple(Channel(f"x{row}", own if named else Quantity.OTHER) for row, own in enumerate(quantities))
    recording = Recording(np.arange(values.shape[1]) / rate_hz, values, rate_hz, channels, filled=filled)
    return Archetype(recording, is_forced, kind, rate_hz * stage.step, first / rate_hz, last / rate_hz)


def _amplitude(values: np.ndarray, step: float) -> np.ndarray:
    """Of what swings once in `1 / step` samples, over all the channels."""
    changes = np.diff(values, prepend=values[:, :1]).astype(np.float32)
    size = fft.next_fast_len(changes.shape[1] + round(3 / step))
    band = np.exp(-0.5 * ((fft.fftfreq(size) / step - 1) / 0.2) ** 2).astype(np.float32).clip(1e-9)
    return np.linalg.norm(fft.ifft(fft.fft(changes, size) * band)[:, : changes.shape[1]], axis=0)


def draw_ambient(
    rng: np.random.Generator, duration_s: float, rate_hz: float = 30, channels: int = 1, plain: bool = False
) -> Recording:
    """Coloured noise with no event in it: up to five modes from 0.15 to 2 Hz, damped from 5% to 12%.

    A `plain` one has a single mode and hardly any drift, which is as like an oscillation as ambient noise gets.
    """
    samples, count = int(duration_s * rate_hz), 1 if plain else int(rng.integers(1, 6))
    damping = np.r_[rng.uniform(0.05, 0.12) if plain else 0.05, rng.uniform(0.05, 0.12, count - 1)]
    poles = 2 * np.pi * rng.uniform(0.15, 2, count) * (1j - damping / np.sqrt(1 - damping**2))
    # A mode's real part moves as a speed does, and its imaginary part as an angle or a flow.
    outputs = rng.normal(size=(channels, count)) * np.sqrt(-poles.real) * (rng.choice([1, 1j, 1j]) if plain else 1)
    plant = Plant(poles, np.eye(count), outputs, ())
    lead = int(60 * rate_hz)
    values = plant.observe(plant.states(rng.standard_normal((count, lead + samples)), 1 / rate_hz))[:, lead:]
    values /= values.std()
    values += log_uniform(rng, *((0.005, 0.2) if plain else (0.05, 5))) * wander(
        rng, values.shape, log_uniform(rng, 2, 200) * rate_hz
    )
    values += log_uniform(rng, 0.003, 1) * rng.standard_normal(values.shape)
    names = tuple(Channel(f"x{row}") for row in range(channels))
    return Recording(np.arange(samples) / rate_hz, values, rate_hz, names)
