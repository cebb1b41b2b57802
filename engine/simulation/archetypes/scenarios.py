"""What happens to a plant. Each scenario returns channels by samples, with an oscillation of about unit size."""

from dataclasses import replace

import numpy as np

from engine.simulation.archetypes.forcing import forcing_wave
from engine.simulation.archetypes.plant import Plant, Stage, wander

# Each kind's share of its class.
NATURAL_KINDS = {
    "ringdown": 0.25,
    "kicked again": 0.04,
    "barely damped": 0.11,
    "growing": 0.16,
    "limit cycle": 0.26,
    "noise-driven": 0.1,
    "noise-driven swing": 0.08,
}


def ambient(stage: Stage, plant: Plant) -> np.ndarray:
    """The response to random load changes, of unit size. Modes that would not settle are left out."""
    lead = min(int(20 / stage.step), len(stage.time))
    loads = wander(stage.rng, (plant.inputs.shape[1], lead + len(stage.time)), stage.between(0.02, 3) / stage.step)
    damped = replace(plant, poles=np.minimum(plant.poles.real, -0.03 * abs(plant.poles)) + 1j * plant.poles.imag)
    values = plant.observe(damped.states(plant.inputs @ loads, stage.step))[:, lead:]
    return values / (np.diff(values).std() / (2 * np.pi * stage.step))


def natural(stage: Stage, kind: str) -> tuple[np.ndarray, Plant]:
    rng = stage.rng
    if kind == "ringdown":
        plant = stage.plant(stage.between(0.008, 0.22))
        return _disturbance(stage, plant, max(stage.onset, -1)), plant
    if kind == "kicked again":
        plant = stage.plant(stage.between(0.006, 0.08))
        moments = max(stage.onset, 0) + stage.length * np.r_[0, rng.uniform(0.05, 0.9, rng.integers(1, 5))]
        return np.sum([stage.between(0.4, 1.5) * _disturbance(stage, plant, when) for when in moments], axis=0), plant
    if kind == "barely damped":
        plant = stage.plant(stage.between(1e-4, 0.012) * rng.choice([1, 1, -min(1, 40 / stage.length)]))
        if stage.chance(0.2):
            # Textbook models have next to no damping in any mode.
            plant = replace(
                plant, poles=np.where(plant.poles.imag > 1, -abs(plant.poles[0].real), -1) + 1j * plant.poles.imag
            )
        return _disturbance(stage, plant, max(stage.onset, 0.0)), plant
    if kind == "noise-driven":
        plant = stage.plant(stage.between(0.002, 0.02))
        return _noise_driven(stage, plant), plant
    if kind == "noise-driven swing":
        # Rough running, as of a hydro unit in its vortex zone, shakes even a healthy mode.
        plant, edge = stage.plant(stage.between(0.015, 0.1)), stage.between(0.1, 0.3 * stage.length)
        end = stage.time[-1] - stage.length * rng.uniform(0.05, 0.5) if stage.chance(0.5) else np.inf
        start = stage.onset if stage.onset > 0 else -np.inf
        rough = np.clip(np.minimum(stage.time - start, end - stage.time) / edge, stage.between(0.01, 0.3), 1)
        return _noise_driven(stage, plant) * rough, plant
    folds = stage.between(0.4, 7) if kind == "growing" else stage.between(4, 50)
    growth = min(folds / stage.length, 0.6)
    plant = stage.plant(-growth / (2 * np.pi))
    return _unstable(stage, plant, growth, limited=kind == "limit cycle"), plant


