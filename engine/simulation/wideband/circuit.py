"""Grid-forming converters on a network of inductors and capacitors, solved in the frequency domain.

Quantities are per-unit space vectors. A converter's power loops act on real and reactive power, not on the space
vector, so a tone at f also excites its mirror at 2 f0 - f. Each small-signal quantity is therefore a pair: the tone,
and the conjugate of the mirror. The first axis of a `Circuit`'s varying arrays runs over samples.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

FUNDAMENTAL_HZ = 50.0
_BASE_RAD_S = 2 * np.pi * FUNDAMENTAL_HZ


@dataclass(frozen=True)
class Network:
    """The passive network. Reactances and susceptances are those at the fundamental."""

    # Branches by (from, to).
    ends: np.ndarray
    impedance: np.ndarray
    charging: np.ndarray
    # The ideal transformer at each branch's from end.
    ratio: np.ndarray
    # One for each bus.
    shunt: np.ndarray
    converter_bus: np.ndarray
    # Each converter's rating, as a multiple of the system base.
    rating: np.ndarray


@dataclass(frozen=True)
class Controls:
    """A virtual synchronous generator behind an LC filter, per unit on its own rating. Samples by converters."""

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
class Circuit:
    network: Network
    controls: Controls
    # The complex power that each bus's load draws at 1 pu. A load is a resistor in series with a coil or capacitor.
    load: np.ndarray
    # The voltage that each converter holds at its bus, which sets the operating point.
    terminal_voltage: np.ndarray

    @cached_property
    def steady_state(self) -> tuple[np.ndarray, np.ndarray]:
        """Each bus's voltage, and the current that each converter injects."""
        at = self.network.converter_bus
        matrix = _bus_admittance(self, np.full(len(self.load), 1j))
        held, wanted = matrix.copy(), np.zeros(self.load.shape, complex)
        held[:, at] = np.eye(self.load.shape[1])[at]
        wanted[:, at] = self.terminal_voltage
        voltage = np.linalg.solve(held, wanted[..., None])
        return voltage[..., 0], (matrix[:, at] @ voltage)[..., 0]


def operating_point(circuit: Circuit) -> np.ndarray:
    """The fundamental's phasors: samples by buses by (voltage, metered current)."""
    voltage, injected = circuit.steady_state
    return _metered(circuit.network, np.full(len(voltage), 1j), voltage, injected)


def respond(circuit: Circuit, pole: np.ndarray, source: np.ndarray) -> np.ndarray:
    """The response to a voltage exp(pole t) in series with converter `source` of each sample.

    Returns samples by (tone, mirror) by buses by (voltage, metered current). The mirror varies as
    exp(`mirror_pole(pole)` t).
    """
    network = circuit.network
    samples, buses = circuit.load.shape
    at, rows = network.converter_bus, np.arange(samples)
    # Seen from the frame that turns with the fundamental, the pair shares one pole.
    turning = pole - 1j * _BASE_RAD_S
    sides = turning[:, None] / _BASE_RAD_S + np.array([1j, -1j])
    admittance, drive = _converters(circuit, turning, sides)
    driven = np.zeros((samples, len(at), 2), complex)
    driven[rows, source] = drive[rows, source]

    matrix = np.zeros((samples, 2, buses, 2, buses), complex)
    current = np.zeros((samples, 2, buses), complex)
    for side in range(2):
        matrix[:, side, :, side] = _bus_admittance(circuit, sides[:, side])
        current[:, side, at] = driven[..., side]
        for other in range(2):
            matrix[:, side, at, other, at] += admittance[..., side, other]
    size = 2 * buses
    voltage = np.linalg.solve(matrix.reshape(-1, size, size), current.reshape(-1, size, 1)).reshape(-1, 2, buses)
    injected = driven - np.einsum("scab,sbc->sca", admittance, voltage[..., at])
    tone, mirror = (_metered(network, sides[:, side], voltage[:, side], injected[..., side]) for side in range(2))
    return np.stack([tone, mirror.conj()], axis=1)


def mirror_pole(pole: np.ndarray) -> np.ndarray:
    return pole.conj() + 2j * _BASE_RAD_S


