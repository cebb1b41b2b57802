"""A grid's small-signal equations at one complex frequency."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from engine.grids.grid import Grid
from engine.grids.network import bus_jacobian, load_jacobian, terminal_jacobian, unit_matrix

# P between constant power and constant impedance, and Q nearer the latter: what planners assume without a survey.
USUAL_LOAD_EXPONENTS = np.array([[1.0], [1.5]])


@dataclass(frozen=True)
class UnitResponse:
    """The power that generating units inject: every bus's P, then Q."""

    # By every bus's angle, then log voltage.
    to_voltages: sparse.csr_array
    # By every machine's torque, then field voltage.
    to_inputs: sparse.csr_array


def unit_response(grid: Grid, s: complex) -> UnitResponse:
    dynamics, matrix = grid.require_dynamics(), unit_matrix(grid)
    states, terminals = dynamics.states, 2 * len(grid.buses)
    injecting = np.flatnonzero(np.diff(matrix[states:, :states].indptr))
    lagging = splu((sparse.diags_array(s * dynamics.time_constants) - matrix[:states, :states]).tocsc())
    # Solving the transposed system takes one right-hand side for each injection, and not one for each input.
    through_states = sparse.csr_array(lagging.solve(matrix[states + injecting, :states].T.toarray() + 0j, "T").T)
    spread = sparse.eye_array(terminals, format="csr")[:, injecting]
    whole = (spread @ through_states @ matrix[:states, states:] + matrix[states:, states:]).tocsr()
    return UnitResponse(whole[:, :terminals], whole[:, terminals:])


def balance_matrix(grid: Grid, units: UnitResponse, load_exponents: np.ndarray) -> sparse.csc_array:
    """Times the buses' angles and log voltages, it gives the P and Q that sources must inject to cause them."""
    return (bus_jacobian(grid) + load_jacobian(grid, load_exponents) - units.to_voltages).tocsc()


def candidate_sources(grid: Grid) -> list[tuple[int, str]]:
    """The bus and kind of each machine's governor, then of each exciter, then of each load."""
    machine_buses = grid.require_dynamics().machine_bus.tolist()
    machines = [(bus, kind) for kind in ("governor", "exciter") for bus in machine_buses]
    return machines + [(bus, "load") for bus in np.flatnonzero(grid.load).tolist()]


def candidate_responses(
    grid: Grid, frequency_hz: float, load_exponents: np.ndarray = USUAL_LOAD_EXPONENTS
) -> np.ndarray:
    """The phasors that each of `candidate_sources` causes, as columns.

    Rows are every bus's angle, then log voltage, then every terminal's P, then Q.
    """
    units = unit_response(grid, 2j * np.pi * frequency_hz)
    loads = sparse.eye_array(2 * len(grid.buses), format="csr")[:, np.flatnonzero(grid.load)]
    injections = sparse.hstack([units.to_inputs, -loads]).toarray()
    voltages = splu(balance_matrix(grid, units, load_exponents)).solve(injections)
    return np.vstack([voltages, terminal_jacobian(grid) @ voltages])