def forced(stage: Stage, kind: str) -> tuple[np.ndarray, Plant]:
    rng = stage.rng
    detuning = rng.normal(0, stage.between(0.002, 0.05)) if stage.chance(0.5) else rng.uniform(-0.7, 0.7)
    plant = stage.plant(stage.between(0.01, 0.25), min(np.exp(detuning), 0.42 / stage.step))
    values = _driven(stage, plant, forcing_wave(stage, kind, 1.0), 1.0)
    if stage.chance(0.08):
        other = min(np.exp(rng.choice([-1, 1]) * rng.uniform(0.25, 0.9)), 0.4 / stage.step)
        values += stage.between(0.3, 1) * _driven(stage, plant, forcing_wave(stage, "steady", other), other)
    if stage.onset > 1 and stage.chance(0.35):
        lead = rng.choice([0, rng.uniform(-0.5, 4)])
        values += stage.between(0.3, 4) * _disturbance(stage, plant, max(stage.onset - lead, 0), dominant=False)
    if stage.chance(0.08):
        when = stage.time[-1] - rng.random() * stage.length
        values += stage.between(0.2, 1.5) * _disturbance(stage, plant, when, dominant=False)
    return values, plant


def _driven(stage: Stage, plant: Plant, forcing: np.ndarray, frequency: float) -> np.ndarray:
    rng = stage.rng
    if stage.chance(0.15):
        # Measured so near the source that the plant plays no part.
        lags = rng.integers(0, 1 + int(rng.choice([0, 0.5]) / stage.step), stage.channels)
        return np.stack(
            [rng.normal() * np.r_[forcing[:lag] * (stage.onset < 0), forcing][: len(forcing)] for lag in lags]
        )
    coupling = plant.inputs[:, rng.integers(plant.inputs.shape[1])]
    states = plant.states(np.outer(coupling, forcing), stage.step)
    if stage.onset < 0:
        states += _settled_start(stage, plant, coupling, forcing, frequency)
    values = plant.observe(states)
    values /= np.ptp(np.diff(values), axis=1).mean() / (4 * np.pi * stage.step * frequency)
    direct = rng.normal(size=stage.channels) * (rng.random(stage.channels) < 0.3) * rng.choice([0, 0.1, 0.6])
    return values + np.outer(direct, forcing)


def _settled_start(
    stage: Stage, plant: Plant, coupling: np.ndarray, forcing: np.ndarray, frequency: float
) -> np.ndarray:
    """The free response that remains of a forcing whose first cycle had repeated for ever."""
    period = 1 / frequency
    count = int(period / stage.step)
    times = (np.arange(64) + 0.5) * period / 64
    cycle = np.interp(times - stage.step / 2, stage.time[: count + 2], forcing[: count + 2])
    gained = np.exp(np.outer(plant.poles, period - times)) @ cycle * period / 64
    start = coupling * gained / (1 - np.exp(plant.poles * period))
    return start[:, None] * np.exp(np.outer(plant.poles, stage.time))


def _disturbance(stage: Stage, plant: Plant, when: float, dominant: bool = True) -> np.ndarray:
    """A fault, a brake pulse or a trip, and the free response to it."""
    rng = stage.rng
    push = rng.normal(size=plant.inputs.shape[1]) * rng.exponential(size=plant.inputs.shape[1])
    lasts = max(stage.between(0.02, 0.45), stage.step)
    since = stage.time - when
    pulse, trip = [(1, 0), (1, 0), (1, stage.between(0.01, 0.3)), (0, 1)][rng.integers(4)]
    # The integral of exp(pole * (t - s)) over the time that each part of the push acts.
    free = np.exp(np.outer(plant.poles, np.maximum(since, 0)))
    cleared = np.exp(np.outer(plant.poles, np.maximum(since - lasts, 0)))
    states = ((pulse * (free - cleared) + trip * (free - 1)) / plant.poles[:, None]) * (plant.inputs @ push)[:, None]
    sizes = abs(states[:, np.searchsorted(since, lasts + 0.5) - 1]) * np.linalg.norm(plant.outputs, axis=0)
    swinging = sizes[plant.poles.imag > 1]
    if dominant:
        states[0] *= max(1, stage.between(0.4, 3) * swinging.max() / sizes[0])
    values = plant.observe(states) / (swinging.max() / np.sqrt(stage.channels))
    at_once = pulse * ((since >= 0) & (since < lasts)) * stage.between(0.5, 20) + (since >= 0) * min(trip * 3, 1)
    return values + np.outer(rng.normal(size=stage.channels), at_once) * stage.chance(0.7)


