"""One circuit in time, with its converters' nonlinear controls and limits.

The circuit's linear part is stepped exactly, by its matrix exponential, and what the converters add beyond it is
extrapolated over each step. So small swings grow just as the poles say, at any step.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from engine.simulation.wideband.circuit import Circuit, operating_point
from engine.simulation.wideband.converters import Converters

# Every bus needs a capacitance and every element a coil, for its voltage or current to be a state. These are too
# small to matter below 5 kHz; the conductance damps their ringing. All are per unit.
_STRAY_SUSCEPTANCE, _STRAY_CONDUCTANCE, _STRAY_REACTANCE = 1e-6, 1e-3, 1e-5
# No coil is lossless, or a direct current would circle in it for ever.
_HIGHEST_X_OVER_R = 100.0

# At a time in seconds, for each converter: a voltage in series with its coil, and an order of active current.
Drive = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class _Group:
    """The converters of one kind."""

    converters: Converters
    members: np.ndarray
    # States by 1 by members: their places among the circuit's states.
    states: np.ndarray


class Transient:
    """The circuit must have one sample. Its states are complex changes from the operating point."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit, network = circuit, circuit.network
        self._present = np.flatnonzero(circuit.elements.present[0])
        passive = self._passive()
        size, self._groups = len(passive), []
        follows = np.broadcast_to(circuit.follows, circuit.terminal_voltage.shape)[0]
        for kind, members in zip(circuit.converters, (np.flatnonzero(~follows), np.flatnonzero(follows)), strict=True):
            if kind and len(members):
                states = size + np.arange(len(kind.start) * len(members)).reshape(-1, 1, len(members))
                self._groups.append(_Group(kind.only(members), members, states))
                size += states.size
        self._first_control = len(passive)
        self._coils = np.empty(len(follows), int)
        linear = np.pad(passive, (0, size - len(passive)))
        for group in self._groups:
            self._coils[group.members] = group.states[0, 0]
        at = network.converter_bus
        linear[at, self._coils] = network.base_rad_s * network.rating / self._susceptance[at]
        # Over the states' real and imaginary parts.
        self.jacobian = np.kron(linear.real, np.eye(2)) + np.kron(linear.imag, [[0, -1], [1, 0]])
        for group in self._groups:
            for states, bus, own in zip(
                group.states[:, 0].T, at[group.members], group.converters.jacobian[0], strict=True
            ):
                parts = (2 * np.append(states, bus)[:, None] + [0, 1]).ravel()
                self.jacobian[np.ix_(parts[:-2], parts)] = own

    def least_damped_pole(self) -> complex:
        """In the turning frame, in 1/s, leaving out the common angle of all voltages, which nothing holds."""
        poles = linalg.eigvals(self.jacobian, check_finite=False)
        poles = np.delete(poles, abs(poles).argmin())
        pole = poles[poles.real.argmax()]
        return complex(pole.real, abs(pole.imag))

    def solve(self, drive: Drive, steps: int, step_s: float) -> np.ndarray:
        """Steps by channels, as space vectors that stand still at the fundamental."""
        size, first = len(self.jacobian), self._first_control
        controls = np.eye(size)[:, 2 * first :]
        whole = linalg.expm(
            step_s * np.block([[self.jacobian, controls], [np.zeros((controls.shape[1], size + controls.shape[1]))]])
        )
        ahead, linear_rates = np.ascontiguousarray(whole[:size]), np.ascontiguousarray(self.jacobian[2 * first :])
        series, order = drive((np.arange(steps) + 0.5) * step_s)
        coil_rates = series * self.circuit.converters[0].coil_gain[0]
        at, coils = self.circuit.network.converter_bus, self._coils - first
        groups = [
            (group.converters, group.states, at[group.members], order[:, group.members]) for group in self._groups
        ]
        history, before = np.zeros((steps, size // 2), complex), np.zeros(size // 2 - first, complex)
        for step, (state, following) in enumerate(zip(history, history[1:], strict=False)):
            rates = [
                kind.rates(kind.start + state[states], kind.voltage + state[buses], orders[step]).ravel()
                for kind, states, buses, orders in groups
            ]
            beyond = np.concatenate(rates) - (linear_rates @ state.view(float)).view(complex)
            pushed, before = 1.5 * beyond - 0.5 * before, beyond
            pushed[coils] += coil_rates[step]
            np.matmul(ahead, np.concatenate([state, pushed]).view(float), out=following.view(float))
        return operating_point(self.circuit) + self._channels(history)

    @property
    def _susceptance(self) -> np.ndarray:
        return self.circuit.bus_susceptance[0] + _STRAY_SUSCEPTANCE

    def _passive(self) -> np.ndarray:
        """The rates of the buses' voltages, the elements' currents and their capacitors' voltages, by the same."""
        network, elements = self.circuit.network, self.circuit.elements
        resistance, coil, capacitor = (
            part[0, self._present] for part in (elements.resistance, elements.coil, elements.capacitor)
        )
        resistance, coil = np.maximum(resistance, coil / _HIGHEST_X_OVER_R), coil + _STRAY_REACTANCE
        incidence, charged = network.incidence[self._present].toarray(), np.eye(len(coil))[capacitor > 0]
        conductance, apart = network.shunt.real + _STRAY_CONDUCTANCE, np.zeros((len(charged), len(network.shunt)))
        balance = np.block(
            [
                [-np.diag(conductance), -incidence.T, apart.T],
                [incidence, -np.diag(resistance), -charged.T],
                [apart, charged, np.zeros((len(charged),) * 2)],
            ]
        )
        storage = np.concatenate([self._susceptance, coil, 1 / capacitor[capacitor > 0]])
        return network.base_rad_s * (balance / storage[:, None] - 1j * np.eye(len(storage)))

    def _channels(self, history: np.ndarray) -> np.ndarray:
        circuit, network, buses = self.circuit, self.circuit.network, len(self.circuit.network.shunt)
        voltage, element = history[:, :buses], np.zeros((len(history), network.incidence.shape[0]), complex)
        element[:, self._present] = history[:, buses : buses + len(self._present)]
        rising = (history.view(float) @ self.jacobian[: 2 * buses].T).view(complex) / network.base_rad_s + 1j * voltage
        charging = rising[:, network.ends.T.ravel()] * circuit.terminal_susceptance
        return circuit.channels(voltage, charging, element, history[:, self._coils] * network.rating)
