"""Random plants and networks, each with one plant at fault: a control that is tuned unstable, or a forcing."""

from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.signal import lfilter

from benchmarks.converters.circuit import (
    FEEDER,
    NETWORK,
    PLANT,
    STATES,
    STEP_RATE_HZ,
    equilibrium,
    jacobian,
    rates,
    solve,
)

NAMES = ("Alder", "Birch", "Cedar", "Larch")
LOOPS = ("pll", "voltage_loop", "power_loop", "current_loop")
FORCINGS = ("modulated_order", "injected_tone", "tone_at_resonance", "order_at_resonance")
KINDS = LOOPS + FORCINGS
DURATION_S = 8.0
_RANGES = {
    "rating": (0.3, 1),
    "power": (0.3, 0.95),
    "voltage": (1, 1.02),
    "filter_x": (0.1, 0.2),
    "shunt_b": (0.04, 0.15),
    "shunt_r": (0.15, 0.5),
    "feeder_r": (0.005, 0.03),
    "feeder_x": (0.06, 0.2),
    "pll": (1, 1),
    "current_loop": (250, 1500),
    "power_loop": (5, 25),
    "voltage_loop": (10, 50),
    "pll_rad_s": (15, 45),
    "delay_s": (1.5e-4, 3e-4),
    "feedforward_s": (0.003, 0.03),
    "power_lag_s": (0.005, 0.03),
    "voltage_lag_s": (0.004, 0.03),
    "order_limit": (0.2, 0.35),
}


@dataclass(frozen=True)
class ConverterEvent:
    kind: str
    source: str
    start_s: float
    # The oscillation's frequency in the frame that turns with the fundamental.
    phasor_hz: float
    fundamental_hz: float
    series_capacitor: bool
    # Each plant's share of the total rating.
    ratings: np.ndarray
    # Steps by plants by 2: the terminal voltage and the output current in that frame, per unit of the plant's rating.
    metered: np.ndarray

    @property
    def verdict(self) -> str:
        return "natural" if self.kind in LOOPS else "forced"


def simulate(seed: int) -> ConverterEvent:
    """The kinds take turns by seed. Draws that have no operating point, or do not oscillate as meant, are redrawn."""
    attempts = (_attempt(KINDS[seed % len(KINDS)], np.random.default_rng([seed, attempt])) for attempt in count())
    return next(filter(None, attempts))