def _noise_driven(stage: Stage, plant: Plant) -> np.ndarray:
    memory = -1 / plant.poles[0].real / stage.step
    envelope = np.array([1, 1j]) @ wander(stage.rng, (2, len(stage.time)), memory)
    return _first_mode(stage, plant, envelope / np.sqrt(2))


def _unstable(stage: Stage, plant: Plant, growth: float, limited: bool) -> np.ndarray:
    """A mode that loses its damping. It may meet a limiter, and an operator may restore the damping."""
    rng, step = stage.rng, 0.25
    kicked = stage.onset >= 0 and stage.chance(0.45)
    ticks = np.arange(stage.onset if stage.onset >= 0 else -0.1 * stage.length, stage.time[-1] + step, step)
    rates = np.full(len(ticks), growth)
    if not kicked and stage.chance(0.4):
        rates *= np.minimum((ticks - ticks[0]) / (rng.uniform(0.05, 0.4) * stage.length), 1)
    if stage.length > 20 and stage.chance(0.3):
        restored = (ticks - stage.time[-1] + rng.uniform(0.15, 0.5) * stage.length) / stage.between(
            0.3, 0.2 * stage.length
        )
        rates -= (growth + max(growth * stage.between(0.6, 3), 0.03)) * np.clip(restored, 0, 1)
    state = complex(stage.between(0.05, 0.6) if kicked or stage.onset < 0 else stage.between(0.003, 0.1))
    if kicked and limited and stage.chance(0.12):
        state = complex(rng.uniform(1.3, 3))
    jitter = abs(state) * stage.between(0.002, 0.2) * np.sqrt(growth * step) * stage.chance(0.7)
    shoves = jitter * (rng.normal(size=len(ticks)) + 1j * rng.normal(size=len(ticks)))
    sharpness, pull = rng.choice([2, 2, 4, 10, 30]), rng.normal(0, stage.between(0.002, 0.2))
    path = []
    for rate, shove in zip(rates.tolist(), shoves.tolist(), strict=True):
        path.append(state)
        size = abs(state)
        brake = 2 * growth * (1 - 1 / (1 + min(size, 4) ** sharpness)) if limited else 0
        state = state * np.exp(step * complex(rate - brake, pull * min(size, 1) ** 2 * limited)) + shove
    envelope = np.interp(stage.time, ticks, path, left=0 if kicked else None)
    peak = abs(envelope).max()
    values = _first_mode(stage, plant, envelope / peak)
    if limited:
        clipped = np.clip((abs(envelope) - 0.4) / 0.6, 0, 1.5) * stage.between(0.003, 0.15)
        phase = np.angle(envelope) + plant.poles[0].imag * stage.time
        for order in range(2, min(int(0.5 / stage.step), 5) + 1):
            shape = (
                rng.normal(size=stage.channels) * np.exp(1j * rng.uniform(0, 7)) * (1 if order % 2 else rng.random())
            )
            values += np.outer(shape, clipped * np.exp(1j * order * phase)).real * (3 / max(order, 3)) ** 3
    if kicked:
        others = replace(plant, poles=np.r_[-60 + 2j * np.pi, plant.poles[1:]])
        if (others.poles[1:].imag > 1).any():
            values += abs(path[0]) / peak * stage.between(0.2, 3) * _disturbance(stage, others, stage.onset, False)
    return values


def _first_mode(stage: Stage, plant: Plant, envelope: np.ndarray) -> np.ndarray:
    shape = plant.outputs[:, 0] * np.sqrt(stage.channels) / np.linalg.norm(plant.outputs[:, 0])
    return np.outer(shape, envelope * np.exp(1j * plant.poles[0].imag * stage.time)).real
