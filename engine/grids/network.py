"""The network's equations. Small deviations are in angle and log voltage, which no choice of unit or reference alters.

A terminal is one end of a branch: terminal `k` is the first end of branch `k`, and `k + branches` is its second.
"""

import numpy as np
from scipy import sparse

from engine.grids.grid import Grid


def terminal_buses(grid: Grid) -> np.ndarray:
    return grid.branch_ends.T.ravel()


def terminal_admittance(grid: Grid) -> sparse.csr_array:
    """Terminals by buses: times the bus voltages, it gives the current that leaves each terminal's bus."""
    series, tap = 1 / grid.impedance, grid.tap
    own = series + grid.charging / 2
    entries = np.concatenate([own / abs(tap) ** 2, own, -series / tap.conj(), -series / tap])
    terminals = np.arange(2 * len(series))
    columns = np.concatenate([terminal_buses(grid), grid.branch_ends[:, ::-1].T.ravel()])
    return sparse.csr_array((entries, (np.tile(terminals, 2), columns)), shape=(len(terminals), len(grid.buses)))


def bus_admittance(grid: Grid) -> sparse.csr_array:
    return (
        _selection(grid, terminal_buses(grid)).T @ terminal_admittance(grid) + sparse.diags_array(grid.shunt)
    ).tocsr()


def terminal_power(grid: Grid) -> np.ndarray:
    return grid.voltage[terminal_buses(grid)] * np.conj(terminal_admittance(grid) @ grid.voltage)


def bus_power(grid: Grid) -> np.ndarray:
    """What each bus puts into the network at the grid's voltages."""
    return grid.voltage * np.conj(bus_admittance(grid) @ grid.voltage)


def terminal_jacobian(grid: Grid) -> sparse.csr_array:
    """Every terminal's P, then Q, by every bus's angle, then log voltage."""
    return _power_jacobian(grid, terminal_admittance(grid), terminal_buses(grid))


def bus_jacobian(grid: Grid) -> sparse.csr_array:
    """Every bus's P, then Q, into the network, by every bus's angle, then log voltage."""
    return _power_jacobian(grid, bus_admittance(grid), np.arange(len(grid.buses)))


def load_jacobian(grid: Grid, exponents: np.ndarray) -> sparse.csr_array:
    """Likewise for the power that loads draw, when P and Q follow the voltage to these exponents (2 by buses)."""
    buses = len(grid.buses)
    slopes = exponents * np.stack([grid.load.real, grid.load.imag])
    columns = np.tile(buses + np.arange(buses), 2)
    return sparse.csr_array((slopes.ravel(), (np.arange(2 * buses), columns)), shape=(2 * buses, 2 * buses))


def unit_matrix(grid: Grid) -> sparse.csr_array:
    """The matrix [[A, B, E], [C, D, F]] that `Dynamics` describes."""
    dynamics = grid.require_dynamics()
    size = dynamics.states + 2 * len(grid.buses)
    shape = size, size + 2 * dynamics.machines
    return sparse.csr_array((dynamics.entries, (dynamics.rows, dynamics.columns)), shape=shape)


def _selection(grid: Grid, buses: np.ndarray) -> sparse.csr_array:
    return sparse.eye_array(len(grid.buses), format="csr")[buses]


def _power_jacobian(grid: Grid, admittance: sparse.csr_array, buses: np.ndarray) -> sparse.csr_array:
    near = grid.voltage[buses]
    own = sparse.diags_array(near * np.conj(admittance @ grid.voltage)) @ _selection(grid, buses)
    others = sparse.diags_array(near) @ (admittance @ sparse.diags_array(grid.voltage)).conj()
    slopes = sparse.hstack([1j * (own - others), own + others])
    return sparse.vstack([slopes.real, slopes.imag], format="csr")
