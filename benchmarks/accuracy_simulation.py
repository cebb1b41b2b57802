"""The linear simulator against the published modes of the WECC 179-bus test cases, and against ANDES's solver."""

from collections.abc import Iterator

import numpy as np

from benchmarks.report import Figure
from engine.grids import Grid, load_grid
from engine.grids.case import find_case
from engine.grids.modal import Tuning, modal_model
from engine.simulation.electromechanical.library import NATURAL, recipe_scenario
from engine.simulation.electromechanical.linear import solve_linear
from engine.simulation.electromechanical.nonlinear import solve_nonlinear
from engine.simulation.electromechanical.scenario import Fault, Forcing, Scenario, Truth, input_of

# Hz and percent of damping (Maslennikov et al., 2016).
PUBLISHED_MODES = {
    "ND1": [(1.41, 0.01)],
    "ND2": [(0.37, 0.02)],
    "ND3": [(0.46, 2.22), (0.70, 1.15), (1.63, -0.54)],
    "ND4": [(0.46, 0.68), (0.70, -0.58), (1.63, 0.54)],
    "ND8": [(1.27, -1.06), (1.41, -0.22)],
    "ND9": [(0.46, -0.86), (0.69, -1.81), (1.63, -0.40)],
}


def run(quick: bool) -> Iterator[Figure]:
    errors = np.concatenate([mode_errors(name) for name in PUBLISHED_MODES])
    yield Figure("Largest error in a published mode's frequency", errors[:, 0].max(), "Hz", note=f"{len(errors)} modes")
    yield Figure("Largest error in its damping", errors[:, 1].max(), "points")
    for name in ["kundur"] if quick else ["kundur", "ieee39", "wecc179"]:
        for disturbance, scenario in small_disturbances(load_grid(name)).items():
            difference = solver_difference(name, scenario, duration_s=3 if quick else 6)
            yield Figure(f"{name}, {disturbance}: difference from the nonlinear solver", 100 * difference, "%")


def mode_errors(recipe: str) -> np.ndarray:
    """For each of a recipe's published modes, how far off the nearest is in frequency and in damping."""
    _, model = recipe_scenario(load_grid("wecc179"), NATURAL[recipe], 40)
    modes = np.column_stack([model.frequency_hz, model.damping_percent])
    errors = abs(modes - np.array(PUBLISHED_MODES[recipe])[:, None])
    return errors[np.arange(len(errors)), (errors / [0.01, 0.05]).max(axis=2).argmin(axis=1)]


def small_disturbances(grid: Grid) -> dict[str, Scenario]:
    dynamics, load_bus = grid.require_dynamics(), int(grid.load.real.argmax())
    truth, tuning = Truth("quiet", 0, 0), Tuning(np.ones(dynamics.machines), dynamics.damping, (1.0, 1.0))
    forcings = {
        "governor sine of 2 MW": Forcing(input_of(grid, "governor", 1), "sine", 0.02, 0.5, frequency_hz=0.7),
        "exciter sine of 0.01 pu": Forcing(input_of(grid, "exciter", 1), "sine", 0.01, 0.5, frequency_hz=0.4),
        "load square wave of 2 MW": Forcing(input_of(grid, "load", load_bus), "square", 0.02, 0.51, frequency_hz=0.3),
    }
    scenarios = {name: Scenario(truth, tuning, (forcing,)) for name, forcing in forcings.items()}
    return scenarios | {"fault through 2 pu": Scenario(truth, tuning, fault=Fault(load_bus, 0.51, 0.1, 2.0))}


def solver_difference(name: str, scenario: Scenario, duration_s: float) -> float:
    """The larger of the relative errors in the angles across branches and in the voltages."""
    grid = load_grid(name)
    linear = solve_linear(grid, modal_model(grid, scenario.tuning), scenario, duration_s, 30)
    nonlinear = solve_nonlinear(find_case(name), grid, scenario, duration_s, 30, step_rate_hz=120)

    def parts(changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return changes[grid.branch_ends[:, 0]] - changes[grid.branch_ends[:, 1]], changes[len(grid.buses) :]

    pairs = zip(parts(linear - nonlinear), parts(nonlinear), strict=True)
    return max(float(np.linalg.norm(error) / np.linalg.norm(true)) for error, true in pairs)
