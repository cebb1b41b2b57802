"""The grid container. Everything is per unit on the grid's `base_mva`, and buses are addressed by position."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from engine.errors import InputError

MAX_BUSES = 5000


class UnitCounts(NamedTuple):
    """The generators in service, by how their dynamic models were read."""

    exact: int = 0
    # A model was simplified, a control was left out, or the unit does not start in a steady state within its limits.
    approximated: int = 0
    # These inject constant power.
    left_out: int = 0


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The generating units, linearized at the power flow and kept apart from the network and the loads.

        time_constants * dx/dt = A x + B z + E u
        injected power         = C x + D z + F u

    `z` is every bus's angle, then every bus's log voltage; the power is every bus's P, then Q; `u` is every machine's
    mechanical torque, then its field voltage. A time constant may be zero. The sparse matrix [[A, B, E], [C, D, F]]
    is held as `rows`, `columns` and `entries`.
    """

    time_constants: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    entries: np.ndarray
    # The rest have one entry for each synchronous machine.
    machine_bus: np.ndarray
    speed_state: np.ndarray
    rating: np.ndarray
    # Torque lost for each unit of speed, on the machine's own rating.
    damping: np.ndarray
    # The buses of converter-fed plants.
    inverter_buses: np.ndarray

    @property
    def states(self) -> int:
        return len(self.time_constants)

    @property
    def machines(self) -> int:
        return len(self.machine_bus)


@dataclass(frozen=True, eq=False)
class Grid:
    name: str
    # Bus numbers, as text.
    buses: tuple[str, ...]
    bus_names: tuple[str, ...]
    base_kv: np.ndarray
    # Complex, for each bus: the voltage, the power drawn and generated, and the shunt admittance.
    voltage: np.ndarray
    load: np.ndarray
    generation: np.ndarray
    shunt: np.ndarray
    generator_buses: np.ndarray
    # Branches in service: the positions of their two buses, and their circuit identifiers.
    branch_ends: np.ndarray
    circuits: tuple[str, ...]
    # Complex, for each branch: series impedance, total shunt admittance, and the tap on the first bus's side.
    impedance: np.ndarray
    charging: np.ndarray
    tap: np.ndarray
    base_mva: float = 100.0
    frequency_hz: float = 60.0
    # Whether `voltage` and `generation` solve the power flow.
    solved: bool = False
    # Buses by (x, y), where the files give them.
    coordinates: np.ndarray | None = None
    dynamics: Dynamics | None = None
    units: UnitCounts = UnitCounts()
    # What could not be used, and what follows from it.
    warnings: tuple[str, ...] = ()

    @cached_property
    def position(self) -> dict[str, int]:
        return {bus: index for index, bus in enumerate(self.buses)}

    @cached_property
    def branches(self) -> tuple[str, ...]:
        """Names such as "1431-1401-1": first bus, second bus and circuit."""
        return tuple(
            f"{self.buses[first]}-{self.buses[second]}-{circuit}"
            for (first, second), circuit in zip(self.branch_ends, self.circuits, strict=True)
        )

    @cached_property
    def fingerprint(self) -> str:
        """Equal for grids with the same buses in the same order and the same connections, whatever their dispatch."""
        links = np.unique(np.sort(self.branch_ends, axis=1), axis=0)
        return hashlib.sha256(json.dumps([self.buses, links.tolist()]).encode()).hexdigest()[:16]

    def locate_bus(self, bus: str) -> int:
        if bus not in self.position:
            raise InputError(f"{self.name} has no bus {bus}")
        return self.position[bus]

    def require_dynamics(self) -> Dynamics:
        if self.dynamics is None:
            cause = self.warnings[-1] if self.warnings else "give a PSS/E RAW file together with its DYR file"
            raise InputError(f"{self.name} has no dynamic model: {cause}")
        return self.dynamics


def check_size(name: str, buses: int, branches: int) -> None:
    if not branches:
        raise InputError(f"{name}: it lists no branches in service")
    if buses > MAX_BUSES:
        raise InputError(f"{name}: {buses:,} buses are more than the limit of {MAX_BUSES:,}")
