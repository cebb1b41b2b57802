"""A grid-following converter with a PLL, current, power and voltage loops and limits, on a weak or compensated line."""

import numpy as np

from engine.recording import Quantity

_MAINS_RAD_S = 2 * np.pi * 55


class Converters:
    """Many plants at once, per unit and in the grid's rotating frame. The gain that can be mistuned scales one loop.

    The inputs are the active and reactive current orders, and the two axes of the grid's voltage.
    """

    step_s, steps_per_sample, duration_s = 1 / 1500, 3, 4.0
    forcing_hz = (3.0, 110.0)
    input_sizes = np.array([0.1, 0.1, 0.04, 0.04])
    disturbed_inputs = range(2, 4)
    worst_damping_percent = -15.0
    quantities = (
        Quantity.ACTIVE_POWER,
        Quantity.REACTIVE_POWER,
        Quantity.VOLTAGE,
        Quantity.CURRENT,
        Quantity.VOLTAGE_ANGLE,
    )

    def __init__(self, rng: np.random.Generator, count: int) -> None:
        def drawn(low: float, high: float) -> np.ndarray:
            return low * (high / low) ** rng.random(count)

        self._reactance, self._resistance = drawn(0.2, 0.65), drawn(0.02, 0.12)
        self._capacitor = self._reactance * drawn(0.1, 0.5) * (rng.random(count) < 0.3)
        self._current_s, self._sensor_s = drawn(0.002, 0.015), drawn(0.003, 0.04)
        self._pll_rad_s, self._pll_damping = drawn(15, 80), drawn(0.15, 0.9)
        self._power_gain, self._voltage_gain, self._proportional_s = drawn(5, 40), drawn(5, 60), drawn(1e-4, 0.01)
        self._current_limit, self._pll_limit = drawn(0.02, 0.4), drawn(4, 60)
        self._mistuned_loop = np.eye(3)[rng.integers(3, size=count)].T
        self.healthy_gain, self.mistuned_gain = np.zeros(count), np.full(count, 4.5)

        # At rest the plant's voltage is 1, at an angle of zero.
        self._current = drawn(0.4, 1) + 1j * rng.normal(0, 0.1, count)
        across = -1j * self._capacitor * self._current
        self._grid = 1 - (self._resistance + 1j * self._reactance) * self._current - across
        parts = [self._current.real, self._current.imag, across.real, across.imag, *np.zeros((6, count))]
        self.at_rest = np.column_stack(parts)

    def step(self, state: np.ndarray, gain: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next state by semi-implicit Euler, and the present outputs. `gain` is a natural logarithm."""
        current, across = state[:, 0] + 1j * state[:, 1], state[:, 2] + 1j * state[:, 3]
        angle, slip, active, reactive, power_error, voltage_error = state[:, 4:].T
        of_pll, of_power, of_voltage = np.exp(gain * self._mistuned_loop)
        step_s, limit, frame = self.step_s, self._current_limit, np.exp(1j * angle)
        power_rate, voltage_rate = (
            of_power * self._power_gain * power_error,
            of_voltage * self._voltage_gain * voltage_error,
        )
        order = self._current + inputs[:, 0] + (active + self._proportional_s * power_rate).clip(-limit, limit)
        order = order - 1j * (inputs[:, 1] + (reactive + self._proportional_s * voltage_rate).clip(-limit, limit))
        rising = (order * frame - current) / self._current_s
        line = (self._resistance + 1j * self._reactance) * current + self._reactance / _MAINS_RAD_S * rising
        voltage = self._grid + inputs[:, 2] + 1j * inputs[:, 3] + across + line
        power, size, off_axis = voltage * current.conj(), abs(voltage), (voltage * frame.conj()).imag
        slip = (slip + step_s * of_pll * self._pll_rad_s**2 * off_axis).clip(-self._pll_limit, self._pll_limit)
        turning = (slip + 2 * self._pll_damping * self._pll_rad_s * off_axis).clip(-self._pll_limit, self._pll_limit)
        following = current + step_s * rising
        # A resistor across the capacitor damps the mode of its own charge.
        settled = -1j * self._capacitor * following
        across = settled + (across - settled) * np.exp(-(0.1 + 1j) * _MAINS_RAD_S * step_s)
        parts = [
            following.real,
            following.imag,
            across.real,
            across.imag,
            angle + step_s * turning,
            slip,
            (active + step_s * power_rate).clip(-limit, limit),
            (reactive + step_s * voltage_rate).clip(-limit, limit),
            power_error + (self._current.real - power.real - power_error) * step_s / self._sensor_s,
            voltage_error + (1 - size - voltage_error) * step_s / self._sensor_s,
        ]
        return np.array(parts).T, np.array([power.real, power.imag, size, abs(current), np.angle(voltage)]).T
