"""The opinions that need a grid: those of response matching and of LCGS-Net."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.grids import Grid
from engine.grids.matching import Meters
from engine.localization.lcgs.localizer import Verdict, judge_phasors
from engine.localization.lcgs.recorders import judge_sidebands
from engine.localization.matching.operating_point import estimate_operating_point
from engine.localization.matching.response_matching import MACHINE_KINDS, match_responses
from engine.localization.opinions import Opinion, Place, Unusable
from engine.localization.phasors import FEWEST_READINGS, Phasors, Reading, on_grid
from engine.localization.results import POOR_DAMPING
from engine.signals.sidebands import Sidebands
from engine.threads import map_on_threads, one_blas_thread

SURE = 0.9
HIGHEST_HZ = 6.0


@dataclass(frozen=True)
class Observation:
    """One event's phasors on a grid. `lines` are its strong spectral lines, strongest first."""

    grid: Grid
    meters: Meters
    lines: Sequence[Phasors]
    natural: bool

    @cached_property
    def readings(self) -> list[dict[int, Reading]]:
        return [on_grid(line, self.grid, self.meters) for line in self.lines]

    @cached_property
    def present(self) -> Grid:
        """The grid's dynamic model at the day's operating point."""
        try:
            self.grid.require_dynamics()
        except InputError as error:
            raise Unusable(f"{error} (--grid)", "grid") from None
        if len(self.readings[0]) < FEWEST_READINGS:
            needs = f"at least {FEWEST_READINGS} angles, voltages or flows on the grid"
            raise Unusable(f"it needs {needs}. Match more (--matches)", "matches")
        return estimate_operating_point(self.grid, self.readings[0])


@contextmanager
def _solving(grid: Grid) -> Iterator[None]:
    try:
        with one_blas_thread():
            yield
    except (np.linalg.LinAlgError, RuntimeError) as error:  # SuperLU reports a singular matrix as the latter.
        raise InputError(f"the equations of {grid.name} cannot be solved for these readings") from error


@one_blas_thread()
def model_opinion(seen: Observation, measure_earlier: Callable[[], Phasors]) -> Opinion:
    """Response matching's. `measure_earlier` gives the strongest line before the event."""
    grid, meters, natural = seen.grid, seen.meters, seen.natural
    slow = [at for at, line in enumerate(seen.lines) if line.s.imag <= 2 * np.pi * HIGHEST_HZ]
    if not slow:
        raise InputError(f"a phasor model does not hold above {HIGHEST_HZ:g} Hz")
    with _solving(grid):
        present = seen.present
        found = map_on_threads(
            lambda at: match_responses(present, seen.readings[at], seen.lines[at].s, not natural), slow
        )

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


def network_opinion(seen: Observation, localizer: Path) -> Opinion:
    """LCGS-Net's, on the strongest line."""
    with _solving(seen.grid), _asking_localizer():
        verdict = judge_phasors(localizer, seen.grid, seen.readings[0], seen.lines[0].s, lambda: seen.present)
    # The kind of a natural event's source is poor damping, whichever control it acts through.
    return _network_opinion(verdict._replace(kinds={}) if seen.natural else verdict)


def wideband_opinion(grid: Grid, meters: Meters, sidebands: Sidebands, localizer: Path | None) -> Opinion:
    """LCGS-Net's, on waveforms."""
    with _asking_localizer():
        return _network_opinion(judge_sidebands(localizer, grid, meters, sidebands))


@contextmanager
def _asking_localizer() -> Iterator[None]:
    try:
        yield
    except Unusable:
        raise
    except InputError as error:
        raise Unusable(f"{error}. Choose another localizer (--localizer)", "localizer") from None


def _network_opinion(verdict: Verdict) -> Opinion:
    scores = {Place(bus): probability for bus, probability in verdict.probability.items()}
    first, second = sorted(scores, key=lambda place: -scores[place])[:2]
    active: tuple[Place, ...] = (first, second) if scores[second] > 0.5 else (first,)
    says = f"It gives {' and '.join(f'{place} a probability of {scores[place]:.0%}' for place in active)}."
    if verdict.nowhere > 0.5:
        active, says = (
            (),
            f"It finds that none of its candidates is the source, with a probability of {verdict.nowhere:.0%}.",
        )
    kinds = {Place(bus): kind for bus, kind in verdict.kinds.items()}
    return Opinion(says, scores, active, kinds, nowhere=verdict.nowhere, accuracies=verdict.accuracies)
