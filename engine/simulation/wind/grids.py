"""What a wind farm is connected to: a voltage behind an impedance, per unit on the farm's rating."""

from typing import Protocol

import numpy as np

BASE_RAD_S = 2 * np.pi * 60


class FarmGrid(Protocol):
    states: int
    impedance: complex
    resting_voltage: complex

    def respond(self, state: np.ndarray, extra_current: np.ndarray) -> tuple[np.ndarray | complex, np.ndarray]:
        """The source's voltage and the states' derivatives. States and current are departures from rest."""


class InfiniteBus:
    states = 0
    impedance = 0j
    resting_voltage = 1 + 0j

    def respond(self, state: np.ndarray, extra_current: np.ndarray) -> tuple[np.ndarray | complex, np.ndarray]:
        return self.resting_voltage, state


class TwoArea:
    """Kundur's four-machine system seen from bus 11, with classical machines and loads as impedances."""

    states = 8
    # On 100 MVA: from bus, to bus, and length in km with parallel circuits combined.
    _LINES = ((5, 6, 25), (6, 7, 10), (7, 8, 55), (8, 9, 55), (9, 10, 10), (10, 11, 25))
    _PER_KM = 0.0001 + 0.001j
    # Loads less their capacitors and the tie's charging.
    _SHUNTS = ((7, 10.47 + 1.11j), (8, 0.385j), (9, 18.74 + 2.63j))
    _MACHINE_BUSES = (5, 6, 11, 10)
    _TERMINAL_VOLTAGE = np.array([1.03, 1.01, 1.03, 1.01]) * np.exp(1j * np.radians([20.2, 10.5, -6.8, -17.0]))
    _OUTPUT = np.array([7.0 + 1.85j, 7.0 + 2.35j, 7.19 + 1.76j, 7.0 + 2.02j])
    # On the machines' 900 MVA.
    _TRANSIENT_REACTANCE, _TRANSFORMER_REACTANCE, _DAMPING = 0.3, 0.15, 8.0
    _INERTIA_S = np.array([[6.5], [6.5], [6.175], [6.175]])

    def __init__(self, farm_mw: float) -> None:
        stator = 9 / (1j * (self._TRANSIENT_REACTANCE + self._TRANSFORMER_REACTANCE))
        machines = np.array(self._MACHINE_BUSES) - 5
        admittance = np.zeros((7, 7), complex)
        for start, end, length_km in self._LINES:
            ends = [start - 5, end - 5]
            admittance[np.ix_(ends, ends)] += np.array([[1, -1], [-1, 1]]) / (length_km * self._PER_KM)
        for bus, shunt in self._SHUNTS:
            admittance[bus - 5, bus - 5] += shunt
        admittance[machines, machines] += stator
        impedance = np.linalg.inv(admittance)

        flow = (self._OUTPUT / self._TERMINAL_VOLTAGE).conj()
        self._emf = (self._TERMINAL_VOLTAGE + 1j * self._TRANSIENT_REACTANCE / 9 * flow)[:, None]
        self._voltage_from_emf = stator * impedance[-1, machines]
        self._current_from_emf = stator * (np.eye(4) - stator * impedance[np.ix_(machines, machines)]) / 9
        self._current_from_farm = -stator * impedance[machines, -1:] * farm_mw / 900
        self._mechanical = (self._emf * (self._current_from_emf @ self._emf).conj()).real
        self.impedance = complex(impedance[-1, -1] * farm_mw / 100)
        self.resting_voltage = complex(self._voltage_from_emf @ self._emf[:, 0])

    def respond(self, state: np.ndarray, extra_current: np.ndarray) -> tuple[np.ndarray | complex, np.ndarray]:
        angle, slip = state[:4], state[4:]
        emf = self._emf * (np.cos(angle) + 1j * np.sin(angle))
        electrical = (emf * (self._current_from_emf @ emf + self._current_from_farm * extra_current).conj()).real
        acceleration = (self._mechanical - electrical - self._DAMPING * slip) / (2 * self._INERTIA_S)
        return self._voltage_from_emf @ emf, np.concatenate([BASE_RAD_S * slip, acceleration])
