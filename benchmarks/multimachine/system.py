"""Random meshed grids of two-axis machines with static exciters, stabilizers, governors and constant-impedance loads.

Everything is per unit: the network on `BASE_MVA`, each machine on its own rating. A system's arrays end in an axis of
plants or of hubs, and may begin with an axis of events, so that one call serves many events.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import fsolve

PLANTS, HUBS = 6, 8
BASE_MVA, MAINS_HZ = 100.0, 60.0
# Angle, slip, E'q, E'd, field voltage, sensed voltage, washout, two lead-lags, valve and turbine.
STATES = 11

_XD, _XQ, _TRANSIENT_X, _TRANSFORMER_X = 1.8, 1.7, 0.3, 0.13
_TQ0_S, _SENSOR_S, _EXCITER_S, _WASHOUT_S, _LAG_S, _VALVE_S, _TURBINE_S = 0.5, 0.03, 0.04, 8.0, 0.04, 0.3, 0.4
_DROOP, _FIELD_LIMIT = 0.12, 6.0


class Drive(NamedTuple):
    """What acts on a system from outside."""

    torque: np.ndarray | float = 0.0
    voltage_order: np.ndarray | float = 0.0
    # Conductance added at each hub.
    load: np.ndarray | float = 0.0


@dataclass(frozen=True)
class System:
    rating: np.ndarray
    inertia_s: np.ndarray
    friction: np.ndarray
    td0_s: np.ndarray
    exciter_gain: np.ndarray
    stabilizer_gain: np.ndarray
    stabilizer_lead_s: np.ndarray
    stabilizer_limit: np.ndarray
    voltage_order: np.ndarray
    power_order: np.ndarray
    # The hub that each plant's transformer leads to, and each hub's load.
    hub: np.ndarray
    load: np.ndarray
    # Takes currents injected at the hubs to their voltages, with the machines' EMFs shorted.
    impedance: np.ndarray
    at_rest: np.ndarray

    @classmethod
    def stacked(cls, systems: list[Self]) -> Self:
        return cls(*(np.stack([getattr(each, field.name) for each in systems]) for field in fields(cls)))

    def faulted(self, hub: int, sag: float) -> Self:
        """With a reactance at a hub that takes this share of its voltage."""
        column = self.impedance[:, hub]
        return replace(self, impedance=self.impedance - sag * np.outer(column, column) / column[hub])


class Solver:
    """The equations of one system, or of a stack of them. A state is (..., `STATES`, `PLANTS`)."""

    def __init__(self, system: System) -> None:
        self.system = system
        self._reactance = 1j * (_TRANSIENT_X + _TRANSFORMER_X) / system.rating
        self._to_plants = np.take_along_axis(system.impedance, system.hub[..., None], axis=-2)
        self._from_emf = np.swapaxes(self._to_plants, -1, -2) / self._reactance[..., None, :]
        self._hub_of_plant = np.take_along_axis(self._from_emf, system.hub[..., None], axis=-2)

    def terminals(self, state: np.ndarray, load: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each plant's voltage, its current on its own rating, and its rotor's frame."""
        frame = np.sin(state[..., 0, :]) - 1j * np.cos(state[..., 0, :])
        emf = (state[..., 3, :] + 1j * state[..., 2, :]) * frame
        drawn = load * np.matvec(self._from_emf, emf)
        at_hub = np.matvec(self._hub_of_plant, emf) - np.matvec(self._to_plants, drawn)
        current = (emf - at_hub) / (1j * (_TRANSIENT_X + _TRANSFORMER_X))
        return emf - 1j * _TRANSIENT_X * current, current, frame

    def rates(self, state: np.ndarray, drive: Drive, stabilizer_gain: np.ndarray) -> np.ndarray:
        system = self.system
        _, slip, eq, ed, field, sensed, washout, first, second, valve, turbine = np.moveaxis(state, -2, 0)
        voltage, current, frame = self.terminals(state, drive.load)
        own = current * frame.conj()
        lead = system.stabilizer_lead_s / _LAG_S
        washed = slip - washout
        once = first + lead * (washed - first)
        signal = stabilizer_gain * (second + lead * (once - second))
        signal = np.clip(signal, -system.stabilizer_limit, system.stabilizer_limit)
        wanted = system.exciter_gain * (system.voltage_order + drive.voltage_order + signal - sensed)
        rates = [
            2 * np.pi * MAINS_HZ * slip,
            (turbine - ed * own.real - eq * own.imag - system.friction * slip) / (2 * system.inertia_s),
            (field - eq - (_XD - _TRANSIENT_X) * own.real) / system.td0_s,
            ((_XQ - _TRANSIENT_X) * own.imag - ed) / _TQ0_S,
            (np.clip(wanted, -_FIELD_LIMIT, _FIELD_LIMIT) - field) / _EXCITER_S,
            (abs(voltage) - sensed) / _SENSOR_S,
            washed / _WASHOUT_S,
            (washed - first) / _LAG_S,
            (once - second) / _LAG_S,
            (system.power_order - slip / _DROOP - valve) / _VALVE_S,
            (valve + drive.torque - turbine) / _TURBINE_S,
        ]
        return np.stack(rates, axis=-2)

    def jacobian(self, stabilizer_gain: np.ndarray) -> np.ndarray:
        """Of one system at rest, by central differences."""
        nudges = 1e-6 * np.eye(STATES * PLANTS).reshape(-1, STATES, PLANTS)
        up, down = (self.rates(self.system.at_rest + sign * nudges, Drive(), stabilizer_gain) for sign in (1, -1))
        return (up - down).reshape(len(nudges), -1).T / 2e-6

    def swing_mw(self, drive: Drive, frequency_hz: float) -> np.ndarray:
        """The amplitude of each plant's power under a small sinusoidal drive, in one system."""
        system, tiny = self.system, Drive(*(1e-6 * np.asarray(part) for part in drive))
        push = self.rates(system.at_rest, tiny, system.stabilizer_gain)
        push -= self.rates(system.at_rest, Drive(), system.stabilizer_gain)
        matrix = 2j * np.pi * frequency_hz * np.eye(STATES * PLANTS) - self.jacobian(system.stabilizer_gain)
        moved = np.linalg.solve(matrix, push.ravel()).reshape(STATES, PLANTS)
        voltage, current, _ = self.terminals(system.at_rest + np.stack([0 * moved.real, moved.real, moved.imag]))
        rest, real, imaginary = (voltage * current.conj()).real * system.rating * BASE_MVA
        return 1e6 * np.hypot(real - rest, imaginary - rest)


