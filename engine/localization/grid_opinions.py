"""The opinions that need a grid: those of response matching and of LCGS-Net."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.grids import Grid
from engine.grids.matching import Meters
from engine.localization.lcgs.localizer import bus_probabilities
from engine.localization.lcgs.recorders import wideband_probabilities
from engine.localization.matching.operating_point import estimate_operating_point
from engine.localization.matching.response_matching import MACHINE_KINDS, match_responses
from engine.localization.opinions import Opinion, Place, Unusable
from engine.localization.phasors import Phasors, on_grid
from engine.localization.results import POOR_DAMPING
from engine.signals.sidebands import Sidebands
from engine.threads import map_on_threads, one_blas_thread

FEWEST_READINGS = 6
SURE = 0.9
HIGHEST_HZ = 6.0


@one_blas_thread()
def model_opinion(
    grid: Grid, meters: Meters, lines: Sequence[Phasors], natural: bool, measure_earlier: Callable[[], Phasors]
) -> Opinion:
    """`lines` are the event's strong spectral lines, strongest first; the first can be measured before it too."""
    try:
        grid.require_dynamics()
    except InputError as error:
        raise Unusable(f"{error} (--grid)", "grid") from None
    lines = [line for line in lines if line.s.imag <= 2 * np.pi * HIGHEST_HZ]
    if not lines:
        raise InputError(f"a phasor model does not hold above {HIGHEST_HZ:g} Hz")
    readings = [on_grid(phasors, grid, meters) for phasors in lines]
    if len(readings[0]) < FEWEST_READINGS:
        message = f"it needs at least {FEWEST_READINGS} angles, voltages or flows on the grid. Match more (--matches)"
        raise Unusable(message, "matches")
    try:
        present = estimate_operating_point(grid, readings[0])
        found = map_on_threads(
            lambda at: match_responses(present, readings[at], lines[at].s, not natural), range(len(lines))
        )
    except (np.linalg.LinAlgError, RuntimeError) as error:  # SuperLU reports a singular matrix as the latter.
        raise InputError(f"the equations of {grid.name} cannot be solved for these readings") from error

    # A harmonic has its fundamental's source, so lines are pooled, unless one is sure of a source of its own.
    pooled: defaultdict[int, float] = defaultdict(float)
    for match in found:
        for bus, probability in match.probability.items():
            pooled[bus] += probability / len(found)
    sure = {bus: match.probability[bus] for match in found for bus in match.sources if match.probability[bus] > SURE}
    pooled |= sure
    sources = list(sure) or sorted(pooled, key=lambda bus: -pooled[bus])[: len(found[0].sources[:1])]

    kinds = {bus: kind for match in reversed(found) for bus, kind in match.kind.items()}
    machines = {bus for bus, kind in kinds.items() if kind in MACHINE_KINDS}
    poorly_damped = machines if natural else set()
    if (
        not natural
        and len(sure) > 1
        and len(before := on_grid(earlier := measure_earlier(), grid, meters)) >= FEWEST_READINGS
    ):
        # Forcing starts with the event. A machine that misbehaved already is poorly damped, and only joins in.
        quiet = match_responses(present, before, earlier.s, forced=False)
        already = {*quiet.sources, *quiet.odd_plants}
        poorly_damped = machines & already & sure.keys() if sure.keys() - already else set()
    kinds |= dict.fromkeys(poorly_damped, POOR_DAMPING)
    sources.sort(key=poorly_damped.__contains__)

    named = " and ".join(f"{Place(grid.buses[bus])} ({kinds[bus]})" for bus in sources)
    says = f"The metered phasors match a source at {named}." if sources else "The model needs no source to swing so."
    return Opinion(
        says,
        scores={Place(grid.buses[bus]): min(probability, 1.0) for bus, probability in pooled.items()},
        active=tuple(Place(grid.buses[bus]) for bus in sources),
        kinds={Place(grid.buses[bus]): kind for bus, kind in kinds.items()},
    )


def network_opinion(grid: Grid, meters: Meters, phasors: Phasors, localizer: Path) -> Opinion:
    return _network_opinion(
        bus_probabilities, localizer, grid, on_grid(phasors, grid, meters), phasors.s.imag / (2 * np.pi)
    )


def wideband_opinion(grid: Grid, meters: Meters, sidebands: Sidebands, localizer: Path | None) -> Opinion:
    return _network_opinion(wideband_probabilities, localizer, grid, meters, sidebands)


def _network_opinion(probabilities: Callable[..., dict[str, float]], *arguments: object) -> Opinion:
    try:
        found = probabilities(*arguments)
    except Unusable:
        raise
    except InputError as error:
        raise Unusable(f"{error}. Choose another localizer (--localizer)", "localizer") from None
    scores = {Place(bus): float(probability) for bus, probability in found.items()}
    best = max(scores, key=scores.__getitem__)
    return Opinion(f"It gives {best} a probability of {scores[best]:.0%}.", scores, (best,))
