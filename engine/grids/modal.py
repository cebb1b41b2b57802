"""A grid's linear model in modal coordinates, where time steps and frequency responses cost almost nothing."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import splu

from engine.grids.grid import Grid
from engine.grids.network import bus_jacobian, load_jacobian, unit_matrix

# Poles are found around this point, which lets states have a zero time constant.
SHIFT_PER_S = 2.0
# Anything faster follows its input at once.
FASTEST_PER_S = 400.0


@dataclass(frozen=True)
class Tuning:
    """What is varied about a grid's dynamics."""

    # For each machine: a factor on its inertia, and its damping on its own rating.
    inertia: np.ndarray
    damping: np.ndarray
    # How loads' P and Q follow the voltage: 0 is constant power and 2 constant impedance.
    load_exponents: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class ModalModel:
    """`dq/dt = poles q + drive u`, and `y = Re(shapes q) + direct u`, with one pole of each conjugate pair.

    Inputs are every machine's torque, then field voltage, then every bus's P load, then Q load. Outputs are every
    bus's angle, then log voltage, then every machine's speed.
    """

    poles: np.ndarray
    drive: np.ndarray
    shapes: np.ndarray
    direct: np.ndarray

    @property
    def frequency_hz(self) -> np.ndarray:
        return self.poles.imag / (2 * np.pi)

    @property
    def damping_percent(self) -> np.ndarray:
        return -100 * self.poles.real / np.maximum(abs(self.poles), 1e-12)

    def response(self, s: complex, outputs: slice | list[int], inputs: np.ndarray | list[int]) -> np.ndarray:
        """Outputs by inputs, at one complex frequency."""
        shapes, drive = self.shapes[outputs], self.drive[:, inputs]
        paired = shapes / (s - self.poles) @ drive + shapes.conj() / (s - self.poles.conj()) @ drive.conj()
        return paired / 2 + self.direct[outputs][:, inputs]

    def sweep(self, s: np.ndarray, output: int, source: int) -> np.ndarray:
        """One output's response to one input, at many complex frequencies."""
        residues = self.shapes[output] * self.drive[:, source] / 2
        paired = residues / (s[:, None] - self.poles) + residues.conj() / (s[:, None] - self.poles.conj())
        return paired.sum(axis=1) + self.direct[output, source]


def modal_model(grid: Grid, tuning: Tuning) -> ModalModel:
    dynamics = grid.require_dynamics()
    states, terminals, speed = dynamics.states, 2 * len(grid.buses), dynamics.speed_state
    x, z, u = slice(states), slice(states, states + terminals), slice(states + terminals, None)
    units = unit_matrix(grid)

    # The network has no dynamics of its own, so its voltages follow from the states and the inputs.
    network = bus_jacobian(grid) + load_jacobian(grid, np.array(tuning.load_exponents)[:, None]) - units[z, z]
    inverse = splu(network.tocsc()).solve(np.eye(terminals))
    voltages = np.hstack([inverse @ units[z, x], inverse @ units[z, u], -inverse])
    closed = units[x, z] @ voltages
    system = closed[:, x] + units[x, x].toarray()
    inputs = closed[:, states:]
    inputs[:, : 2 * dynamics.machines] += units[x, u].toarray()
    outputs = np.vstack([voltages[:, x], np.eye(states)[speed]])
    direct = np.vstack([voltages[:, states:], np.zeros((dynamics.machines, inputs.shape[1]))])

    system[speed, speed] -= (tuning.damping - dynamics.damping) * dynamics.rating
    # Identical controllers repeat a pole, which would leave too few eigenvectors.
    time_constants = dynamics.time_constants * (1 + 1e-6 * np.sin(np.arange(states)))
    time_constants[speed] *= tuning.inertia

    moving = time_constants != 0
    shifted = linalg.lu_factor(np.diag(SHIFT_PER_S * time_constants) - system)
    resolvent = linalg.lu_solve(shifted, np.diag(time_constants)[:, moving])
    at_shift = linalg.lu_solve(shifted, inputs)
    inverse_poles, vectors = linalg.eig(resolvent[moving])
    # The upper half of the poles' plane is the upper half of their inverses' too.
    kept = (abs(inverse_poles) > 1 / FASTEST_PER_S) & (inverse_poles.imag >= 0)
    inverse_poles, weights = inverse_poles[kept], np.linalg.inv(vectors)[kept] @ at_shift[moving]
    state_shapes = resolvent @ vectors[:, kept] / inverse_poles * np.where(inverse_poles.imag > 0, 2, 1)
    direct += outputs @ (at_shift - (state_shapes @ weights).real)
    # Viewed as pairs of reals, a complex matrix takes half the work to multiply by a real one.
    shapes = (outputs @ np.ascontiguousarray(state_shapes).view(float)).view(complex)
    return ModalModel(SHIFT_PER_S - 1 / inverse_poles, weights / inverse_poles[:, None], shapes, direct)
