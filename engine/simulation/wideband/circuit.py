"""Converters on a network of resistors, coils and capacitors, solved in the frequency domain.

Quantities are per-unit space vectors. A converter's outer loops act on real signals, not on the space vector, so a
tone at f also excites its mirror at 2 f0 - f. Each small-signal quantity is therefore a pair: the tone, and the
conjugate of the mirror. The first axis of a `Circuit`'s varying arrays runs over samples.

Results are by channel: every bus's voltage, the current into every terminal, and then the current that each bus's
plant feeds in, which is zero where it has none. Terminals are numbered as in `engine.grids.network`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from engine.simulation.wideband.converters import Controls, FollowingControls, GridFollowing, GridForming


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
    fundamental_hz: float = 50.0
    # The reactance of the capacitor in series with each branch's impedance.
    series_capacitor: np.ndarray | float = 0.0

    @property
    def base_rad_s(self) -> float:
        return 2 * np.pi * self.fundamental_hz

    @property
    def first_plant_channel(self) -> int:
        return len(self.shunt) + 2 * len(self.ends)

    @cached_property
    def incidence(self) -> sparse.csr_array:
        """Elements by buses: the voltage across each branch, load, shunt reactor and converter's filter."""
        buses = sparse.eye_array(len(self.shunt), format="csr")
        branches = sparse.diags_array(1 / self.ratio) @ buses[self.ends[:, 0]] - buses[self.ends[:, 1]]
        return sparse.vstack([branches, buses, buses, buses[self.converter_bus]], format="csr")

    def mirror_pole(self, pole: np.ndarray) -> np.ndarray:
        return pole.conj() + 2j * self.base_rad_s


@dataclass(frozen=True)
class Elements:
    """Samples by the rows of `Network.incidence`: a resistor, a coil and a capacitor in series, if `present`."""

    present: np.ndarray
    resistance: np.ndarray
    coil: np.ndarray
    capacitor: np.ndarray

    def admittance(self, per_unit_s: np.ndarray) -> np.ndarray:
        s = per_unit_s[:, None]
        return self.present / (self.resistance + self.coil * s + self.capacitor / s)


@dataclass(frozen=True)
class Circuit:
    network: Network
    controls: Controls
    # The complex power that each bus's load draws at 1 pu. A load is a resistor in series with a coil or capacitor.
    load: np.ndarray
    # The voltage that each converter holds at its bus, which sets the operating point.
    terminal_voltage: np.ndarray
    # The loops that each converter has if it is grid-following, and whether it is.
    loops: FollowingControls | None = None
    follows: np.ndarray | bool = False
    # Factors on each branch's impedance and charging.
    impedance_scale: np.ndarray | float = 1.0
    charging_scale: np.ndarray | float = 1.0

    @cached_property
    def elements(self) -> Elements:
        network, controls, samples = self.network, self.controls, len(self.load)
        to_ground = [self.load.conj(), 1j * network.shunt.imag.clip(max=0)]
        parts = [
            network.impedance * self.impedance_scale,
            *(1 / np.where(admittance == 0, 1, admittance) for admittance in to_ground),
            (controls.filter_resistance - 1j / controls.filter_susceptance) / network.rating,
        ]
        impedance = np.hstack([np.broadcast_to(part, (samples, part.shape[-1])) for part in parts])
        present, capacitor = np.ones(impedance.shape, bool), -impedance.imag.clip(max=0)
        branches, buses = len(network.ends), len(network.shunt)
        present[:, branches : branches + 2 * buses] = np.hstack(np.broadcast_arrays(*to_ground)) != 0
        capacitor[:, :branches] += network.series_capacitor
        return Elements(present, impedance.real, impedance.imag.clip(min=0), capacitor)

    @cached_property
    def terminal_susceptance(self) -> np.ndarray:
        """Samples by terminals: each one's half of its branch's charging."""
        network = self.network
        half = np.broadcast_to(abs(network.charging) * self.charging_scale / 2, (len(self.load), len(network.ends)))
        return np.hstack([half / network.ratio**2, half])

    @cached_property
    def bus_susceptance(self) -> np.ndarray:
        """Samples by buses: the capacitance that stands at each."""
        at_bus = np.eye(len(self.network.shunt))[self.network.ends.T.ravel()]
        return self.terminal_susceptance @ at_bus + self.network.shunt.imag.clip(min=0)

    def admittance(self, per_unit_s: np.ndarray) -> np.ndarray:
        """Samples by buses by buses: all but the converters' coils."""
        incidence, (samples, buses) = self.network.incidence, self.load.shape
        each = np.ones((1, buses))
        products = sparse.kron(incidence, each).multiply(sparse.kron(each, incidence)).tocsr()
        matrix = np.ascontiguousarray(self.elements.admittance(per_unit_s) @ products)
        matrix[:, :: buses + 1] += self.network.shunt.real + self.bus_susceptance * per_unit_s[:, None]
        return matrix.reshape(samples, buses, buses)

    @cached_property
    def steady_state(self) -> tuple[np.ndarray, np.ndarray]:
        """Each bus's voltage, and the current in each converter's coil."""
        at = self.network.converter_bus
        matrix = self.admittance(np.full(len(self.load), 1j))
        held, wanted = matrix.copy(), np.zeros(self.load.shape, complex)
        held[:, at] = np.eye(self.load.shape[1])[at]
        wanted[:, at] = self.terminal_voltage
        voltage = np.linalg.solve(held, wanted[..., None])
        return voltage[..., 0], (matrix[:, at] @ voltage)[..., 0]

    @cached_property
    def converters(self) -> tuple[GridForming, GridFollowing | None]:
        """Every converter as one of each kind."""
        current = self.steady_state[1] / self.network.rating
        point = self.controls, self.terminal_voltage, current, self.network.base_rad_s
        return GridForming(*point), GridFollowing(*point, self.loops) if self.loops else None

    def channels(self, voltage: np.ndarray, charging: np.ndarray, element: np.ndarray, coil: np.ndarray) -> np.ndarray:
        """From the buses' voltages and the currents in the terminals' capacitance, the elements and the coils."""
        network, series = self.network, element[..., : len(self.network.ends)]
        plant = np.zeros_like(voltage)
        plant[..., network.converter_bus] = coil - element[..., -len(network.converter_bus) :]
        terminal = np.concatenate([series / network.ratio, -series], axis=-1) + charging
        return np.concatenate([voltage, terminal, plant], axis=-1)


