"""From a grid to circuits: its plants become converters, and its values are drawn around their nominal ones."""

from dataclasses import dataclass, replace

import numpy as np

from engine.errors import InputError
from engine.grids import Grid
from engine.grids.perturbation import solve_power_flow
from engine.simulation.wideband.circuit import Circuit, Network
from engine.simulation.wideband.converters import Controls, FollowingControls
from engine.simulation.wideband.settings import CircuitSettings

MAX_BUSES = 300
NOMINAL_CONTROLS = {
    "inertia_s": 4.0,
    "damping": 120.0,
    "voltage_droop": 0.05,
    "droop_lag_s": 0.05,
    "virtual_resistance": 0.05,
    "inner_lag_s": 0.002,
    "resistance": 0.02,
    "reactance": 0.2,
    "filter_susceptance": 0.05,
    "filter_resistance": 0.5,
}
NOMINAL_LOOPS = {
    "pll_hz": 5.0,
    "pll_damping": 0.7,
    "pll_limit_hz": 4.0,
    "current_hz": 200.0,
    "current_integral_s": 0.03,
    "feedforward_lag_s": 0.01,
    "delay_s": 0.0003,
    "power_gain": 0.1,
    "power_integral_gain": 10.0,
    "voltage_gain": 0.3,
    "voltage_integral_gain": 20.0,
    "measuring_lag_s": 0.005,
    "current_headroom": 0.1,
    "voltage_headroom": 0.15,
}
# A converter's rating over the apparent power that its bus generates. It is at least the system's base.
RATING_MARGIN = 1.25


@dataclass(frozen=True)
class Plants:
    """A grid as the simulator takes it."""

    # With its power flow solved again, where series capacitors were added.
    grid: Grid
    network: Network
    # The positions of the buses where a source may be.
    candidates: np.ndarray
    # For each converter.
    follows: np.ndarray

    def draw(self, samples: int, variation: float, random: np.random.Generator, lines_vary: bool = False) -> Circuit:
        """Each load and setting, and with `lines_vary` each branch, is off by up to `variation` either way."""

        def varied(nominal: np.ndarray | float, count: int) -> np.ndarray:
            return nominal * random.uniform(1 - variation, 1 + variation, (samples, count))

        grid, at = self.grid, self.network.converter_bus
        controls = Controls(**{name: varied(nominal, len(at)) for name, nominal in NOMINAL_CONTROLS.items()})
        # A negative load is generation, which would be a negative resistor here.
        load = varied(grid.load.real.clip(0), len(grid.buses)) + 1j * varied(grid.load.imag, len(grid.buses))
        circuit = Circuit(
            self.network, controls, load, grid.voltage[at] * np.exp(2j * np.pi * random.random((samples, 1)))
        )
        if self.follows.any():
            loops = FollowingControls(**{name: varied(nominal, len(at)) for name, nominal in NOMINAL_LOOPS.items()})
            circuit = replace(circuit, loops=loops, follows=self.follows)
        if lines_vary:
            branches = len(grid.circuits)
            circuit = replace(circuit, impedance_scale=varied(1, branches), charging_scale=varied(1, branches))
        return circuit


def place_plants(settings: CircuitSettings, grid: Grid) -> Plants:
    """Every generator, candidate and bus under `converters` gets a converter."""
    _check(grid)
    following = np.array([grid.locate_bus(bus) for bus in settings.converters], int)
    candidates = candidate_buses(grid, settings.candidates, np.union1d(grid.generator_buses, following))
    at = np.unique(np.concatenate([grid.generator_buses, candidates, following])).astype(int)
    if (follows := np.isin(at, following)).all():
        raise InputError("converters: grid-following converters need a grid to follow; leave one generator's bus out")
    capacitor = _series_capacitors(settings.series_capacitors, grid)
    solved = solve_power_flow(replace(grid, impedance=grid.impedance - 1j * capacitor)) if capacitor.any() else grid
    if solved is None:
        raise InputError("series_capacitors: with them the power flow does not solve")
    rating = np.maximum(RATING_MARGIN * abs(solved.generation[at]), 1)
    passive = grid.branch_ends, grid.impedance, grid.charging.imag, abs(grid.tap), grid.shunt
    return Plants(solved, Network(*passive, at, rating, settings.fundamental_hz, capacitor), candidates, follows)


def candidate_buses(grid: Grid, names: tuple[str, ...], otherwise: np.ndarray) -> np.ndarray:
    """The positions of the named buses, or of `otherwise` where none is named."""
    candidates = np.unique([grid.locate_bus(name) for name in names] or otherwise)
    if len(candidates) < 2:
        raise InputError(f"{grid.name}: at least two candidate buses are needed; name them under candidates")
    return candidates


def bus_currents(grid: Grid, plant_buses: np.ndarray) -> np.ndarray:
    """For each bus, the channel of the one current that a sample holds: its plant's, or else its first branch's."""
    buses, branches = len(grid.buses), len(grid.circuits)
    branch, end = np.divmod(np.unique(grid.branch_ends, return_index=True)[1], 2)
    channel = buses + end * branches + branch
    channel[plant_buses] = buses + 2 * branches + plant_buses
    return channel


def _series_capacitors(given: tuple[str, ...], grid: Grid) -> np.ndarray:
    """Each branch's capacitor, as a reactance."""
    capacitor = np.zeros(len(grid.circuits))
    for text in given:
        branch, _, percent = (part.strip() for part in text.rpartition("="))
        if not percent.removesuffix("%").isdecimal() or not 0 < (share := int(percent.removesuffix("%")) / 100) <= 0.9:
            raise InputError(
                f"series_capacitors: write {text!r} as a branch and 1 to 90 percent, such as {grid.branches[0]}=40"
            )
        if branch not in grid.branches:
            raise InputError(f"series_capacitors: {grid.name} has no branch {branch}; its first is {grid.branches[0]}")
        at = grid.branches.index(branch)
        capacitor[at] = share * max(grid.impedance[at].imag, 0)
    return capacitor


def _check(grid: Grid) -> None:
    buses = len(grid.buses)
    if buses > MAX_BUSES:
        raise InputError(f"{grid.name}: wideband simulation takes at most {MAX_BUSES} buses, and it has {buses:,}")
    if not grid.solved:
        raise InputError(f"{grid.name}: wideband simulation needs impedances, loads and a power flow that solves")
    if len(alone := np.setdiff1d(np.arange(buses), grid.branch_ends)):
        raise InputError(f"{grid.name}: no branch reaches bus {grid.buses[alone[0]]}")
