"""The grid's dispatch on the day of a recording, by state estimation from the meters and the model's own."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from engine.grids import Grid
from engine.grids.network import bus_jacobian, bus_power, terminal_jacobian, terminal_power
from engine.grids.perturbation import with_outages
from engine.localization.phasors import Reading

# Standard deviations, in radians and per unit.
ANGLE_ERROR, VOLTAGE_ERROR, UNMETERED_VOLTAGE_ERROR, POWER_ERROR = 0.005, 0.005, 0.03, 0.03
DISPATCH_SHARE = 0.3
STEPS, SETTLED_RAD = 12, 3e-3
DEAD_POWER = 1e-3


def estimate_operating_point(grid: Grid, readings: dict[int, Reading]) -> Grid:
    """The grid with voltages, loads and generation that agree with the meters' levels."""
    buses = len(grid.buses)
    rows = np.array([row for row, reading in readings.items() if np.isfinite(reading.level)], int)
    levels = np.array([readings[row].level for row in rows])
    is_angle, is_power = rows < buses, rows >= 2 * buses
    grid = _without_dead_lines(grid, rows[is_power] - 2 * buses, levels[is_power])
    planned = grid.generation - grid.load
    dispatch = DISPATCH_SHARE * (abs(grid.generation) + abs(grid.load) + abs(grid.shunt))
    errors = np.concatenate(
        [
            np.select([is_angle, is_power], [ANGLE_ERROR, POWER_ERROR * (1 + abs(levels) / 3)], VOLTAGE_ERROR),
            np.tile(dispatch + POWER_ERROR, 2),
            # The angles are all but free: this only ties down their reference.
            np.repeat([10.0, UNMETERED_VOLTAGE_ERROR], buses),
        ]
    )
    start = np.concatenate([np.angle(grid.voltage), np.log(abs(grid.voltage))])
    state, present, identity = start.copy(), grid, sparse.eye_array(2 * buses)
    for step in range(STEPS):
        flows, excess = terminal_power(present), planned - bus_power(present)
        misfit = levels - np.concatenate([state, flows.real, flows.imag])[rows]
        if is_angle.any():
            # The meters' angles have a reference of their own, and whole turns in them.
            turned = np.exp(1j * misfit[is_angle])
            misfit[is_angle] = np.angle(turned * turned.sum().conj())
        misfit = np.concatenate([misfit, excess.real, excess.imag, start - state])
        metered = sparse.vstack([identity, terminal_jacobian(present)], format="csr")[rows]
        jacobian = sparse.vstack([metered, bus_jacobian(present), identity], format="csr")
        # Once roughly right, a line that is out or a meter that is mismatched must not bend the rest.
        variances = errors**2 + (step > 1) * misfit**2 / 9
        weighted = jacobian.T @ sparse.diags_array(1 / variances)
        change = spsolve((weighted @ jacobian).tocsc(), weighted @ misfit)
        state += change
        state[buses:] = state[buses:].clip(-0.5, 0.3)
        present = replace(grid, voltage=np.exp(state[buses:] + 1j * state[:buses]))
        if step > 1 and np.ptp(change[:buses]) < SETTLED_RAD:
            break

    change = bus_power(present) - planned
    generates = np.isin(np.arange(buses), grid.generator_buses)
    return replace(present, generation=grid.generation + change * generates, load=grid.load - change * ~generates)


def _without_dead_lines(grid: Grid, power_rows: np.ndarray, powers: np.ndarray) -> Grid:
    """Open the metered branches that carry neither P nor Q."""
    branches = len(grid.circuits)
    carried = np.bincount(power_rows % branches, abs(powers), branches)
    dead = (np.bincount(power_rows % branches, minlength=branches) > 1) & (carried < DEAD_POWER)
    return with_outages(grid, np.flatnonzero(dead))
