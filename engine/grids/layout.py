"""A grid as JSON, with a place on the page for every bus."""

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.csgraph import shortest_path

from engine.grids.grid import Grid
from engine.grids.results import Topology
from engine.threads import one_blas_thread

MOST_PIVOTS = 250


def topology(grid: Grid) -> Topology:
    points = grid.coordinates if grid.coordinates is not None else lay_out(len(grid.buses), grid.branch_ends)
    generators = set(grid.generator_buses.tolist())
    return {
        "name": grid.name,
        "fingerprint": grid.fingerprint,
        "buses": [
            {
                "bus": bus,
                "name": grid.bus_names[index],
                "kv": float(grid.base_kv[index]),
                "x": float(points[index, 0]),
                "y": float(points[index, 1]),
                "generator": index in generators,
                "load_mw": round(float(grid.load[index].real * grid.base_mva), 1),
            }
            for index, bus in enumerate(grid.buses)
        ],
        "branches": [
            {"branch": name, "from": grid.buses[first], "to": grid.buses[second]}
            for name, (first, second) in zip(grid.branches, grid.branch_ends, strict=True)
        ],
        "machines": grid.dynamics.machines if grid.dynamics else 0,
        "has_dynamics": grid.dynamics is not None,
        "warnings": list(grid.warnings),
    }


@one_blas_thread()
def lay_out(buses: int, branch_ends: np.ndarray) -> np.ndarray:
    """Stress majorization: distances on the page follow the number of branches between buses.

    Only near buses and some far pivots are compared, since NetworkX's layouts take minutes at 2,000 buses.
    """
    rng = np.random.default_rng(0)
    links = sparse.csr_array((np.ones(len(branch_ends)), tuple(branch_ends.T)), shape=(buses, buses))
    pivots = rng.permutation(buses)[:MOST_PIVOTS]
    hops = shortest_path(links, directed=False, unweighted=True, indices=pivots)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 2

    # Classical scaling gives the start, and a little noise parts buses that it puts on one spot.
    squares = hops.T**2 - (hops.T**2).mean(axis=0)
    points = np.linalg.svd(squares - squares.mean(axis=1, keepdims=True), full_matrices=False)[0][:, :2]
    points *= hops.max() / np.ptp(points[:, 0])
    points += rng.normal(0, 0.1, points.shape)

    step = (links + links.T + sparse.eye_array(buses)) > 0
    within = [step.astype(float), (step @ step > 0).astype(float), (step @ step @ step > 0).astype(float)]
    near = sparse.triu(sum(within), k=1)
    pivot, other = np.nonzero(hops > 3)
    first, second = np.concatenate([near.row, pivots[pivot]]), np.concatenate([near.col, other])
    wanted = np.concatenate([4 - near.data, hops[pivot, other]])
    weights = wanted**-2.0 * np.where(wanted > 3, buses / len(pivots) / 2, 1)

    buses_of = sparse.eye_array(buses, format="csr")
    differences = buses_of[first] - buses_of[second]
    laplacian = differences.T @ sparse.diags_array(weights) @ differences
    # Every bus is tied to the pivots, and a sparse solver takes longer to order such a matrix than this takes in all.
    factor = cho_factor((laplacian + 1e-6 * buses_of).toarray(), overwrite_a=True, check_finite=False)
    for _ in range(60):
        across, up = (differences @ axis for axis in points.T)
        pull = weights * wanted / np.sqrt(across**2 + up**2 + 1e-18)
        sums = np.column_stack([differences.T @ (across * pull), differences.T @ (up * pull)])
        points = cho_solve(factor, sums, check_finite=False)
    return points.round(3)