def _draw_system(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    plants, network = np.zeros(len(NAMES), PLANT), np.zeros(1, NETWORK)
    for name, ends in _RANGES.items():
        plants[name] = np.exp(rng.uniform(np.log(ends[0]), np.log(ends[1]), len(NAMES)))
    plants["rating"] /= plants["rating"].sum()
    line_x, compensation = rng.uniform(0.2, 0.7), rng.uniform(0.15, 0.6) * (rng.random() < 0.4)
    rad_s = 2 * np.pi * (rng.choice([50, 60]) + rng.normal(0, 0.02))
    shunts = rng.uniform(0.03, 0.25), rng.uniform(0.02, 0.06)
    network[0] = rad_s, *shunts, line_x * rng.uniform(0.06, 0.15), line_x, line_x * compensation
    return plants, network


def _least_damped(state: np.ndarray, plants: np.ndarray, network: np.ndarray) -> complex:
    poles = np.linalg.eigvals(jacobian(state, plants, network))
    poles = poles[(abs(poles.imag) > 1) | (poles.real > 0)]
    return complex(poles[poles.real.argmax()])


def _retuned(
    state: np.ndarray, plants: np.ndarray, network: np.ndarray, plant: int, loop: str, growth_per_s: float
) -> tuple[np.ndarray, complex] | None:
    """The plants with one loop's gain raised until the least damped mode grows at that rate, and the mode."""
    changed, low, high = plants.copy(), 1.0, 100.0
    for _ in range(16):
        factor = np.sqrt(low * high)
        changed[loop][plant] = factor * plants[loop][plant]
        pole = _least_damped(state, changed, network)
        low, high = (factor, high) if pole.real < growth_per_s else (low, factor)
    return (changed, pole) if abs(pole.real - growth_per_s) < 0.2 and abs(pole.imag) > 4 * np.pi else None


def _resonance(
    state: np.ndarray, plants: np.ndarray, network: np.ndarray, source: int, forcing: np.ndarray, hertz: np.ndarray
) -> float:
    """Of the frequencies at which a neighbour's current swings more than the source's, that with the largest; else 0.

    `forcing` holds the phasors of the real and imaginary parts of the source's two inputs.
    """
    nudges = np.zeros((5, len(plants), 2), complex)
    nudges[1:, source] = 1e-6 * np.eye(4).view(complex)
    changes = np.array([rates(state, plants, network, nudge).view(float) for nudge in nudges])
    poles, shapes = np.linalg.eig(jacobian(state, plants, network))
    driven = np.linalg.solve(shapes, forcing @ (changes[1:] - changes[0]))
    response = abs(shapes @ (driven[:, None] / (2j * np.pi * hertz - poles[:, None])))
    rows = 2 * (STATES * np.arange(len(plants)) + FEEDER)
    currents = np.hypot(response[rows], response[rows + 1]) * plants["rating"][:, None]
    largest = currents.max(axis=0) * (currents.max(axis=0) > 1.1 * currents[source])
    return float(hertz[largest.argmax()]) if largest.any() else 0.0


def _attempt(kind: str, rng: np.random.Generator) -> ConverterEvent | None:
    plants, network = _draw_system(rng)
    source, neighbour = rng.permutation(len(NAMES))[:2].tolist()
    fundamental_hz, start_s = float(network["rad_s"][0] / (2 * np.pi)), rng.uniform(1.2, 2.5)
    if kind == "tone_at_resonance":
        # A capacitor bank with little damping.
        plants["shunt_b"][neighbour], plants["shunt_r"][neighbour] = rng.uniform(0.15, 0.3), rng.uniform(0.03, 0.1)
    if (state := equilibrium(plants, network)) is None or _least_damped(state, plants, network).real > -5:
        return None
    time_s = np.arange(round(DURATION_S * STEP_RATE_HZ)) / STEP_RATE_HZ
    inputs = np.zeros((len(time_s), len(NAMES), 2), complex)
    white = rng.normal(size=(len(time_s), len(NAMES), 2)).view(complex)[..., 0]
    inputs[..., 0] = lfilter([rng.uniform(2e-5, 1e-4)], [1, -0.998], white, axis=0)

    later = plants
    if kind in LOOPS:
        if not (found := _retuned(state, plants, network, source, kind, rng.uniform(0.8, 4))):
            return None
        later, phasor_hz = found[0], abs(found[1].imag) / (2 * np.pi)
        # In the field the outer loops and the PLL oscillate below the fundamental.
        if kind != "current_loop" and phasor_hz > fundamental_hz - 2:
            return None
    else:
        phasor_hz, axis = np.exp(rng.uniform(*np.log([3, 45]))), rng.choice([1, 1j])
        if kind == "injected_tone":
            phasor_hz = np.exp(rng.uniform(*np.log([5, 800]))) - fundamental_hz
        elif kind == "tone_at_resonance":
            tones_hz = np.geomspace(5, 800, 300)
            phasor_hz = _resonance(state, plants, network, source, np.array([0, 0, 1, -1j]), tones_hz - fundamental_hz)
        elif kind == "order_at_resonance":
            # A neighbour's loop is stable, but rings.
            if not (found := _retuned(state, plants, network, neighbour, rng.choice(LOOPS[:3]), -rng.uniform(2, 6))):
                return None
            plants = later = found[0]
            forcing = np.array([axis.real, axis.imag, 0, 0])
            phasor_hz = _resonance(state, plants, network, source, forcing, np.geomspace(3, 45, 100))
        # A tone on a harmonic of the mains cannot be told from it.
        if abs((phasor_hz + 2) % fundamental_hz) < 4:
            return None
        size = rng.uniform(0.02, 0.1) * np.clip((time_s - start_s) / rng.uniform(0.001, 0.3), 0, 1)
        size *= time_s < rng.uniform(5.5, 11)
        wave = size * np.exp(2j * np.pi * (phasor_hz * time_s + rng.random()))
        inputs[:, source, int("tone" in kind)] += wave if "tone" in kind else wave.real * axis

    onset = round(start_s * STEP_RATE_HZ)
    before, state = solve(state, plants, network, inputs[:onset])
    metered = np.concatenate([before, solve(state, later, network, inputs[onset:])[0]])
    swing = abs(metered - metered[0]).max(axis=(0, 1))
    if not (swing[0] < 0.4 and 0.02 < swing[1] < 1):
        return None
    has_capacitor = bool(network["series_x"][0])
    return ConverterEvent(
        kind, NAMES[source], start_s, abs(phasor_hz), fundamental_hz, has_capacitor, plants["rating"], metered
    )
