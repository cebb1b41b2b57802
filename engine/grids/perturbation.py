"""The grid as it might be on another day: another dispatch, lines out, and machine data that is somewhat wrong."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from engine.grids.grid import Grid
from engine.grids.network import bus_jacobian, bus_power


def perturbed_grid(grid: Grid, rng: np.random.Generator, strength: float = 1.0) -> Grid:
    """A variant with the same buses, branches and machines.

    Units keep their linearization, scaled in size and in speed, so this needs no ANDES and takes milliseconds.
    """
    dynamics, buses, branches = grid.require_dynamics(), len(grid.buses), len(grid.circuits)

    def factors(spread: float, count: int) -> np.ndarray:
        return rng.lognormal(0, spread * strength, count)

    outages = rng.choice(branches, rng.poisson(strength * min(2, branches / 50)))
    level, dispatch = factors(0.1, 1), factors(0.25, buses)
    size = dispatch ** rng.random(buses) * factors(0.1, buses)
    row_scale = np.concatenate([np.ones(dynamics.states), size, size])
    varied = replace(
        grid,
        load=grid.load * level * factors(0.15, buses),
        generation=grid.generation * level * dispatch,
        impedance=grid.impedance * factors(0.04, branches),
        dynamics=replace(
            dynamics,
            time_constants=dynamics.time_constants * factors(0.1, dynamics.states),
            entries=dynamics.entries * row_scale[dynamics.rows],
        ),
    )
    if solved := solve_power_flow(with_outages(varied, outages)):
        return solved
    return perturbed_grid(grid, rng, 0.75 * strength) if strength > 0.05 else grid


def with_outages(grid: Grid, outages: np.ndarray) -> Grid:
    """Give these branches a huge impedance, except for any whose loss would split the grid."""
    live = np.ones(len(grid.circuits), bool)

    def islands() -> int:
        links = sparse.coo_array((np.ones(live.sum()), tuple(grid.branch_ends[live].T)), shape=(len(grid.buses),) * 2)
        return connected_components(links, directed=False)[0]

    at_first = islands()
    for branch in outages:
        live[branch] = False
        live[branch] = islands() > at_first
    return replace(grid, impedance=np.where(live, grid.impedance, 1e6j), charging=grid.charging * live)


def solve_power_flow(grid: Grid) -> Grid | None:
    """Newton's method. Generators hold their voltages, and share the imbalance in proportion to their output."""
    buses = len(grid.buses)
    equations = np.setdiff1d(np.arange(2 * buses), buses + grid.generator_buses)
    sharing = np.concatenate([abs(grid.generation.real), np.zeros(buses)])
    imbalance = 0.0
    for _ in range(10):
        excess = bus_power(grid) + grid.load - grid.generation
        mismatch = (np.concatenate([excess.real, excess.imag]) - imbalance * sharing)[equations]
        if abs(mismatch).max() < 1e-4:
            return replace(grid, generation=grid.generation + excess) if abs(grid.voltage).min() > 0.8 else None
        # The first bus's angle is the reference, and the imbalance takes its place among the unknowns.
        jacobian = sparse.hstack([sparse.csr_array(-sharing[:, None]), bus_jacobian(grid)[:, 1:]], format="csr")
        step = np.zeros(2 * buses)
        step[equations] = spsolve(jacobian[equations][:, equations].tocsc(), -mismatch)
        if not abs(step[buses:]).max() < 0.5:
            break
        imbalance, step[0] = imbalance + step[0], 0
        grid = replace(grid, voltage=grid.voltage * np.exp(step[buses:] + 1j * step[:buses]))
    return None
