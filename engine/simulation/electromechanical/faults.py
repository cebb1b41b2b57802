"""A fault is too large to linearize. While it lasts, machines are fixed voltages behind their transient reactances."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from engine.grids import Grid
from engine.grids.network import bus_admittance


def transfer_impedance(grid: Grid, bus: int) -> np.ndarray:
    """Every bus's voltage for a unit of current injected at `bus`."""
    dynamics = grid.require_dynamics()
    to_ground = grid.load.conj() / abs(grid.voltage) ** 2
    np.add.at(to_ground, dynamics.machine_bus, 1 / (1j * dynamics.transient_reactance))
    return spsolve((bus_admittance(grid) + sparse.diags_array(to_ground)).tocsc(), np.arange(len(grid.buses)) == bus)


def fault_effects(grid: Grid, bus: int, reactance: float) -> tuple[np.ndarray, np.ndarray]:
    """The change in every bus's complex voltage, and the torque that accelerates each machine."""
    dynamics = grid.require_dynamics()
    impedance = transfer_impedance(grid, bus)
    change = -impedance * grid.voltage[bus] / (impedance[bus] + 1j * reactance)
    terminal, behind = grid.voltage[dynamics.machine_bus], 1j * dynamics.transient_reactance
    internal = terminal + behind * np.conj(dynamics.power / terminal)
    return change, (internal * np.conj(change[dynamics.machine_bus] / behind)).real
