"""Simulated events as labelled recordings."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from engine.errors import InputError
from engine.grids import Grid, load_grid
from engine.grids.case import find_case
from engine.grids.modal import ModalModel, Tuning
from engine.recording import Recording
from engine.simulation.electromechanical.library import library_recipe, recipe_scenario
from engine.simulation.electromechanical.linear import solve_linear
from engine.simulation.electromechanical.meters import add_meter_errors, choose_terminals, record
from engine.simulation.electromechanical.randomized import Draw
from engine.simulation.electromechanical.scenario import Scenario, Truth
from engine.simulation.electromechanical.settings import FORCED_KINDS, NATURAL_KINDS, Kind, SimulateSettings
from engine.simulation.electromechanical.sizing import draw_ambient, size_of
from engine.simulation.electromechanical.variants import draw_model
from engine.threads import map_on_threads, one_blas_thread

MAX_STATES = 4000
MAX_EVENT_VALUES = 50_000_000
MOST_AT_ONCE = 16
# The settings that decide what happens, as opposed to how it is solved and recorded.
IDENTITY = {"preset", "kinds", "waveforms", "duration_s"}


@dataclass(frozen=True)
class SimulatedEvent:
    # The same for the same event, however it is solved or metered.
    id: str
    truth: Truth
    # As a PMU would give it: angles wrap, and gaps are NaN.
    recording: Recording


@dataclass(frozen=True)
class _Plan:
    index: int
    # Only a published recipe has one.
    name: str | None
    scenario: Scenario
    model: ModalModel


def simulate_events(settings: SimulateSettings, seed: int) -> Iterator[SimulatedEvent]:
    """Yield `settings.events` events. A longer run starts with the events of a shorter one."""
    grid = load_grid(settings.grid)
    states = grid.require_dynamics().states
    if states > MAX_STATES:
        raise InputError(f"{grid.name}: its {states:,} states are more than the {MAX_STATES:,} that can be simulated")
    values = (states + 2 * len(grid.buses)) * settings.duration_s * settings.rate_hz
    if values > MAX_EVENT_VALUES:
        raise InputError(f"{grid.name}: one event would not fit in memory; shorten it or lower its rate")
    # ANDES runs in Python, so threads would only slow it.
    at_once = min(MOST_AT_ONCE, int(MAX_EVENT_VALUES // values)) if settings.solver == "linear" else 1
    plan = (
        partial(_plan_library, grid, settings, seed)
        if settings.preset == "library"
        else _Variants(grid, settings, seed).plan
    )
    made = tried = 0
    while made < settings.events:
        indices = range(tried, tried + min(at_once, settings.events - made))
        for outcome in map_on_threads(partial(_try_event, grid, settings, seed), plan(indices)):
            tried += 1
            if isinstance(outcome, SimulatedEvent):
                made += 1
                yield outcome
            # A disturbance may be too much for the grid. Another is drawn, unless most of them are.
            elif tried - made > 5 + made:
                raise outcome


def _try_event(grid: Grid, settings: SimulateSettings, seed: int, plan: _Plan) -> SimulatedEvent | InputError:
    try:
        changes = _solve(grid, plan.model, plan.scenario, settings)
    except InputError as error:
        if plan.name:
            raise
        return error
    if not plan.name and not np.median(size_of(np.diff(changes))) < 1:
        return InputError(f"{grid.name}: its events swing too far to be simulated")
    rng = np.random.default_rng([seed, plan.index, 1])
    recording = record(grid, changes, choose_terminals(grid, changes, settings.terminals, rng), settings.rate_hz)
    if settings.meter_errors:
        recording = add_meter_errors(recording, rng)
    family = hashlib.sha256(f"{grid.fingerprint}{settings.model_dump_json(include=IDENTITY)}".encode()).hexdigest()[:8]
    return SimulatedEvent(plan.name or f"sim-{family}-{seed}-{plan.index}", plan.scenario.truth, recording)


def _solve(grid: Grid, model: ModalModel, scenario: Scenario, settings: SimulateSettings) -> np.ndarray:
    if settings.solver == "linear":
        return solve_linear(grid, model, scenario, settings.duration_s, settings.rate_hz)

    from engine.simulation.electromechanical.nonlinear import solve_nonlinear

    return solve_nonlinear(find_case(settings.grid), grid, scenario, settings.duration_s, settings.rate_hz)


def _plan_library(grid: Grid, settings: SimulateSettings, seed: int, indices: range) -> list[_Plan]:
    def plan(index: int) -> _Plan:
        rng = np.random.default_rng([seed, index])
        name, recipe = library_recipe(grid, index, rng)
        scenario, model = recipe_scenario(grid, recipe, settings.duration_s)
        if settings.ambient:
            scenario = replace(scenario, ambient=draw_ambient(grid, model, rng, None))
        return _Plan(index, name and f"wecc179-{name}", scenario, model)

    return map_on_threads(plan, indices)


class _Variants:
    """Plans randomized events. Finding modes takes time as the cube of the states, so a variant may serve several."""

    def __init__(self, grid: Grid, settings: SimulateSettings, seed: int) -> None:
        self._grid, self._settings, self._seed = grid, settings, seed
        self._events_each = 1 + round((grid.require_dynamics().states / 220) ** 2)
        self._present: tuple[Tuning, ModalModel]

    @one_blas_thread()
    def plan(self, indices: range) -> list[_Plan]:
        """The indices must follow on from those of the call before."""
        rngs = {index: np.random.default_rng([self._seed, index]) for index in indices}
        firsts = [index for index in indices if index % self._events_each == 0]
        drawn = map_on_threads(lambda index: draw_model(self._grid, rngs[index]), firsts)
        plans = []
        for index in indices:
            if index in firsts:
                self._present = drawn.pop(0)
            draw = Draw(self._grid, *self._present, self._settings, rngs[index])
            plans.append(_Plan(index, None, draw.scenario(_kind(self._settings, index)), draw.model))
        return plans


def _kind(settings: SimulateSettings, index: int) -> Kind:
    """The classes take turns, and so do the kinds within each."""
    classes = [[kind for kind in settings.kinds if kind in group] for group in (FORCED_KINDS, NATURAL_KINDS, ["quiet"])]
    classes = [kinds for kinds in classes if kinds]
    turn, position = divmod(index, len(classes))
    return classes[position][turn % len(classes[position])]
