"""Converters and their controls as differential equations, per unit on each one's rating.

Voltages and currents are space vectors in the frame that turns with the fundamental. A state is a complex number, or
two real ones packed as one. The first is the coil's current, and the second the voltage that the bridge makes.
Settings and signals broadcast against each other, as samples by converters.
"""

from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

_STEP = 1e-7
# From the d and q parts of a signal to the tone and the conjugate of its mirror.
_TO_PAIR = np.array([[1, 1j], [1, -1j]])


@dataclass(frozen=True)
class Controls:
    """The LC filter that every converter has, and a grid-forming one's virtual synchronous generator."""

    inertia_s: np.ndarray
    damping: np.ndarray
    voltage_droop: np.ndarray
    droop_lag_s: np.ndarray
    virtual_resistance: np.ndarray
    # The inner voltage and current loops, as one lag.
    inner_lag_s: np.ndarray
    resistance: np.ndarray
    reactance: np.ndarray
    filter_susceptance: np.ndarray
    # In series with the filter's capacitor.
    filter_resistance: np.ndarray


@dataclass(frozen=True)
class FollowingControls:
    """A grid-following converter's loops. Gains are per unit, and integral gains per unit per second."""

    # The phase-locked loop's natural frequency and damping ratio, and how far from nominal it may run.
    pll_hz: np.ndarray
    pll_damping: np.ndarray
    pll_limit_hz: np.ndarray
    # The current loop's bandwidth and integral time, and the lag of the voltage that it feeds forward.
    current_hz: np.ndarray
    current_integral_s: np.ndarray
    feedforward_lag_s: np.ndarray
    # Of sampling and modulation.
    delay_s: np.ndarray
    # The outer loops, which order the current.
    power_gain: np.ndarray
    power_integral_gain: np.ndarray
    voltage_gain: np.ndarray
    voltage_integral_gain: np.ndarray
    measuring_lag_s: np.ndarray
    # How far the current order and the bridge's voltage may rise above their steady magnitudes.
    current_headroom: np.ndarray
    voltage_headroom: np.ndarray


