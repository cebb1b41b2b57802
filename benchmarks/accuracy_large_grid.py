"""Forced events on the 2,000-bus ACTIVSg grid, located by the `diagnose` command."""

import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.sparse.linalg import splu

from benchmarks.report import Figure, public_data
from engine.formats.csv_export import write_csv
from engine.grids import Grid, load_grid
from engine.grids.network import bus_jacobian, load_jacobian, unit_matrix
from engine.grids.perturbation import perturbed_grid
from engine.simulation.electromechanical.meters import choose_terminals, record

RATE_HZ, DURATION_S, ONSET_S, TERMINALS = 30.0, 60.0, 20.0, 150
FORCING_PU, NOISE_PU = 0.15, 2e-5
# A copy of the grid whose voltages swing this much more in the record's second half is unstable by itself.
MOST_GROWTH = 10.0


def run(quick: bool) -> Iterator[Figure]:
    if not (data := public_data()):
        return
    files, rng = data / "activsg2000/ACTIVSg2000.zip", np.random.default_rng(0)
    grid, cpu_s, events = load_grid(files), [], 1 if quick else 4
    hops: list[float] = []
    dynamics = grid.require_dynamics()
    links = sparse.csr_array((np.ones(len(grid.circuits)), tuple(grid.branch_ends.T)), shape=(len(grid.buses),) * 2)
    while len(hops) < events:
        true, machine = perturbed_grid(grid, rng, 0.5), rng.choice(np.flatnonzero(dynamics.rating > 1))
        changes = _forced(true, machine, rng.uniform(0.3, 1.5))
        early, late = (abs(half).max() for half in np.array_split(changes[len(grid.buses) :], 2, axis=1))
        if late > MOST_GROWTH * early:
            continue
        recording = record(true, changes, choose_terminals(true, changes, TERMINALS, rng), RATE_HZ)
        recording.values[:] += NOISE_PU * rng.standard_normal(recording.values.shape)
        with tempfile.TemporaryDirectory() as folder:
            write_csv(recording, path := Path(folder, "event.csv"))
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            command = [sys.executable, "-m", "engine", "diagnose", str(path), "--grid", str(files), "--json"]
            found = json.loads(subprocess.check_output(command))["events"]
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_s.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
        distance = shortest_path(links, directed=False, unweighted=True, indices=dynamics.machine_bus[machine])
        hops.append(int(distance[grid.position[found[0]["sources"][0]["bus"]]]))
    note = f"{TERMINALS} metered terminals; branches from the named bus to the true one: {hops}"
    yield Figure("Source first", 100 * hops.count(0) / events, "%", note=note)
    yield Figure("Longest diagnosis", max(cpu_s), "CPU s")
    yield Figure("Its peak memory", after.ru_maxrss / 1e6, "GB")


def _forced(grid: Grid, machine: int, frequency_hz: float) -> np.ndarray:
    """Every bus's change of angle, then of log voltage, under a sine in one torque; by the trapezoidal rule."""
    dynamics, units = grid.require_dynamics(), unit_matrix(grid)
    times = sparse.diags_array(np.concatenate([dynamics.time_constants, np.zeros(2 * len(grid.buses))]))
    network = bus_jacobian(grid) + load_jacobian(grid, np.array([[1.0], [2.0]]))
    size = times.shape[0]
    jacobian = units[:, :size] - sparse.block_diag([sparse.csr_array((dynamics.states,) * 2), network])
    ahead, behind = splu((2 * RATE_HZ * times - jacobian).tocsc()), 2 * RATE_HZ * times + jacobian
    since_s = (np.arange(DURATION_S * RATE_HZ) / RATE_HZ - ONSET_S).clip(0)
    torque, push = FORCING_PU * np.sin(2 * np.pi * frequency_hz * since_s), units[:, [size + machine]].toarray()[:, 0]
    state, changes = np.zeros(size), np.zeros((size - dynamics.states, len(torque)))
    for step in range(1, len(torque)):
        state = ahead.solve(behind @ state + push * (torque[step - 1] + torque[step]))
        changes[:, step] = state[dynamics.states :]
    return changes