def _at_frequency(value: np.ndarray, per_unit_s: np.ndarray) -> np.ndarray:
    """An impedance or admittance, known at the fundamental, at the Laplace variable `per_unit_s` of each sample."""
    s = per_unit_s[:, None]
    return value.real + np.where(value.imag >= 0, value.imag * s, -value.imag / s)


def _branch_admittances(network: Network, per_unit_s: np.ndarray) -> np.ndarray:
    """Samples by branches by 2 by 2: the currents into each end from the voltages at the ends."""
    series = 1 / _at_frequency(network.impedance, per_unit_s)
    own = series + _at_frequency(0.5j * network.charging, per_unit_s)
    across = -series / network.ratio
    return np.stack([own / network.ratio**2, across, across, own], axis=-1).reshape(*series.shape, 2, 2)


def _bus_admittance(circuit: Circuit, per_unit_s: np.ndarray) -> np.ndarray:
    network, (samples, buses) = circuit.network, circuit.load.shape
    matrix = np.zeros((buses, buses, samples), complex)
    branches = _branch_admittances(network, per_unit_s)
    np.add.at(matrix, (network.ends[:, :, None], network.ends[:, None, :]), np.moveaxis(branches, 0, -1))
    loaded = circuit.load != 0
    load_impedance = 1 / np.where(loaded, circuit.load.conj(), 1)
    to_ground = loaded / _at_frequency(load_impedance, per_unit_s) + _at_frequency(network.shunt, per_unit_s)
    matrix[np.arange(buses), np.arange(buses)] += to_ground.T
    return np.moveaxis(matrix, -1, 0)


def _filter_admittance(controls: Controls, per_unit_s: np.ndarray) -> np.ndarray:
    return 1 / (controls.filter_resistance + 1 / (controls.filter_susceptance * per_unit_s))


def _converters(circuit: Circuit, turning: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Norton equivalents: samples by converters by a 2 by 2 admittance, and by the current that a unit tone drives."""
    controls, rating, s = circuit.controls, circuit.network.rating, turning[:, None]
    voltage = circuit.terminal_voltage
    current = circuit.steady_state[1] / rating + _filter_admittance(controls, np.array(1j)) * voltage
    reference = voltage + (controls.resistance + controls.virtual_resistance + 1j * controls.reactance) * current

    def two_by_two(*entries: np.ndarray | complex) -> np.ndarray:
        return np.stack(np.broadcast_arrays(*entries, voltage)[:4], axis=-1).reshape(*voltage.shape, 2, 2)

    # From the pair of complex power, through the swing equation and the droop, to the pair of the voltage reference.
    lag = 1 / (1 + s * controls.inner_lag_s)
    swing = -0.5j * _BASE_RAD_S / (s * (2 * controls.inertia_s * s + controls.damping))
    droop = 0.5j * controls.voltage_droop / (1 + s * controls.droop_lag_s)
    plus, minus = lag * reference, lag * reference.conj()
    loops = two_by_two(
        plus * (swing + droop), plus * (swing - droop), minus * (droop - swing), -minus * (swing + droop)
    )

    tone, mirror = sides[:, :1], sides[:, 1:]
    resistance = controls.resistance + lag * controls.virtual_resistance
    series = two_by_two(resistance + controls.reactance * tone, 0, 0, resistance + controls.reactance * mirror)
    inverse = np.linalg.inv(series - loops @ two_by_two(0, voltage, voltage.conj(), 0))
    admittance = inverse @ (np.eye(2) - loops @ two_by_two(current.conj(), 0, 0, current))
    admittance += two_by_two(_filter_admittance(controls, tone), 0, 0, _filter_admittance(controls, mirror))
    return rating[:, None, None] * admittance, rating[:, None] * inverse[..., 0]


def _metered(network: Network, per_unit_s: np.ndarray, voltage: np.ndarray, injected: np.ndarray) -> np.ndarray:
    """Each bus's voltage and one current: its converter's where it has one, or else that into its first branch."""
    into_ends = (_branch_admittances(network, per_unit_s) @ voltage[:, network.ends, None]).reshape(len(voltage), -1)
    current = into_ends[:, np.unique(network.ends, return_index=True)[1]]
    current[:, network.converter_bus] = injected
    return np.stack([voltage, current], axis=-1)