def operating_point(circuit: Circuit) -> np.ndarray:
    """The fundamental's phasors: samples by channels."""
    voltage, coil = circuit.steady_state
    return _channels_at(circuit, np.full(len(voltage), 1j), voltage[None], coil[None])[0]


def respond(circuit: Circuit, pole: np.ndarray, drive: np.ndarray) -> np.ndarray:
    """The response to voltages in series with the converters' coils, which vary as exp(pole t).

    `drive` is cases by samples by converters by (tone, conjugate of the mirror). Returns cases by samples by
    (tone, mirror) by channels. The mirror varies as exp(`Network.mirror_pole(pole)` t).
    """
    network, (samples, buses) = circuit.network, circuit.load.shape
    at, (forming, following) = network.converter_bus, circuit.converters
    # Seen from the frame that turns with the fundamental, the pair shares one pole.
    turning = pole - 1j * network.base_rad_s
    sides = turning[:, None] / network.base_rad_s + np.array([1j, -1j])
    gains = np.array(forming.coil_response(turning))
    if following:
        gains = np.where(np.asarray(circuit.follows)[..., None, None], following.coil_response(turning), gains)
    by_voltage, by_series = gains * network.rating[:, None, None]
    driven = np.einsum("scab,kscb->ksac", by_series, drive)

    matrix = np.zeros((samples, 2, buses, 2, buses), complex)
    current = np.zeros((len(drive), samples, 2, buses), complex)
    current[..., at] = driven
    for side in range(2):
        matrix[:, side, :, side] = circuit.admittance(sides[:, side])
        for other in range(2):
            matrix[:, side, at, other, at] -= by_voltage[..., side, other]
    solved = np.linalg.solve(
        matrix.reshape(samples, 2 * buses, -1), current.reshape(len(drive), samples, -1).transpose(1, 2, 0)
    )
    voltage = solved.transpose(2, 0, 1).reshape(current.shape)
    coil = driven + np.einsum("scab,ksbc->ksac", by_voltage, voltage[..., at])
    tone, mirror = (_channels_at(circuit, sides[:, side], voltage[:, :, side], coil[:, :, side]) for side in range(2))
    return np.stack([tone, mirror.conj()], axis=2)


def _channels_at(circuit: Circuit, per_unit_s: np.ndarray, voltage: np.ndarray, coil: np.ndarray) -> np.ndarray:
    """Cases by samples by channels, from the voltages and the coils' currents at one frequency."""
    network = circuit.network
    across = (voltage.reshape(-1, voltage.shape[-1]) @ network.incidence.T).reshape(*voltage.shape[:2], -1)
    charging = voltage[..., network.ends.T.ravel()] * circuit.terminal_susceptance * per_unit_s[:, None]
    return circuit.channels(voltage, charging, across * circuit.elements.admittance(per_unit_s), coil)
