"""Recordings from a grid that differs from its model, for measuring how sources are found in spite of that.

The true grid is changed inside ANDES and linearized anew, so it shares nothing with the localizer's own idea of error.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from engine.grids import Grid
from engine.grids.andes_case import open_case
from engine.grids.case import Case
from engine.grids.extraction import grid_of
from engine.grids.network import terminal_buses
from engine.grids.response import candidate_responses, candidate_sources
from engine.recording import Recording
from engine.signals.preparation import prepare
from engine.simulation.electromechanical.meters import record

RATE_HZ, DURATION_S = 30.0, 50.0
# The kinds of source that act at once.
MIXES = (("governor",), ("exciter",), ("load",), ("governor", "governor"))
# How often each true grid gets each of those.
ROUNDS = 3
SPREADS = {
    "GENROU": {"M": 0.08, "xd1": 0.04, "Td10": 0.15, "Tq10": 0.15},
    "GENCLS": {"M": 0.08, "xd1": 0.04},
    "SEXS": {"K": 0.25},
    "IEEEX1": {"KA": 0.25},
    "IEEEST": {"KS": 0.25},
    "TGOV1": {"R": 0.25},
    "GAST": {"R": 0.25},
    "Line": {"x": 0.02},
}


@dataclass(frozen=True)
class Trial:
    recording: Recording
    frequency_hz: float
    # Kinds by bus.
    sources: dict[str, str]


def trials(case: Case, terminals: np.ndarray, grids: int, seed: int) -> Iterator[Trial]:
    """Events on that many true grids, with PMUs at the same `terminals` in all."""
    rng = np.random.default_rng(seed)
    for index in range(grids):
        grid = true_grid(case, rng, strength=(0.25, 0.8, 1.4)[index % 3])
        for kinds in MIXES * ROUNDS:
            yield _trial(grid, terminals, kinds, rng)


def random_terminals(grid: Grid, seed: int) -> np.ndarray:
    """PMUs at two plants in five, and on half the lines of one other bus in seven."""
    rng, buses, near = np.random.default_rng(seed), len(grid.buses), terminal_buses(grid)
    plants = np.unique(grid.require_dynamics().machine_bus)
    others = rng.choice(np.setdiff1d(np.arange(buses), plants), buses // 7, replace=False)
    metered = np.isin(near, rng.choice(plants, 2 * len(plants) // 5, replace=False))
    return np.flatnonzero(metered | np.isin(near, others) & (rng.random(len(near)) < 0.5))


def true_grid(case: Case, rng: np.random.Generator, strength: float) -> Grid:
    opened = open_case(case)
    system = opened.system

    def factors(spread: float, model: Any) -> np.ndarray:
        return rng.lognormal(0, spread * strength, model.n)

    def scale(model: Any, name: str, by: Any) -> None:
        getattr(model, name).v = list(np.multiply(getattr(model, name).v, by))

    demand = factors(0.12, system.PQ) * rng.uniform(1 - 0.25 * strength, 1)
    output, dispatch = np.multiply(system.PV.p0.v, system.PV.u.v), factors(0.25, system.PV)
    dispatch *= (output.sum() + np.dot(system.PQ.p0.v, demand - 1)) / (output @ dispatch)
    scale(system.PQ, "p0", demand)
    scale(system.PQ, "q0", demand)
    scale(system.PV, "p0", dispatch)
    committed = dict(zip(system.PV.idx.v, np.maximum(dispatch, dispatch ** rng.random(len(dispatch))), strict=True))
    for model in (system.GENROU, system.GENCLS):
        scale(model, "Sn", [committed.get(generator, 1) for generator in model.gen.v])
    for name, spreads in SPREADS.items():
        for parameter, spread in spreads.items():
            scale(system.models[name], parameter, factors(spread, system.models[name]))
    for line in rng.choice(system.Line.n, rng.poisson(3 * strength)):
        if not system.Line.trans.v[line]:
            system.Line.x.v[line], system.Line.b.v[line] = 1e4, 0
    grid = grid_of(case.name, opened)
    return grid if grid.dynamics and abs(grid.voltage).min() > 0.8 else true_grid(case, rng, strength)


def _trial(grid: Grid, terminals: np.ndarray, kinds: tuple[str, ...], rng: np.random.Generator) -> Trial:
    buses, dynamics, candidates = len(grid.buses), grid.require_dynamics(), candidate_sources(grid)
    frequency_hz = float(np.exp(rng.uniform(np.log(0.25), np.log(1.5))))
    responses = candidate_responses(grid, frequency_hz, rng.uniform(0, 2, (2, 1)))
    loads = abs(grid.load[grid.load != 0])
    large = np.concatenate([dynamics.rating > 5, dynamics.rating > 5, loads > 3])
    swing_mw = abs(responses[2 * buses :][: 2 * len(grid.circuits)]).max(axis=0) * grid.base_mva

    # Ambient load noise falls on the same line, at 0.02% of each load.
    sizes = np.concatenate([np.zeros(2 * dynamics.machines), 2e-4 * loads * rng.rayleigh(size=len(loads))])
    sources = {}
    for kind, mw in zip(kinds, rng.uniform(30, 150) * np.array([1, rng.uniform(0.4, 1)]), strict=False):
        chosen = rng.choice([at for at, (_, other) in enumerate(candidates) if other == kind and large[at]])
        sizes[chosen], sources[grid.buses[candidates[chosen][0]]] = mw / swing_mw[chosen], kind
    phasors = responses[: 2 * buses] @ (sizes * np.exp(2j * np.pi * rng.random(len(sizes))))

    time_s = np.arange(DURATION_S * RATE_HZ) / RATE_HZ
    changes = np.outer(phasors, np.exp(2j * np.pi * frequency_hz * time_s)).real
    recording = prepare(record(grid, changes, terminals, RATE_HZ))

    # Each PMU is up to 50 ms late, and each channel has noise.
    delays_s = dict(zip(grid.buses, rng.uniform(0, 0.05, buses), strict=True))
    values = np.array(
        [
            np.interp(time_s - delays_s[channel.bus or ""], time_s, row)
            for channel, row in zip(recording.channels, recording.values, strict=True)
        ]
    )
    units = {"deg": np.degrees(1), "MW": 300, "Mvar": 300}
    noise = np.array([[1e-4 * units.get(channel.unit, 1)] for channel in recording.channels])
    return Trial(replace(recording, values=values + noise * rng.standard_normal(values.shape)), frequency_hz, sources)
