"""The modes in which a grid's machines swing against one another, from its sparse linear model."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, SuperLU, eigs, splu

from engine.grids.grid import Grid
from engine.grids.network import bus_jacobian, unit_matrix
from engine.grids.results import SwingMode
from engine.threads import one_blas_thread

BAND_HZ = (0.1, 3.0)
MOST_MODES = 100
# The speeds' share of a mode's participation factors. It is a half in a pure swing, and near zero in a control's mode.
LEAST_SPEED_SHARE = 0.1
# Up to this many states every pole is found, in seconds. Beyond, those nearest to points along the frequency axis are.
MOST_DENSE_STATES = 2000
SEARCH_STEP_HZ, POLES_PER_SEARCH = 0.2, 16
# A point that is no pole, in 1/s. Poles are found around it, which lets states have a zero time constant.
SHIFT_PER_S = 2.0


@one_blas_thread()
def swing_modes(grid: Grid) -> list[SwingMode]:
    """The least damped first, with loads at constant power. A negative damping is an unstable mode."""
    model = _Pencil(grid)
    poles = model.all_poles() if len(model.moving) <= MOST_DENSE_STATES else model.poles_near_axis()
    poles = poles[(poles.imag >= 2 * np.pi * BAND_HZ[0]) & (poles.imag <= 2 * np.pi * BAND_HZ[1])]
    ordered = poles[np.argsort(-poles.real / abs(poles))]
    swinging = (pole for pole in ordered if model.speed_share(pole) >= LEAST_SPEED_SHARE)
    return [
        {
            "frequency_hz": round(float(pole.imag / (2 * np.pi)), 4),
            # Adding zero keeps an undamped mode from being shown as -0.
            "damping_percent": round(float(-100 * pole.real / abs(pole)), 3) + 0.0,
        }
        for pole in islice(swinging, MOST_MODES)
    ]


class _Pencil:
    """`times * dx/dt = jacobian x`, over the units' states and the buses' voltages."""

    def __init__(self, grid: Grid) -> None:
        dynamics = grid.require_dynamics()
        self.times = np.concatenate([dynamics.time_constants, np.zeros(2 * len(grid.buses))])
        network = sparse.block_diag([sparse.csr_array((dynamics.states,) * 2), bus_jacobian(grid)])
        self.jacobian = unit_matrix(grid)[:, : len(self.times)] - network
        self.moving, self.speeds = np.flatnonzero(self.times), dynamics.speed_state
        self.start = np.random.default_rng(0).standard_normal(len(self.times)) + 0j

    def factor(self, s: complex) -> SuperLU:
        return splu((sparse.diags_array(s * self.times) - self.jacobian).tocsc())

    def all_poles(self) -> np.ndarray:
        pushes = sparse.diags_array(self.times).tocsc()[:, self.moving].toarray()
        inverses = linalg.eigvals(self.factor(SHIFT_PER_S).solve(pushes)[self.moving])
        return SHIFT_PER_S - 1 / inverses[abs(inverses) > 1e-6]

    def poles_near_axis(self) -> np.ndarray:
        found: list[complex] = []
        for shift in 2j * np.pi * np.arange(SEARCH_STEP_HZ, BAND_HZ[1], SEARCH_STEP_HZ):
            found += [pole for pole in self._poles_near(shift) if not np.isclose(found, pole, rtol=1e-5).any()]
        return np.array(found, complex)

    def _poles_near(self, shift: complex) -> Iterator[complex]:
        """Shift-and-invert Arnoldi. Where the nearest poles are a crowd of heavily damped ones, it gives up early."""
        factor, size = self.factor(shift), len(self.times)
        operator = LinearOperator((size, size), lambda x: factor.solve(self.times * x), dtype=complex)
        try:
            inverses = eigs(operator, POLES_PER_SEARCH, v0=self.start, ncv=60, maxiter=5, tol=1e-7)[0]
        except ArpackNoConvergence as partly:
            inverses = partly.eigenvalues
        return iter(shift - 1 / inverses)

    def speed_share(self, pole: complex) -> float:
        # So near a pole, one step of inverse iteration gives its right and left eigenvectors.
        factor = self.factor(pole * (1 + 1e-9))
        participation = abs(factor.solve(self.start) * factor.solve(self.start, "T") * self.times)
        return float(participation[self.speeds].sum() / participation.sum())
