"""Sizes disturbances from the model's own responses, so that an event is both small enough and plain to see."""

import math
from dataclasses import dataclass

import numpy as np

from engine.grids import Grid
from engine.grids.modal import ModalModel
from engine.simulation.electromechanical.scenario import Ambient, input_of

# An oscillation of size 1 swings some angle, or some voltage, by this much.
FULL_ANGLE_RAD, FULL_VOLTAGE = 0.15, 0.04
MOST_NOISY_LOADS = 40
SEARCH_HZ = np.geomspace(0.01, 8.0, 900)


def flow_size_of(shape: np.ndarray) -> np.ndarray:
    """How much an oscillation moves flows, from its phasors of each bus's angle, then log voltage (the first axis)."""
    angle, voltage = np.split(shape, 2)
    apart = abs(angle - angle.mean(axis=0)).max(axis=0)
    return np.maximum(apart / FULL_ANGLE_RAD, abs(voltage).max(axis=0) / FULL_VOLTAGE)


def size_of(shape: np.ndarray) -> np.ndarray:
    """Also counts a swing of the whole grid's frequency, which turns all angles together and may be far larger."""
    return np.maximum(flow_size_of(shape), abs(np.split(shape, 2)[0].mean(axis=0)) / (10 * FULL_ANGLE_RAD))


def voltage_response(grid: Grid, model: ModalModel, s: complex, source: int) -> np.ndarray:
    return model.response(s, slice(2 * len(grid.buses)), [source])[:, 0]


@dataclass(frozen=True)
class WeakMode:
    """The mode that a machine's push along its own speed brings first to a chosen damping."""

    machine: int
    gain: float
    pole: complex
    # Phasors of the voltages for each unit of that machine's speed.
    shape: np.ndarray
    # That machine's speed amplitude after a unit impulse of each input.
    excitation: np.ndarray

    @property
    def frequency_hz(self) -> float:
        return self.pole.imag / (2 * math.pi)


def weaken(grid: Grid, model: ModalModel, machine: int, damping_percent: float) -> WeakMode | None:
    """Follow the line of that damping to where the loop's gain is real and largest; None if a drift comes first."""
    speed = 2 * len(grid.buses) + machine
    ray = 2 * np.pi * (1j - math.tan(math.asin(damping_percent / 100)))
    loop = model.sweep(ray * SEARCH_HZ, speed, machine)
    crossings = np.flatnonzero((loop.imag[:-1] > 0) & (loop.imag[1:] <= 0))
    if not len(crossings):
        return None
    best = crossings[loop.real[crossings].argmax()]
    around = slice(best, best + 2)
    frequency_hz = np.interp(0, -loop.imag[around], SEARCH_HZ[around])
    pole = complex(ray * frequency_hz)
    slow, here, beside = model.sweep(np.array([1e-3, pole, pole + 1e-5]), speed, machine)
    if frequency_hz < 0.1 or here.real < 1.3 * abs(slow):
        return None
    from_inputs = model.response(pole, [speed], np.arange(model.drive.shape[1]))[0]
    excitation = -2 * here * from_inputs / ((beside - here) / 1e-5)
    return WeakMode(machine, 1 / here.real, pole, voltage_response(grid, model, pole, machine) / here, excitation)


def draw_ambient(
    grid: Grid, model: ModalModel, rng: np.random.Generator, event: tuple[float, np.ndarray] | None
) -> Ambient | None:
    """Load noise, kept well under the event (its frequency and phasors) where there is one."""
    loaded = np.flatnonzero(grid.load.real > 0)
    if not len(loaded):
        return None
    buses = rng.permutation(loaded)[:MOST_NOISY_LOADS]
    share, correlation_s = log_uniform(rng, 5e-4, 1e-2), log_uniform(rng, 0.1, 10)
    if event:
        frequency_hz, shape = event
        omega = 2 * math.pi * frequency_hz
        response = model.response(1j * omega, slice(len(shape)), input_of(grid, "load", 0) + buses)
        density = 4 * correlation_s / (1 + (omega * correlation_s) ** 2)
        # The noise's size in the event's own bin of a 30 s spectrum.
        noise = math.sqrt(2 * density / 30) * np.linalg.norm(flow_size_of(response * grid.load.real[buses]))
        share = min(share, float(flow_size_of(shape) / noise) / log_uniform(rng, 10, 150))
    return Ambient(buses, share, correlation_s, int(rng.integers(2**32)))


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(math.log(low) + rng.random() * math.log(high / low))
