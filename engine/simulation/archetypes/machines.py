"""Flux-decay machines with exciters, stabilizers and their limits, on random networks with constant-impedance loads."""

import numpy as np

from engine.recording import Quantity
from engine.simulation.archetypes.plant import log_uniform

_MACHINES = 4
_TRANSIENT_X, _WASHOUT_S, _LAG_S = 0.35, 5.0, 0.07


class Machines:
    """Many grids at once. In each, the gain that can be mistuned is that of the first machine's stabilizer.

    The inputs are each machine's torque, voltage order and local load. All values are per unit of a machine's rating.
    """

    step_s, steps_per_sample, duration_s = 1 / 30, 1, 100.0
    forcing_hz = (0.1, 2.5)
    input_sizes = np.repeat([0.1, 0.03, 0.1], _MACHINES)
    # Faults and trips act as loads.
    disturbed_inputs = range(2 * _MACHINES, 3 * _MACHINES)
    worst_damping_percent = -7.0
    quantities = tuple(
        quantity
        for quantity in (Quantity.ACTIVE_POWER, Quantity.REACTIVE_POWER, Quantity.VOLTAGE, Quantity.FREQUENCY)
        for _ in range(_MACHINES)
    )

    def __init__(self, rng: np.random.Generator, count: int) -> None:
        def drawn(low: float, high: float) -> np.ndarray:
            return low * (high / low) ** rng.random((count, _MACHINES))

        rating, each = drawn(0.3, 3), np.eye(_MACHINES)
        links = np.triu(np.exp(rng.normal(-0.7, 1, (count, _MACHINES, _MACHINES))), 1)
        links *= (rng.random(links.shape) < 0.4) | np.eye(_MACHINES, k=1, dtype=bool)
        links = (links + links.mT) / (log_uniform(rng, 0.03, 0.2) + 1j)
        shunts = rating * (drawn(0.55, 0.9) * (1 - 0.2j) + 1 / (1j * _TRANSIENT_X))
        buses = np.linalg.inv(each * (links.sum(axis=2) + shunts)[:, None] - links)
        # These take the EMFs, and the currents that loads add, to the terminal voltages.
        self._from_emf, self._from_load = buses * rating[:, None] / (1j * _TRANSIENT_X), -buses * rating[:, None]
        self._inertia_s, self._friction, self._field_s = drawn(2.5, 8), drawn(2, 20), drawn(4, 9)
        self._reaction, self._exciter_gain, self._exciter_s = drawn(0.8, 1.6), drawn(20, 250), drawn(0.05, 0.3)
        self._ceiling, self._limit, self._lead = drawn(0.7, 5), drawn(0.004, 0.1), drawn(2, 8)
        self._stabilizer_gain, self._turbine_s = drawn(1, 10), drawn(0.2, 3)
        self._first = each[0]
        self.healthy_gain, self.mistuned_gain = self._stabilizer_gain[:, 0], np.full(count, -40.0)

        zero = np.zeros((count, _MACHINES))
        self.at_rest = np.hstack([rng.normal(0, 0.12, zero.shape), zero, drawn(1.05, 1.15), *[zero] * 4])
        self._rest = self._terminals(self.at_rest, zero)

    def _terminals(self, state: np.ndarray, load: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The voltage's size, the complex power at the EMF, and the current along the d axis."""
        angle, _, flux = np.split(state[:, : 3 * _MACHINES], 3, axis=1)
        emf = flux * np.exp(1j * angle)
        voltage = np.matvec(self._from_emf, emf) + np.matvec(self._from_load, load * emf)
        power = emf * ((emf - voltage) / (1j * _TRANSIENT_X)).conj()
        return abs(voltage), power, power.imag / flux

    def step(self, state: np.ndarray, gain: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next state by semi-implicit Euler, and the present outputs. Field and turbine count from their rest."""
        angle, slip, flux, field, washout, lag, turbine = state.reshape(len(state), -1, _MACHINES).swapaxes(0, 1)
        torque, order, load = inputs.reshape(len(state), -1, _MACHINES).swapaxes(0, 1)
        voltage, power, d_current = self._terminals(state, load)
        step_s, (rest_voltage, rest_power, rest_current) = self.step_s, self._rest
        washed = slip - washout
        gains = self._stabilizer_gain + self._first * (gain - self.healthy_gain)[:, None]
        signal = (gains * (lag + self._lead * (washed - lag))).clip(-self._limit, self._limit)
        wanted = self._exciter_gain * (rest_voltage - voltage + order + signal)
        field = (field + (wanted - field) * step_s / self._exciter_s).clip(-self._ceiling, self._ceiling)
        demagnetizing = (
            flux - self.at_rest[:, 2 * _MACHINES : 3 * _MACHINES] + self._reaction * (d_current - rest_current)
        )
        slip = slip + step_s * (turbine - (power - rest_power).real - self._friction * slip) / (2 * self._inertia_s)
        following = [
            angle + step_s * 2 * np.pi * 55 * slip,
            slip,
            flux + step_s * (field - demagnetizing) / self._field_s,
            field,
            washout + washed * step_s / _WASHOUT_S,
            lag + (washed - lag) * step_s / _LAG_S,
            turbine + (torque - 5 * slip - turbine) * step_s / self._turbine_s,
        ]
        return np.hstack(following), np.hstack([power.real, power.imag, voltage, 20 * slip])