@dataclass(frozen=True)
class Converters:
    """Converters of one kind, at the operating point where they hold `voltage` and their coils carry `current`."""

    controls: Controls
    voltage: np.ndarray
    current: np.ndarray
    base_rad_s: float

    def only(self, members: np.ndarray) -> Self:
        """The same for some of the converters."""

        def picked(value: Any) -> Any:
            if is_dataclass(value) and not isinstance(value, type):
                return replace(value, **{field.name: picked(getattr(value, field.name)) for field in fields(value)})
            return value[:, members] if isinstance(value, np.ndarray) else value

        return picked(self)

    @cached_property
    def start(self) -> np.ndarray:
        """The steady states, along a first axis."""
        return np.stack(np.broadcast_arrays(self.current, self._bridge_voltage, *self._control_start()))

    def rates(self, x: np.ndarray, v: np.ndarray, order: np.ndarray | float = 0.0) -> np.ndarray:
        """The states' derivatives at the terminal voltage `v`. `order` is added to an order of active current."""
        return np.array([self.coil_gain * (x[1] - v - self._coil * x[0]), *self._control_rates(x, v, order)])

    @cached_property
    def coil_gain(self) -> np.ndarray:
        """How fast a voltage in series with the coil changes its current."""
        return self.base_rad_s / self.controls.reactance

    @cached_property
    def jacobian(self) -> np.ndarray:
        """Samples by converters by the states' real and imaginary parts, by the same and then the voltage's."""
        states = len(self.start)
        nudges = _STEP * np.kron(np.eye(states + 1), [1, 1j])[..., None, None]
        nudged = np.concatenate([self.start, self.voltage[None]])[:, None] + nudges
        change = self.rates(nudged[:-1], nudged[-1]) - self.rates(self.start, self.voltage)[:, None]
        parts = np.stack([change.real, change.imag], axis=1).reshape(2 * states, *change.shape[1:])
        return np.moveaxis(parts, (0, 1), (-2, -1)) / _STEP

    def coil_response(self, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pair of the coil's current, by that of the terminal voltage and by that of a voltage in series.

        `s` is each sample's pole in the turning frame. Both are samples by converters by 2 by 2.
        """
        size = self.jacobian.shape[-2]
        lagging = s[:, None, None, None] * np.eye(size) - self.jacobian[..., :size]
        # The current is the first two states, so only those rows of the inverse are needed.
        rows = np.linalg.solve(lagging.swapaxes(-1, -2), np.eye(size, 2)).swapaxes(-1, -2)
        by_voltage, by_series = rows @ self.jacobian[..., size:], rows[..., :2] * self.coil_gain[..., None, None]
        from_pair = np.linalg.inv(_TO_PAIR)
        return _TO_PAIR @ by_voltage @ from_pair, _TO_PAIR @ by_series @ from_pair

    @cached_property
    def _coil(self) -> np.ndarray:
        return self.controls.resistance + 1j * self.controls.reactance

    @cached_property
    def _bridge_voltage(self) -> np.ndarray:
        return self.voltage + self._coil * self.current

    @cached_property
    def _power(self) -> np.ndarray:
        return self.voltage * self.current.conj()

    def _control_start(self) -> list[np.ndarray | complex]:
        raise NotImplementedError

    def _control_rates(self, x: np.ndarray, v: np.ndarray, order: np.ndarray | float) -> list[np.ndarray]:
        raise NotImplementedError


@dataclass(frozen=True)
class GridForming(Converters):
    """A swing equation turns its voltage, and a droop on reactive power sizes it."""

    def _control_start(self) -> list[np.ndarray | complex]:
        return [0j, 0j]

    @cached_property
    def _reference(self) -> np.ndarray:
        return self._bridge_voltage + self.controls.virtual_resistance * self.current

    def _control_rates(self, x: np.ndarray, v: np.ndarray, order: np.ndarray | float) -> list[np.ndarray]:
        c, (current, bridge, rotor, droop) = self.controls, x
        slip, angle, lacking = rotor.real, rotor.imag, self._power - v * current.conj()
        wanted = self._reference * (1 + droop.real) * np.exp(1j * angle) - c.virtual_resistance * current
        return [
            (wanted - bridge) / c.inner_lag_s,
            (lacking.real - c.damping * slip) / (2 * c.inertia_s) + 1j * self.base_rad_s * slip,
            (c.voltage_droop * lacking.imag - droop) / c.droop_lag_s,
        ]


@dataclass(frozen=True)
class GridFollowing(Converters):
    """Loops on power and voltage order a current, which an inner loop makes in the frame of a phase-locked loop."""

    loops: FollowingControls

    def _control_start(self) -> list[np.ndarray | complex]:
        angle = np.angle(self.voltage)
        current = self.current * np.exp(-1j * angle)
        return [1j * angle, self._set_point, current, self.controls.resistance * current, abs(self.voltage)]

    @cached_property
    def _set_point(self) -> np.ndarray:
        return self._power.real + 1j * abs(self.voltage)

    @cached_property
    def _constants(self) -> tuple[np.ndarray, ...]:
        c = self.loops
        pll_rad_s, current_gain = 2 * np.pi * c.pll_hz, 2 * np.pi * c.current_hz / self.coil_gain
        return (
            *(2 * c.pll_damping * pll_rad_s, pll_rad_s**2, 2 * np.pi * c.pll_limit_hz, current_gain),
            *(abs(self.current) + c.current_headroom, abs(self._bridge_voltage) + c.voltage_headroom),
        )

    def _control_rates(self, x: np.ndarray, v: np.ndarray, order: np.ndarray | float) -> list[np.ndarray]:
        c, (coil, bridge, pll, measured, outer, inner, fed_forward) = self.loops, x
        pll_gain, pll_integral_gain, most_slip, current_gain, most_current, most_voltage = self._constants
        turn = np.exp(-1j * pll.imag)
        voltage, current, error = v * turn, coil * turn, self._set_point - measured
        asked_slip = pll_gain * voltage.imag + pll.real
        slip = np.minimum(np.maximum(asked_slip, -most_slip), most_slip)
        # A lagging current raises the voltage.
        asked = outer + order + c.power_gain * error.real - 1j * c.voltage_gain * error.imag
        ordered = _within(asked, most_current)
        push = current_gain * (ordered - current)
        needed = push + inner + 1j * self.controls.reactance * current + fed_forward
        made = _within(needed, most_voltage)
        # Each integrator gives back what its limit cuts off, so that it does not wind up.
        return [
            (made / turn - bridge) / c.delay_s,
            pll_integral_gain * (voltage.imag + (slip - asked_slip) / pll_gain) + 1j * slip,
            ((v * coil.conj()).real + 1j * abs(v) - measured) / c.measuring_lag_s,
            c.power_integral_gain * error.real
            - 1j * c.voltage_integral_gain * error.imag
            + (ordered - asked) / c.measuring_lag_s,
            (push + made - needed) / c.current_integral_s,
            (voltage - fed_forward) / c.feedforward_lag_s,
        ]


def _within(vector: np.ndarray, most: np.ndarray) -> np.ndarray:
    return vector * (most / np.maximum(abs(vector), most))
