"""Simulated events as labelled recordings."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from engine.errors import InputError
from engine.grids import Grid, load_grid
from engine.grids.case import find_case
from engine.grids.modal import ModalModel
from engine.recording import Recording
from engine.simulation.electromechanical.library import library_recipe, recipe_scenario
from engine.simulation.electromechanical.linear import solve_linear
from engine.simulation.electromechanical.meters import add_meter_errors, choose_terminals, record
from engine.simulation.electromechanical.randomized import Draw
from engine.simulation.electromechanical.scenario import Scenario, Truth
from engine.simulation.electromechanical.settings import FORCED_KINDS, NATURAL_KINDS, Kind, SimulateSettings
from engine.simulation.electromechanical.sizing import draw_ambient, size_of
from engine.simulation.electromechanical.variants import draw_model

MAX_STATES = 4000
MAX_EVENT_VALUES = 50_000_000
# The settings that decide what happens, as opposed to how it is solved and recorded.
IDENTITY = {"preset", "kinds", "waveforms", "duration_s"}


@dataclass(frozen=True)
class SimulatedEvent:
    # The same for the same event, however it is solved or metered.
    id: str
    truth: Truth
    # As a PMU would give it: angles wrap, and gaps are NaN.
    recording: Recording


def simulate_events(settings: SimulateSettings, seed: int) -> Iterator[SimulatedEvent]:
    """Yield `settings.events` events. A longer run starts with the events of a shorter one."""
    grid = load_grid(settings.grid)
    states = grid.require_dynamics().states
    if states > MAX_STATES:
        raise InputError(f"{grid.name}: its {states:,} states are more than the {MAX_STATES:,} that can be simulated")
    if (states + 2 * len(grid.buses)) * settings.duration_s * settings.rate_hz > MAX_EVENT_VALUES:
        raise InputError(f"{grid.name}: one event would not fit in memory; shorten it or lower its rate")
    family = hashlib.sha256(f"{grid.fingerprint}{settings.model_dump_json(include=IDENTITY)}".encode()).hexdigest()[:8]
    scenarios = _library if settings.preset == "library" else _randomized
    made = failures = 0
    for index, (name, scenario, model) in enumerate(scenarios(grid, settings, seed)):
        try:
            changes = _solve(grid, model, scenario, settings)
            if not name and not np.median(size_of(np.diff(changes))) < 1:
                raise InputError(f"{grid.name}: its events swing too far to be simulated")
        except InputError:
            # A disturbance may be too much for the grid. Another is drawn, unless most of them are.
            failures += 1
            if name or failures > 5 + made:
                raise
            continue
        rng = np.random.default_rng([seed, index, 1])
        recording = record(grid, changes, choose_terminals(grid, changes, settings.terminals, rng), settings.rate_hz)
        if settings.meter_errors:
            recording = add_meter_errors(recording, rng)
        yield SimulatedEvent(name or f"sim-{family}-{seed}-{index}", scenario.truth, recording)
        made += 1
        if made == settings.events:
            return


def _solve(grid: Grid, model: ModalModel, scenario: Scenario, settings: SimulateSettings) -> np.ndarray:
    if settings.solver == "linear":
        return solve_linear(grid, model, scenario, settings.duration_s, settings.rate_hz)

    from engine.simulation.electromechanical.nonlinear import solve_nonlinear

    return solve_nonlinear(find_case(settings.grid), grid, scenario, settings.duration_s, settings.rate_hz)


def _library(grid: Grid, settings: SimulateSettings, seed: int) -> Iterator[tuple[str | None, Scenario, ModalModel]]:
    for index in range(2 * settings.events + 10):
        rng = np.random.default_rng([seed, index])
        name, recipe = library_recipe(grid, index, rng)
        scenario, model = recipe_scenario(grid, recipe, settings.duration_s)
        if settings.ambient:
            scenario = replace(scenario, ambient=draw_ambient(grid, model, rng, None))
        yield name and f"wecc179-{name}", scenario, model


def _randomized(grid: Grid, settings: SimulateSettings, seed: int) -> Iterator[tuple[None, Scenario, ModalModel]]:
    # Finding the modes takes time as the cube of the states, so a large grid's variant serves several events.
    events_per_model = 1 + round((grid.require_dynamics().states / 220) ** 2)
    for index in range(2 * settings.events + 10):
        rng = np.random.default_rng([seed, index])
        if index % events_per_model == 0:
            tuning, model = draw_model(grid, rng)
        yield None, Draw(grid, tuning, model, settings, rng).scenario(_kind(settings, index)), model


def _kind(settings: SimulateSettings, index: int) -> Kind:
    """The classes take turns, and so do the kinds within each."""
    classes = [[kind for kind in settings.kinds if kind in group] for group in (FORCED_KINDS, NATURAL_KINDS, ["quiet"])]
    classes = [kinds for kinds in classes if kinds]
    turn, position = divmod(index, len(classes))
    return classes[position][turn % len(classes[position])]
