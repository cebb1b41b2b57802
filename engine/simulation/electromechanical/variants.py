"""Random variants of a grid's dynamics, so that a detector cannot learn one grid's modes by heart."""

from dataclasses import replace

import numpy as np

from engine.errors import InputError
from engine.grids import Grid
from engine.grids.modal import ModalModel, Tuning, modal_model
from engine.simulation.electromechanical.sizing import log_uniform

LEAST_DAMPING_PERCENT = 2.0


def draw_model(grid: Grid, rng: np.random.Generator) -> tuple[Tuning, ModalModel]:
    """A stable variant of the grid, with other inertias, damping and loads."""
    dynamics = grid.require_dynamics()
    inertia = log_uniform(rng, 0.6, 4.0) * rng.lognormal(0, 0.2, dynamics.machines)
    twice_h = inertia * dynamics.time_constants[dynamics.speed_state] / dynamics.rating
    decay_per_s = log_uniform(rng, 0.1, 0.8) * rng.lognormal(0, 0.25, dynamics.machines)
    exponents = rng.uniform(0, 1.9, 2)
    for _ in range(5):
        tuning = Tuning(inertia, 2 * decay_per_s * twice_h, (exponents[0], exponents[1]))
        model = modal_model(grid, tuning)
        # Poles near the origin are the free angle reference and slow controllers. Any that creep away are mirrored.
        weak = (model.damping_percent < LEAST_DAMPING_PERCENT) & (abs(model.poles) > 0.05)
        if not weak.any():
            return tuning, replace(model, poles=-abs(model.poles.real) + 1j * model.poles.imag)
        decay_per_s, exponents = decay_per_s * 1.7, (exponents + 1.9) / 2
    worst = np.flatnonzero(weak)[model.poles.real[weak].argmax()]
    raise InputError(
        f"{grid.name}: its dynamic model is unstable even with added damping "
        f"(a mode at {model.frequency_hz[worst]:.2f} Hz grows at {model.poles.real[worst]:.2g} per second)"
    )
