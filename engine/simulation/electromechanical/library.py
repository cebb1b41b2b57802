"""A library like the HKD-SVM paper's: ten recipes of the public WECC 179-bus test cases, and variations on them.

The recipes (Maslennikov et al., 2016) keep that library's bus numbers, which are one more than the grid's.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from engine.grids import Grid
from engine.grids.modal import ModalModel, Tuning, modal_model
from engine.simulation.electromechanical.scenario import Fault, Forcing, Scenario, Truth
from engine.simulation.electromechanical.settings import Kind, Waveform
from engine.simulation.electromechanical.sizing import size_of, voltage_response

FORCED_SIZE = 0.4


@dataclass(frozen=True)
class Recipe:
    # Machines whose damping differs from the usual 4, and where the fault is.
    damping: dict[int, float] = field(default_factory=dict)
    fault_bus: int = 0
    # The governors that are forced, each with its frequency in Hz.
    forced: dict[int, float] = field(default_factory=dict)
    waveform: Waveform = "sine"


NATURAL = {
    "ND1": Recipe({45: -2, 159: 1}, 159),
    "ND2": Recipe({35: 0.5, 65: -1.5}, 79),
    "ND3": Recipe({6: 2, 11: -6}, 30),
    "ND4": Recipe({6: 5, 11: -9}, 6),
    "ND8": Recipe({36: -1, 45: -2.5, 159: 1}, 159),
    "ND9": Recipe({11: -10}, 79),
}
FORCED = {
    "FM1": Recipe(forced={4: 0.86}),
    "FM3": Recipe(forced={77: 0.37}),
    "FM6_2": Recipe(forced={79: 0.2}, waveform="square"),
    "FM7_1": Recipe(forced={79: 0.65, 118: 0.43}),
}


def library_recipe(grid: Grid, index: int, rng: np.random.Generator) -> tuple[str | None, Recipe]:
    """Every third event is natural. Each class starts with its published recipes, which alone have names."""
    family, rank = (NATURAL, index // 3) if index % 3 == 0 else (FORCED, index - index // 3 - 1)
    name = list(family)[rank % len(family)]
    recipe = family[name]
    if rank < len(family):
        return name, recipe
    machines = [int(grid.buses[bus]) + 1 for bus in grid.require_dynamics().machine_bus]
    if family is NATURAL:
        damping = {bus: value + rng.uniform(-0.5, 0.5) for bus, value in recipe.damping.items()}
        return None, Recipe(damping, int(rng.choice([*damping, *(other.fault_bus for other in NATURAL.values())])))
    sources = zip(rng.permutation(machines).tolist(), recipe.forced.values(), strict=False)
    return None, replace(recipe, forced={bus: hertz * rng.uniform(0.75, 1.35) for bus, hertz in sources})


def recipe_scenario(grid: Grid, recipe: Recipe, duration_s: float) -> tuple[Scenario, ModalModel]:
    dynamics = grid.require_dynamics()
    machine_at = {int(grid.buses[bus]) + 1: machine for machine, bus in enumerate(dynamics.machine_bus)}
    damping = dynamics.damping.copy()
    damping[[machine_at[bus] for bus in recipe.damping]] = list(recipe.damping.values())
    tuning = Tuning(np.ones(dynamics.machines), damping)
    model = modal_model(grid, tuning)
    if recipe.fault_bus:
        weakest = np.where(model.frequency_hz > 0.1, model.damping_percent, np.inf).argmin()
        frequency_hz, damping_percent = float(model.frequency_hz[weakest]), float(model.damping_percent[weakest])
        sources = tuple(str(bus - 1) for bus, value in recipe.damping.items() if value < 0)
        kind: Kind = "negative_damping" if damping_percent < 0 else "weak_damping"
        truth = Truth(kind, 0.5, duration_s, frequency_hz, damping_percent, sources, faulted=True)
        fault = Fault(grid.locate_bus(str(recipe.fault_bus - 1)), 0.5, 0.05, 0.01)
        return Scenario(truth, tuning, fault=fault), model

    forcings = []
    for bus, hertz in recipe.forced.items():
        size = float(size_of(voltage_response(grid, model, 2j * np.pi * hertz, machine_at[bus])))
        forcings.append(Forcing(machine_at[bus], recipe.waveform, FORCED_SIZE / size, 0.0, frequency_hz=hertz))
    sources = tuple(str(bus - 1) for bus in recipe.forced)
    truth = Truth("governor", 0.0, duration_s, forcings[0].frequency_hz, source_buses=sources, waveform=recipe.waveform)
    return Scenario(truth, tuning, tuple(forcings)), model
