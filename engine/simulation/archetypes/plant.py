"""A random linear system in modal form, whose first mode is near one cycle per unit of time."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from engine.recording import Quantity


@dataclass(frozen=True)
class Plant:
    poles: np.ndarray
    # Modes by machines, and channels by modes.
    inputs: np.ndarray
    outputs: np.ndarray
    quantities: tuple[Quantity, ...]

    def states(self, drive: np.ndarray, step: float) -> np.ndarray:
        """Each mode's response to its row of `drive`."""
        decays = np.exp(self.poles * step)
        gains = (decays - 1) / self.poles
        return np.stack([lfilter([0, g], [1, -d], row) for g, d, row in zip(gains, decays, drive, strict=True)])

    def observe(self, states: np.ndarray) -> np.ndarray:
        return (self.outputs @ states).real


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def one_of(rng: np.random.Generator, shares: dict[str, float]) -> str:
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


def wander(rng: np.random.Generator, shape: tuple[int, ...], memory: float, order: int = 1) -> np.ndarray:
    """Noise of unit size along the last axis that forgets over `memory` samples; smoother at a higher order."""
    keep = np.exp(-order / memory)
    lead = int(min(3 * memory, 2 * shape[-1]))
    noise = rng.standard_normal((*shape[:-1], lead + shape[-1]))
    for _ in range(order):
        noise = lfilter([1 - keep], [1, -keep], noise)
    return (noise / noise.std())[..., lead:]


@dataclass(frozen=True)
class Stage:
    """The record that an event plays out in. Its time is in cycles of the oscillation."""

    rng: np.random.Generator
    time: np.ndarray
    channels: int
    # When the event starts; before zero if the record misses that.
    onset: float

    @property
    def step(self) -> float:
        return float(self.time[1] - self.time[0])

    @property
    def length(self) -> float:
        """How much of the event the record can hold."""
        return float(self.time[-1] - max(self.onset, 0))

    def plant(self, damping: float, frequency: float = 1.0) -> Plant:
        return random_plant(self.rng, self.channels, damping, frequency, 0.45 / self.step)

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def between(self, low: float, high: float) -> float:
        return log_uniform(self.rng, low, high)

    def smooth_noise(self, cycles: float) -> np.ndarray:
        return wander(self.rng, self.time.shape, cycles / self.step, order=2)


def random_plant(rng: np.random.Generator, channels: int, damping: float, frequency: float, fastest: float) -> Plant:
    """A plant whose first mode has this damping ratio and frequency, and which has no mode above `fastest`."""
    plant = _machines(rng, channels, damping) if rng.random() < 0.7 else _unrelated_modes(rng, channels)
    poles = plant.poles * frequency
    poles[0] = 2 * np.pi * frequency * (1j - damping / np.sqrt(1 - damping**2))
    kept = np.r_[True, poles[1:].imag < 2 * np.pi * fastest]
    return Plant(poles[kept], plant.inputs[kept], plant.outputs[:, kept], plant.quantities)


def _machines(rng: np.random.Generator, channels: int, damping: float) -> Plant:
    """Swing equations on a random network. One machine's damping sets the first mode's, as a bad regulator would."""
    count = int(rng.integers(3, 13))
    links = np.zeros((count, count))
    for machine in range(1, count):
        links[machine, rng.integers(machine, size=rng.integers(1, 3))] = np.exp(rng.normal(0, 1.1))
    links += links.T
    stiffness = np.diag(links.sum(axis=1) + 0.01 * links.mean()) - links
    inertia = np.exp(rng.normal(0, 0.6, count))
    squares, shapes = np.linalg.eigh(stiffness / np.sqrt(np.outer(inertia, inertia)))
    chosen = int(rng.integers(1, count))
    stiffness *= (2 * np.pi) ** 2 / squares[chosen]
    friction = 4 * np.pi * log_uniform(rng, 0.015, 0.12) * np.exp(rng.normal(0, 0.5, count))
    participation = shapes[:, chosen] ** 2
    culprit = participation.argmax()
    friction[culprit] += (4 * np.pi * damping - participation @ friction) / participation[culprit]
    matrix = np.block([[np.zeros((count, count)), np.eye(count)], [-stiffness / inertia[:, None], -np.diag(friction)]])
    poles, vectors = np.linalg.eig(matrix)
    inputs = np.linalg.inv(vectors)[:, count:] / inertia
    order = [mode for mode in np.argsort(abs(poles - 2j * np.pi)) if poles[mode].imag >= 0]
    poles, angles, inputs = poles[order], vectors[:count, order], inputs[order]
    least = log_uniform(rng, 0.008, 0.08)
    poles = np.minimum(poles.real, -np.maximum(least * abs(poles), 0.02)) + 1j * poles.imag

    kinds = [Quantity.ACTIVE_POWER, Quantity.FREQUENCY, Quantity.VOLTAGE, Quantity.VOLTAGE_ANGLE]
    mix = rng.dirichlet([0.9, 0.3, 0.4, 0.2])
    quantities = tuple(kinds[kind] for kind in rng.choice(4, channels, p=mix))
    # Field windings and regulators delay the voltages, and to a lesser degree everything else.
    lag = rng.choice([0, log_uniform(rng, 0.1, 1)]) / (1 + np.maximum(poles.real, 0) + 1j * poles.imag / 6)
    rows = []
    for quantity in quantities:
        near = rng.dirichlet(np.full(count, 0.25), 3)
        across = (near[0] - near[1]) @ angles
        delayed = lag * ((near[2] - near[0]) @ angles)
        if quantity in (Quantity.FREQUENCY, Quantity.VOLTAGE_ANGLE):
            rows.append(near[0] @ angles * (poles if quantity == Quantity.FREQUENCY else 1))
        else:
            rows.append(across + delayed * (2 if quantity == Quantity.VOLTAGE else 0.15))
    return Plant(poles, inputs, np.array(rows), quantities)


def _unrelated_modes(rng: np.random.Generator, channels: int) -> Plant:
    """Modes with no network behind them, as converter controls and test signals have."""
    count = int(rng.choice([1, 1, 2, 3, 5]))
    frequencies = np.r_[1, np.exp(rng.choice([-1, 1], count - 1) * rng.uniform(0.2, 1.4, count - 1))]
    poles = 2 * np.pi * frequencies * (1j - np.exp(rng.uniform(np.log(0.02), np.log(0.25), count)))
    scatter = rng.choice([0, 0.3, 3])
    outputs = rng.normal(size=(channels, count)) * np.exp(1j * scatter * rng.normal(size=(channels, count)))
    inputs = rng.normal(size=(count, 3)) * np.exp(2j * np.pi * rng.random((count, 1)))
    return Plant(poles, inputs, outputs, (Quantity.ACTIVE_POWER,) * channels)
