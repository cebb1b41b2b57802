"""How a grid model and its meters may be wrong, and what may be driving the grid, as directions in its equations.

A direction is a sparse complex column with a real coefficient. Its first rows are a false injection of P, then Q, at
each bus; the rest are a false reading at each meter. A wrong parameter is exactly such an injection, in proportion to
the oscillation at its own place. So an error counts only where the grid swings, however near to resonance it is.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from engine.grids import Grid
from engine.grids.network import terminal_buses, terminal_jacobian, terminal_power
from engine.grids.response import UnitResponse, unit_response

# Standard deviations, as shares of what each thing does in the model.
UNIT_SIZE, UNIT_SPEED, UNIT_OTHER, UNIT_DISPATCH = 0.15, 0.05, 0.05, 0.15
ROTOR_INERTIA, ROTOR_DAMPING = 0.05, 0.015
BRANCH_IMPEDANCE, BRANCH_LOADING = 0.03, 0.1
LOAD_EXPONENT, LOAD_LAG = 0.6, 0.15
METER_GAIN = 0.005
# PMUs of different makes and classes filter differently, and not all correct their time stamps for it.
METER_DELAY_S = 0.02


@dataclass(frozen=True)
class Causes:
    """Things of one kind that are rare and large."""

    kind: str
    # The bus of each, or -1.
    buses: np.ndarray
    # Two matrices with a column for each, whose coefficients are complex.
    first: sparse.sparray
    second: sparse.sparray
    prior: float | np.ndarray


class ErrorModel:
    def __init__(self, grid: Grid, s: complex, rows: np.ndarray) -> None:
        """`rows` are the metered ones among those of `candidate_responses`."""
        self.grid, self.s, self.rows, self.buses = grid, s, rows, len(grid.buses)
        self.units: UnitResponse = unit_response(grid, s)
        self.slower = (unit_response(grid, 1.02 * s).to_voltages - self.units.to_voltages) / 0.02
        self.flows = terminal_jacobian(grid)
        # More power through a branch turns its ends further apart, as a phase shifter in it would.
        self.turned = (terminal_jacobian(replace(grid, tap=grid.tap * np.exp(1e-4j))) - self.flows) / 1e-4
        terminals = terminal_buses(grid)
        at_buses = sparse.eye_array(2 * self.buses, format="csr")[np.concatenate([terminals, self.buses + terminals])]
        metered = sparse.eye_array(2 * self.buses + len(terminals) * 2, format="csr")[rows]
        # Flow that the model lacks is drawn from a terminal's bus, and read by its meter.
        self.from_flow = sparse.vstack([-at_buses.T, metered[:, 2 * self.buses :]], format="csr")
        row_buses = np.concatenate([np.tile(np.arange(self.buses), 2), terminals, terminals])
        self.pmus = sparse.eye_array(self.buses, format="csr")[row_buses[rows]]
        self.identity = sparse.eye_array(2 * self.buses + len(rows), format="csc")
        self.inputs = self.identity[:, : 2 * self.buses] @ self.units.to_inputs
        dynamics = grid.require_dynamics()
        ratings = (dynamics.machine_bus[:, None] == grid.generator_buses) * dynamics.rating[:, None]
        self.plant_torques = self.inputs[:, : dynamics.machines] @ sparse.csr_array(
            ratings / (ratings.sum(axis=0) + 1e-9)
        )

    def ordinary(self, voltages: np.ndarray, measured: np.ndarray, noise: np.ndarray) -> dict[str, sparse.sparray]:
        """The errors that are always there, in groups whose sizes are fitted to the recording."""
        grid, (angle, voltage) = self.grid, np.split(voltages, 2)
        active, reactive = np.split(self.units.to_voltages @ voltages, 2)
        plants, everywhere = grid.generator_buses, np.arange(self.buses)
        output = abs(grid.generation)
        units = [
            UNIT_SIZE * self._inject(plants, active, reactive),
            UNIT_SPEED * self._inject(plants, *np.split(self.slower @ voltages, 2)),
            *_any_phase(self._inject(plants, UNIT_OTHER * abs(active) + UNIT_DISPATCH * output * abs(voltage), 0)),
            *_any_phase(self._inject(plants, 0, UNIT_DISPATCH * (abs(active) + abs(reactive) + output * abs(voltage)))),
        ]
        # A wrong inertia is a false torque in step with the plant's power, and a wrong damping one a quarter cycle off.
        sent = (self.from_flow[: self.buses] @ -(self.flows @ voltages))[plants]
        torques = self.plant_torques @ sparse.diags_array(sent)
        demand = abs(grid.load) + abs(grid.shunt)
        slip = self.s * angle / (2 * np.pi * grid.frequency_hz)
        loads = [
            LOAD_EXPONENT * self._inject(everywhere, abs(grid.load) * voltage, 0),
            LOAD_EXPONENT * self._inject(everywhere, 0, demand * voltage),
            LOAD_LAG * self._inject(everywhere, 1j * abs(grid.load) * voltage, 0),
            LOAD_LAG * self._inject(everywhere, 0, 1j * demand * voltage),
            self._inject(everywhere, grid.load.real * slip, 0),
        ]
        apart = np.tile(abs(terminal_power(grid)[: len(grid.circuits)] * grid.impedance).clip(max=0.5), 4)
        branches = [
            BRANCH_IMPEDANCE * self._in_branches(self.flows @ voltages),
            BRANCH_LOADING * self._in_branches(apart * (self.turned @ voltages)),
        ]
        # Instrument transformers scale what they pass, but shift an angle only by a constant.
        gain = METER_GAIN * abs(measured) * np.where(self.rows < self.buses, 0.2, 1)
        lag = METER_DELAY_S * abs(self.s)
        by_pmu = self._misread(measured) @ self.pmus
        strength = np.linalg.norm(active) / (np.linalg.norm(grid.load) or 1.0)
        groups = {
            "units": units,
            "rotors": [ROTOR_INERTIA * torques, 1j * ROTOR_DAMPING * torques],
            "loads": loads,
            "branches": branches,
            "meters": _any_phase(self._misread(gain)),
            "timing": [1j * lag * by_pmu, lag**2 * by_pmu],
            "noise": _any_phase(self._misread(noise)),
            "ambient": _any_phase(0.01 * strength * self._inject(everywhere, grid.load.real, grid.load.imag)),
        }
        return {name: sparse.hstack(columns, format="csc") for name, columns in groups.items()}

    def sources(self, forced: bool) -> list[Causes]:
        """Each as large as it could be; the prior of a kind is shared among its members."""
        grid, dynamics = self.grid, self.grid.require_dynamics()
        torques = self.inputs[:, : dynamics.machines] @ sparse.diags_array(0.3 * dynamics.rating)
        fields = 8.0 * self.inputs[:, dynamics.machines :]
        loaded = abs(grid.load) > 0.05 * abs(grid.load).mean()
        demand = 0.3 * (abs(grid.load) + abs(grid.load).mean())
        everywhere, inverters, output = np.arange(self.buses), dynamics.inverter_buses, 0.3 * abs(grid.generation)
        # Loads and converters seldom take a mode's damping away.
        others = 1.0 if forced else 0.1
        return [
            Causes("governor", dynamics.machine_bus, torques, 0 * torques, 0.4 / dynamics.machines),
            Causes("exciter", dynamics.machine_bus, fields, 0 * fields, 0.25 / dynamics.machines),
            Causes(
                "load",
                everywhere,
                self._inject(everywhere, demand, 0),
                self._inject(everywhere, 0, demand / 2),
                others * np.where(loaded, 0.3 / max(loaded.sum(), 1), 0.01 / self.buses),
            ),
            Causes(
                "inverter",
                inverters,
                self._inject(inverters, output, 0),
                self._inject(inverters, 0, output),
                others * 0.04 / max(len(inverters), 1),
            ),
        ]

    def mistakes(self, voltages: np.ndarray, measured: np.ndarray) -> list[Causes]:
        """A plant that is quite unlike its model, a branch that is out, a load that is not one, a wrong meter.

        Also angles that are given against a reference bus, whose own swing is then missing from all of them.
        """
        grid, plants = self.grid, self.grid.generator_buses
        active, reactive = np.split(abs(self.units.to_voltages @ voltages), 2)
        response = active + reactive + abs(grid.generation * np.split(voltages, 2)[1])
        flows = self.flows @ voltages
        through = abs(flows).reshape(4, -1).max(axis=0)
        loaded = np.flatnonzero(abs(grid.load) > abs(grid.load).mean())
        demand = 3 * abs(grid.load * np.split(voltages, 2)[1])
        branches = [self._in_branches(np.outer(signs, through).ravel()) for signs in ([1, -1, 0, 0], [0, 0, 1, -1])]
        misread, is_angle = self._misread(abs(measured)), self.rows < self.buses
        reference = self._misread(3 * abs(measured * is_angle).max() * is_angle) @ sparse.csc_array(is_angle[:, None])
        return [
            Causes("plant", plants, self._inject(plants, response / 2, 0), self._inject(plants, 0, response / 2), 0.02),
            Causes("branch", np.full(len(through), -1), branches[0], branches[1], 0.003),
            Causes("demand", loaded, self._inject(loaded, demand, 0), self._inject(loaded, 0, demand), 0.01),
            Causes("meter", np.full(len(measured), -1), misread, 0 * misread, 0.002),
            Causes("reference", np.array([-1]), reference, 0 * reference, 0.002),
        ]

    def _inject(self, buses: np.ndarray, active: np.ndarray | int, reactive: np.ndarray | int) -> sparse.sparray:
        """A column for each of these buses, from values for all of them."""
        sizes = [np.broadcast_to(part, self.buses)[buses] for part in (active, reactive)]
        places = np.concatenate([buses, self.buses + buses]), np.tile(np.arange(len(buses)), 2)
        return sparse.csc_array((np.concatenate(sizes), places), shape=(self.identity.shape[0], len(buses)))

    def _in_branches(self, flows: np.ndarray) -> sparse.sparray:
        """A column for each branch, from an error in every terminal's P, then Q."""
        places = np.arange(len(flows))
        return self.from_flow @ sparse.csc_array((flows, (places, places % len(self.grid.circuits))))

    def _misread(self, sizes: np.ndarray) -> sparse.sparray:
        return self.identity[:, 2 * self.buses :] @ sparse.diags_array(sizes)


def _any_phase(columns: sparse.sparray) -> list[sparse.sparray]:
    return [columns, 1j * columns]