def swing_poles(jacobian: np.ndarray) -> np.ndarray:
    """The poles above 0.1 Hz, the least damped first."""
    poles = np.linalg.eigvals(jacobian)
    poles = poles[poles.imag > 0.2 * np.pi]
    return poles[np.argsort(damping_percent(poles))]


def damping_percent(poles: np.ndarray) -> np.ndarray:
    return -100 * poles.real / abs(poles)


def draw_system(rng: np.random.Generator, least_damping_percent: float = 5) -> System:
    """A ring of hubs with two chords and two long ties, whose modes are all healthy."""
    while True:
        system = _draw(rng)
        if system is None:
            continue
        jacobian = Solver(system).jacobian(system.stabilizer_gain)
        poles = np.linalg.eigvals(jacobian)
        if poles.real.max() < 1e-4 and damping_percent(poles[poles.imag > 0.5]).min() > least_damping_percent:
            return system


def _draw(rng: np.random.Generator) -> System | None:
    rating = np.exp(rng.uniform(np.log(2.5), np.log(20), PLANTS))
    hub = np.sort(rng.choice(HUBS, PLANTS, replace=False))
    dispatch = rating * rng.uniform(0.55, 0.85, PLANTS)
    # Most of a plant's power is used near it, so that the ties are not overloaded.
    load = 0.3 * dispatch.sum() * rng.dirichlet(np.full(HUBS, 4)) + 0.7 * np.bincount(hub, dispatch, HUBS)
    admittance = np.diag(load * (1 - 1j * rng.uniform(0.05, 0.25, HUBS)))
    for here, there in [*((k, (k + 1) % HUBS) for k in range(HUBS)), (0, 2), (5, 7)]:
        reactance = rng.uniform(0.08, 0.3) if there in (0, 4) else rng.uniform(0.015, 0.06)
        line = 1 / (reactance * (rng.uniform(0.05, 0.15) + 1j))
        admittance[[here, there, here, there], [here, there, there, here]] += [line, line, -line, -line]

    def with_plants(reactance: float) -> np.ndarray:
        return np.linalg.inv(admittance + np.diag(np.bincount(hub, rating, HUBS) / (1j * reactance)))

    transfer, size = with_plants(_TRANSFORMER_X)[np.ix_(hub, hub)], rng.uniform(1.01, 1.05, PLANTS)

    def flow(unknown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        voltage = size * np.exp(1j * np.r_[0, unknown[1:]])
        return voltage, (voltage - transfer @ (voltage * rating / (1j * _TRANSFORMER_X))) / (1j * _TRANSFORMER_X)

    def mismatch(unknown: np.ndarray) -> np.ndarray:
        """The first unknown shares the losses among the plants."""
        voltage, current = flow(unknown)
        return (voltage * current.conj()).real * rating - dispatch * (1 + unknown[0])

    solution, _, solved, _ = fsolve(mismatch, np.zeros(PLANTS), full_output=True, xtol=1e-12)
    if solved != 1 or np.ptp(np.r_[0, solution[1:]]) > 0.9:
        return None
    voltage, current = flow(solution)
    angle = np.angle(voltage + 1j * _XQ * current)
    back = 1j * np.exp(-1j * angle)
    emf, power = (voltage + 1j * _TRANSIENT_X * current) * back, (voltage * current.conj()).real
    field, zero = emf.imag + (_XD - _TRANSIENT_X) * (current * back).real, np.zeros(PLANTS)
    exciter_gain = rng.uniform(40, 200, PLANTS)
    return System(
        rating=rating,
        inertia_s=rng.uniform(2.8, 7, PLANTS),
        friction=rng.uniform(0.5, 3, PLANTS),
        td0_s=rng.uniform(5, 9, PLANTS),
        exciter_gain=exciter_gain,
        stabilizer_gain=rng.uniform(1, 7, PLANTS),
        stabilizer_lead_s=rng.uniform(0.1, 0.2, PLANTS),
        stabilizer_limit=np.exp(rng.uniform(np.log(0.005), np.log(0.06), PLANTS)),
        voltage_order=size + field / exciter_gain,
        power_order=power,
        hub=hub,
        load=load,
        impedance=with_plants(_TRANSIENT_X + _TRANSFORMER_X),
        at_rest=np.stack([angle, zero, emf.imag, emf.real, field, size, zero, zero, zero, power, power]),
    )
