"""Simulating an event on WECC 179, and diagnosing a contest case with its grid model."""

import io
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.hardware import against_the_limit
from benchmarks.report import Figure, public_data, seconds
from engine.context import Context
from engine.diagnosis import diagnose
from engine.grids import Grid, load_grid
from engine.grids.case import find_case
from engine.signals.preparation import open_prepared
from engine.simulation.electromechanical.events import simulate_events
from engine.simulation.electromechanical.library import NATURAL, recipe_scenario
from engine.simulation.electromechanical.linear import solve_linear
from engine.simulation.electromechanical.nonlinear import solve_nonlinear
from engine.simulation.electromechanical.settings import SimulateSettings
from engine.simulation.wideband.dataset import simulate_wideband
from engine.simulation.wideband.settings import WidebandSettings
from engine.threads import one_blas_thread

ANDES = "ANDES at 240 steps a second"


def run(quick: bool) -> Iterator[Figure]:
    grid = load_grid("wecc179")

    @one_blas_thread()
    def linear() -> None:
        scenario, model = recipe_scenario(grid, NATURAL["ND1"], 40)
        solve_linear(grid, model, scenario, 40, 30)

    scenario, _ = recipe_scenario(grid, NATURAL["ND1"], 40)
    nonlinear = partial(solve_nonlinear, find_case("wecc179"), grid, scenario, rate_hz=30, step_rate_hz=240)
    # A run of one second shows what loading the case costs, which is not counted against ANDES.
    start_s, solved_s = seconds(partial(nonlinear, 1), repeats=1), 3 if quick else 11
    andes_ms = 1e3 * (seconds(partial(nonlinear, solved_s), repeats=1, warm_ups=0) - start_s) * 40 / (solved_s - 1)
    note = f"its modes, then every bus's voltage; ANDES is extrapolated from {solved_s - 1} s"
    event_s = seconds(linear)
    yield Figure("One 40 s event on WECC 179", 1e3 * event_s, "ms", andes_ms, ANDES, note)
    # Its one large product turns the states into voltages. Double precision counts twice.
    operations = 2 * 2 * (2 * len(grid.buses)) * grid.require_dynamics().states * 40 * 30
    yield against_the_limit("The same", event_s, operations, torch.device("cpu"))

    settings = SimulateSettings(events=16 if quick else 64, duration_s=40)
    each_ms = 1e3 * seconds(lambda: list(simulate_events(settings, 0)), repeats=3) / settings.events
    yield Figure("One randomized 40 s event, with noise and 16 metered terminals", each_ms, "ms", andes_ms, ANDES)

    wideband = WidebandSettings(samples=500 if quick else 5000)
    taken_s = seconds(partial(simulate_wideband, wideband, load_grid(wideband.grid), Context()), repeats=1)
    yield Figure("One wideband sample on IEEE 14", 1e3 * taken_s / wideband.samples, "ms")

    if data := public_data():
        grid = load_grid(sorted((data / "wecc240").glob("240bus*")))
        # Case 12 has strong harmonics and case 9 two sources, each of which takes a second search.
        for case in (1,) if quick else (1, 9, 12):
            yield _diagnosis(data / "contest" / f"Case{case}.zip", grid)


def _diagnosis(path: Path, grid: Grid) -> Figure:
    with zipfile.ZipFile(path) as archive:
        texts = [archive.read(name) for name in archive.namelist() if name.endswith(".txt")]
    reading_s = seconds(lambda: [np.loadtxt(io.BytesIO(text), skiprows=1) for text in texts])
    ours_s = seconds(lambda: diagnose(open_prepared([path]), grid=grid), repeats=3)
    name = f"Read and diagnose contest {path.stem} with its grid, warm"
    return Figure(name, 1e3 * ours_s, "ms", 1e3 * reading_s, "numpy.loadtxt", "the target is 25 times that")
