"""Hours to weeks of a small grid's PMU files: ambient modes, one of which loses damping, and events that repeat.

The plants swing on a chain of lines by the linear swing equation, with a damping ratio given to each mode. That is
cheap at any length, and its oscillation energy flows from the true source.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from engine.recording import Channel, Quantity, Recording
from engine.results import Nature

START = datetime(2025, 3, 10, tzinfo=UTC)
NOMINAL_HZ, NOMINAL_KV = 60.0, 230.0
SLOWEST_HZ, FASTEST_HZ = 0.3, 1.5
HEALTHY_PERCENT, WEAKEST_PERCENT = 9.0, 2.0
# Of a plant of 1,000 MVA whose inertia constant is 4 s.
_INERTIA_MW_S2 = 2 * 4 * 1000 / (2 * np.pi * NOMINAL_HZ)
_LOAD_NOISE_MW, _RAMP_S = 0.4, 3.0
# What each plant reports: the quantity, its code and unit, its usual value and the meter's noise.
_MEASURED = [
    (Quantity.ACTIVE_POWER, "P", "MW", 600.0, 0.15),
    (Quantity.REACTIVE_POWER, "Q", "Mvar", 80.0, 0.15),
    (Quantity.VOLTAGE, "VM", "kV", NOMINAL_KV, 0.02),
    (Quantity.FREQUENCY, "F", "Hz", NOMINAL_HZ, 2e-4),
]


@dataclass(frozen=True)
class Episode:
    """A plant that forces an oscillation, or a kick to it that rings down. Repeats share `group`."""

    verdict: Nature
    group: int
    plant: int
    frequency_hz: float
    start_s: float
    end_s: float
    amplitude_mw: float

    @property
    def bus(self) -> str:
        return bus_of(self.plant)


def bus_of(plant: int) -> str:
    return f"Plant{plant + 1}"


class Archive:
    """`episodes` and `modes_hz` are the truth of what `pieces` gives."""

    def __init__(
        self, duration_s: float, plants: int = 4, rate_hz: float = 10, events: int = 12, seed: int = 0
    ) -> None:
        self.duration_s, self.rate_hz, self._seed = duration_s, rate_hz, seed
        chance = np.random.default_rng(seed)
        ties = np.diff(np.eye(plants), axis=0) * chance.uniform(0.8, 1.2, (plants - 1, 1))
        # The first shape moves all plants together, and exchanges no power among them.
        self._shapes = np.linalg.eigh(ties.T @ ties)[1][:, 1:]
        self.modes_hz = np.linspace(SLOWEST_HZ, FASTEST_HZ, plants - 1) * chance.uniform(0.97, 1.03, plants - 1)
        self.channels = tuple(
            Channel(f"{bus_of(plant)} {code}", quantity, unit, bus_of(plant), f"Tie{plant + 1}" if power else None)
            for plant in range(plants)
            for quantity, code, unit, _, _ in _MEASURED
            for power in [unit in ("MW", "Mvar")]
        )
        self.episodes = self._draw_episodes(events, chance)

    def _draw_episodes(self, count: int, chance: np.random.Generator) -> list[Episode]:
        plants, groups = len(self._shapes), max(count // 3, 1)
        forcing_hz = chance.permutation(np.geomspace(0.2, min(2.2, self.rate_hz / 5), groups))
        episodes, slot_s = [], self.duration_s / max(count, 1)
        for number, group in enumerate(chance.permutation(np.arange(count) % groups).tolist()):
            length_s = min(chance.uniform(60, 240), slot_s / 3)
            start_s = (number + chance.uniform(0.2, 0.6)) * slot_s
            if group % 4 == 3:
                mode = group // 4 % len(self.modes_hz)
                plant, hz = int(np.abs(self._shapes[:, mode]).argmax()), float(self.modes_hz[mode])
                episodes.append(Episode("natural", group, plant, hz, start_s, start_s + 1 / hz, chance.uniform(30, 60)))
            else:
                span, size_mw = (start_s, start_s + length_s), chance.uniform(5, 16)
                episodes.append(Episode("forced", group, group % plants, float(forcing_hz[group]), *span, size_mw))
        return episodes

    def damping_percent(self, time_s: float) -> np.ndarray:
        """Of each mode. The slowest is weakest three quarters of the way through each day."""
        damping = np.full(len(self.modes_hz), HEALTHY_PERCENT)
        damping[0] -= (HEALTHY_PERCENT - WEAKEST_PERCENT) * np.exp(-(((time_s / 3600 % 24 - 18) / 3) ** 2))
        return damping

    def _injected_mw(self, time_s: np.ndarray, chance: np.random.Generator) -> np.ndarray:
        injected = chance.standard_normal((len(self._shapes), len(time_s))) * _LOAD_NOISE_MW * self.rate_hz**0.5
        for episode in self.episodes:
            if episode.start_s < time_s[-1] and episode.end_s > time_s[0]:
                since_s, left_s = time_s - episode.start_s, episode.end_s - time_s
                ramp_s = _RAMP_S if episode.verdict == "forced" else 1 / self.rate_hz
                envelope = (np.minimum(since_s, left_s) / ramp_s).clip(0, 1) * episode.amplitude_mw
                injected[episode.plant] += envelope * np.sin(2 * np.pi * episode.frequency_hz * since_s)
        return injected

    def pieces(self, length_s: float = 60) -> Iterator[Recording]:
        """Recordings that follow one another, as a PDC's files do."""
        from scipy.signal import lfilter

        chance, step_s = np.random.default_rng([self._seed, 1]), 1 / self.rate_hz
        angular = 2 * np.pi * self.modes_hz
        states = np.zeros((len(angular), 1), complex)
        usual, noise = np.array([(usual, noise) for *_, usual, noise in _MEASURED]).T[:, :, None]
        samples, total = round(length_s * self.rate_hz), round(self.duration_s * self.rate_hz)
        for first in range(0, total, samples):
            time_s = np.arange(first, min(first + samples, total)) * step_s
            ratios = self.damping_percent(time_s.mean()) / 100
            poles = angular * (-ratios + 1j * np.sqrt(1 - ratios**2))
            forces = self._shapes.T @ self._injected_mw(time_s, chance) * step_s / _INERTIA_MW_S2
            swings = np.empty(forces.shape, complex)
            for mode, pole in enumerate(poles):
                swings[mode], states[mode] = lfilter([1], [1, -np.exp(pole * step_s)], forces[mode], zi=states[mode])
            # By the trapezoidal rule, so that speed keeps its phase against power.
            swings = (swings - forces / 2) / poles.imag[:, None]
            power_mw = self._shapes @ (swings.imag * _INERTIA_MW_S2 * angular[:, None] ** 2)
            slip_hz = self._shapes @ (swings * poles[:, None]).imag / (2 * np.pi)
            values = np.stack([power_mw, 0.15 * power_mw, -0.01 * power_mw, slip_hz], axis=1)
            values += usual + noise * chance.standard_normal(values.shape, np.float32)
            start = START + timedelta(seconds=first * step_s)
            rows = values.reshape(len(self.channels), -1).round(5)
            yield Recording((time_s - time_s[0]).round(6), rows, self.rate_hz, self.channels, start)
