"""The network's equations. Small deviations are in angle and log voltage, which no choice of unit or reference alters.

A terminal is one end of a branch: terminal `k` is the first end of branch `k`, and `k + branches` is its second.
"""

import numpy as np
from scipy import sparse

from engine.grids.grid import Grid

# The values, rows and columns of a sparse matrix; those in one place add up.
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]


def terminal_buses(grid: Grid) -> np.ndarray:
    return grid.branch_ends.T.ravel()


def terminal_admittance(grid: Grid) -> sparse.csr_array:
    """Terminals by buses: times the bus voltages, it gives the current that leaves each terminal's bus."""
    values, *places = _terminal_entries(grid)
    return sparse.csr_array((values, places), shape=(2 * len(grid.circuits), len(grid.buses)))


def bus_admittance(grid: Grid) -> sparse.csr_array:
    values, *places = _bus_entries(grid)
    return sparse.csr_array((values, places))


def terminal_power(grid: Grid) -> np.ndarray:
    return grid.voltage[terminal_buses(grid)] * np.conj(terminal_admittance(grid) @ grid.voltage)


def bus_power(grid: Grid) -> np.ndarray:
    """What each bus puts into the network at the grid's voltages."""
    return grid.voltage * np.conj(bus_admittance(grid) @ grid.voltage)


def terminal_jacobian(grid: Grid) -> sparse.csr_array:
    """Every terminal's P, then Q, by every bus's angle, then log voltage."""
    return _power_jacobian(grid, _terminal_entries(grid), terminal_buses(grid))


def bus_jacobian(grid: Grid) -> sparse.csr_array:
    """Every bus's P, then Q, into the network, by every bus's angle, then log voltage."""
    buses = np.arange(len(grid.buses))
    # A bus with no branch in service has no equation of its own, so it is pinned.
    isolated = sparse.diags_array(np.tile(~np.isin(buses, grid.branch_ends), 2).astype(float))
    return _power_jacobian(grid, _bus_entries(grid), buses) + isolated


def load_jacobian(grid: Grid, exponents: np.ndarray) -> sparse.csr_array:
    """Likewise for the power that loads draw, when P and Q follow the voltage to these exponents (2 by buses)."""
    buses = len(grid.buses)
    derivatives = exponents * np.stack([grid.load.real, grid.load.imag])
    columns = np.tile(buses + np.arange(buses), 2)
    return sparse.csr_array((derivatives.ravel(), (np.arange(2 * buses), columns)), shape=(2 * buses, 2 * buses))


def unit_matrix(grid: Grid) -> sparse.csr_array:
    """The matrix [[A, B, E], [C, D, F]] that `Dynamics` describes."""
    dynamics = grid.require_dynamics()
    size = dynamics.states + 2 * len(grid.buses)
    shape = size, size + 2 * dynamics.machines
    return sparse.csr_array((dynamics.entries, (dynamics.rows, dynamics.columns)), shape=shape)


def _terminal_entries(grid: Grid) -> Entries:
    series, tap = 1 / grid.impedance, grid.tap
    own = series + grid.charging / 2
    values = np.concatenate([own / abs(tap) ** 2, own, -series / tap.conj(), -series / tap])
    columns = np.concatenate([terminal_buses(grid), grid.branch_ends[:, ::-1].T.ravel()])
    return values, np.tile(np.arange(2 * len(series)), 2), columns


def _bus_entries(grid: Grid) -> Entries:
    values, terminals, columns = _terminal_entries(grid)
    buses = np.arange(len(grid.buses))
    rows = terminal_buses(grid)[terminals]
    return np.concatenate([values, grid.shunt]), np.concatenate([rows, buses]), np.concatenate([columns, buses])


def _power_jacobian(grid: Grid, entries: Entries, row_buses: np.ndarray) -> sparse.csr_array:
    """Each entry of an admittance carries a power, which changes with the voltages at its row and its column."""
    values, rows, far = entries
    near, buses, count = row_buses[rows], len(grid.buses), len(row_buses)
    power = grid.voltage[near] * np.conj(values * grid.voltage[far])
    derivatives = np.concatenate([1j * power, -1j * power, power, power])
    rows, columns = np.tile(rows, 4), np.concatenate([near, far, buses + near, buses + far])
    places = np.concatenate([rows, count + rows]), np.tile(columns, 2)
    return sparse.csr_array(
        (np.concatenate([derivatives.real, derivatives.imag]), places), shape=(2 * count, 2 * buses)
    )
