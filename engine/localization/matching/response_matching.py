"""Response matching: which sources, put into the grid model, best explain the metered phasors, errors allowed for."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import splu
from scipy.special import softmax

from engine.grids import Grid
from engine.grids.network import bus_jacobian
from engine.grids.response import USUAL_LOAD_EXPONENTS, balance_matrix
from engine.localization.matching.model_errors import Causes, ErrorModel
from engine.localization.matching.model_selection import WIDTH, Explanation, Search, fit_scales
from engine.localization.phasors import Reading, clearest_rows
from engine.threads import map_on_threads

MOST_READINGS = 320
# How many sources each search starts from.
ROUGHLY_TRIED, TRIED = 3, 8
# Errors are neither as independent nor as Gaussian as they are taken to be, so odds are flattened by this power.
TEMPER = 3.0
SECOND_SOURCE_ODDS = 0.01
# A plant that is unlike its model is a source if the difference supplies this share of all the energy that is lost.
FEEDING_SHARE = 0.2
# How far each group's variance may be fitted away from its stated one.
VARIANCE_BOUNDS = {"noise": (0.3, 1e3), "ambient": (1e-2, 1e3), "timing": (1e-3, 10.0), "rotors": (0.05, 3e3)}
USUAL_BOUNDS = (0.05, 20.0)
# The variances to start from if all machines are far off.
LOOSE = {"units": 10.0, "rotors": 300.0}
MACHINE_KINDS = ("governor", "exciter")


@dataclass(frozen=True)
class Match:
    # For each bus that could be one: the probability that it is a source, and of which kind most probably.
    probability: dict[int, float]
    kind: dict[int, str]
    # The sources of the best explanation, the main one first.
    sources: tuple[int, ...]
    # The plants that, in that explanation, behave unlike their models without being sources.
    odd_plants: tuple[int, ...]


def match_responses(grid: Grid, readings: dict[int, Reading], s: complex, forced: bool = True) -> Match:
    """Unless the oscillation is `forced`, the model's own modes may explain it with no source at all."""
    problem = _Problem(grid, readings, s, forced)
    # A rough first search gives the unmetered voltages and the errors' sizes that the second one needs.
    voltages = problem.first_voltages()
    rough = _Round(problem, voltages, problem.errors.ordinary(voltages, problem.phasors, problem.noise))
    best = rough.explain(ROUGHLY_TRIED, forced)[0]
    loose = rough.search.of(best.causes[:1]), np.array([LOOSE.get(name, 1.0) for name in rough.groups])
    refined = map_on_threads(lambda start: rough.refine(*start, forced), [(best, np.ones(len(rough.groups))), loose])
    attempt, explanations = refined[0]
    if sum(attempt.kinds[cause] in (*MACHINE_KINDS, "plant") for cause in explanations[0].causes) > 1:
        # Several machines seem to misbehave. It may be that all of the model's machines are far off instead.
        attempt, explanations = max(refined, key=lambda found: found[1][0].log_evidence)

    feeding = problem.feeding_buses(attempt.voltages(explanations[0], np.ones(1)))
    found = [attempt.sources_in(explanation, feeding) for explanation in explanations]
    odds: defaultdict[int, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for sources, weight in zip(found, softmax([item.log_evidence / TEMPER for item in explanations]), strict=True):
        for bus, kind in sources.items():
            odds[bus][kind] += float(weight)
    plants = [int(attempt.buses[cause]) for cause in explanations[0].causes if attempt.kinds[cause] == "plant"]
    return Match(
        probability={bus: sum(kinds.values()) for bus, kinds in odds.items()},
        kind={bus: max(kinds, key=kinds.__getitem__) for bus, kinds in odds.items()},
        sources=tuple(found[0]),
        odd_plants=tuple(bus for bus in plants if bus not in found[0]),
    )


class _Problem:
    """The measurements, scaled to about 1 for each quantity, and how anything in the grid reaches them."""

    def __init__(self, grid: Grid, readings: dict[int, Reading], s: complex, forced: bool) -> None:
        buses, rows = len(grid.buses), clearest_rows(readings, MOST_READINGS)
        self.grid, self.errors = grid, ErrorModel(grid, s, rows)
        self.phasors = np.array([readings[row].phasor for row in rows])
        quantity = np.digitize(rows, [buses, 2 * buses])
        self.typical = np.sqrt(
            np.bincount(quantity, abs(self.phasors) ** 2)[quantity] / np.bincount(quantity)[quantity]
        )
        self.typical += 1e-12
        self.noise = np.hypot([readings[row].noise for row in rows], 1e-3 * self.typical)
        self.measured = _real(self.phasors / self.typical)

        self.matrix = balance_matrix(grid, self.errors.units, USUAL_LOAD_EXPONENTS)
        self.balance = splu(self.matrix)
        meters = sparse.vstack([sparse.eye_array(2 * buses), self.errors.flows], format="csr")[rows]
        self.transfer = self.balance.solve(meters.T.toarray() + 0j, "T").T / self.typical[:, None]
        # From the real, then the imaginary, part of a direction to the measurements; held transposed.
        effect = np.hstack([self.transfer, np.diag(1 / self.typical)])
        self.effect = np.ascontiguousarray(np.hstack([_real(effect), _real(1j * effect)]).T)
        self.sources = [self._no_larger_than_needed(causes) for causes in self.errors.sources(forced)]

    def effects(self, directions: sparse.sparray) -> np.ndarray:
        """What each direction does to the measurements, as rows."""
        return _real_rows(directions) @ self.effect

    def covariance(self, directions: sparse.sparray) -> np.ndarray:
        """That of the measurements, when each direction has a standard normal coefficient."""
        rows = _real_rows(directions)
        products, injections = (rows.T @ rows).tocsr(), 2 * len(self.grid.buses)
        # A false injection reaches every meter, but a false reading only its own.
        places = np.arange(len(self.effect)).reshape(2, -1)
        injected, misread = np.intersect1d(places[:, :injections], rows.indices), places[:, injections:].ravel()
        own = products[misread] @ self.effect / np.tile(self.typical, 2)[:, None]
        return self.effect[injected].T @ (products[injected] @ self.effect) + own

    def first_voltages(self) -> np.ndarray:
        """A guess at every bus's phasors: the least injection, anywhere, that fits."""
        room = np.tile(abs(self.grid.generation) + 0.2 * abs(self.grid.load) + 1e-3, 2)
        spread = (self.transfer * room) @ self.transfer.conj().T
        slack = (self.noise**2 + 1e-4 * abs(self.phasors) ** 2) / self.typical**2 * spread.diagonal().real.mean() / 100
        weights = np.linalg.solve(spread + np.diag(slack), self.phasors / self.typical)
        return self.balance.solve(room * (weights @ self.transfer.conj()))

    def feeding_buses(self, voltages: np.ndarray) -> np.ndarray:
        """Whether each bus, metered or not, sends out much energy that its model does not account for."""
        sent, unexpected = (
            ((matrix @ voltages) * voltages.conj()).imag.reshape(2, -1).sum(axis=0)
            for matrix in (bus_jacobian(self.grid), self.matrix)
        )
        return (sent > 0) & (unexpected > FEEDING_SHARE * -sent[sent < 0].sum())

    def _no_larger_than_needed(self, causes: Causes) -> Causes:
        reach = np.maximum(*(np.linalg.norm(self.effects(part), axis=1) for part in (causes.first, causes.second)))
        shrink = sparse.diags_array(1 / np.maximum(1, reach / np.linalg.norm(self.measured)))
        prior = causes.prior * SECOND_SOURCE_ODDS
        return replace(causes, first=causes.first @ shrink, second=causes.second @ shrink, prior=prior)


class _Round:
    """One search, given a guess at every bus's phasors and the groups of errors that are always there."""

    def __init__(self, problem: _Problem, voltages: np.ndarray, groups: dict[str, sparse.sparray]) -> None:
        self.problem, self.groups = problem, groups
        self.parts = np.empty((len(groups), len(problem.measured), len(problem.measured)))
        for part, directions in zip(self.parts, groups.values(), strict=True):
            part[:] = problem.covariance(directions)

        families = problem.sources + problem.errors.mistakes(voltages, problem.phasors)
        self.source_count = sum(len(causes.buses) for causes in problem.sources)
        self.kinds = np.repeat([causes.kind for causes in families], [len(causes.buses) for causes in families])
        self.buses = np.concatenate([causes.buses for causes in families])
        priors = np.concatenate([np.broadcast_to(causes.prior, len(causes.buses)) for causes in families])
        first, second = (sparse.hstack([getattr(causes, part) for causes in families]) for part in ("first", "second"))
        self.columns = sparse.hstack([first, 1j * first, second, 1j * second], format="csc")
        directions = _real_rows(self.columns)
        self.search = Search(problem.measured, self.parts.sum(axis=0), directions, problem.effect, np.log(priors))

    def explain(self, tried: int, forced: bool) -> list[Explanation]:
        """Explanations that start from the likeliest single sources, best first."""
        search = self.search
        # A line that is out can outweigh the source, and would favour the candidates beside it.
        first = search.complete(search.of([int(search.gains(search.empty)[: self.source_count].argmax())]))
        network = search.of([cause for cause in first.causes if self.buses[cause] < 0])
        starts: dict[tuple[int, str], int] = {}
        for cause in np.argsort(-search.gains(network)[: self.source_count]).tolist():
            # Machines at one bus act almost alike, so the best of each kind speaks for them.
            starts.setdefault((self.buses[cause], self.kinds[cause]), cause)
        explanations = [first, *(search.complete(search.of([cause])) for cause in list(starts.values())[:tried])]
        if not forced:
            # A first source is charged the odds of a second, so having none is charged them too.
            explanations.append(
                search.complete(
                    replace(search.empty, log_evidence=search.empty.log_evidence + np.log(SECOND_SOURCE_ODDS))
                )
            )
        distinct = {frozenset(item.causes): item for item in reversed(explanations)}
        return sorted(distinct.values(), key=lambda item: -item.log_evidence)

    def refine(self, explanation: Explanation, scales: np.ndarray, forced: bool) -> tuple["_Round", list[Explanation]]:
        """A full search, with the errors' sizes and the voltages that suit this explanation."""
        problem, effects = self.problem, self.problem.effects(self._columns_of(explanation))
        bounds = np.array([VARIANCE_BOUNDS.get(name, USUAL_BOUNDS) for name in self.groups]).T
        scales = fit_scales(problem.measured, effects.T @ effects, self.parts, scales, bounds)
        voltages = self.voltages(explanation, scales)
        groups = problem.errors.ordinary(voltages, problem.phasors, problem.noise).values()
        # Their sizes are settled now, and the covariance of one group takes less work than that of many.
        merged = sparse.hstack([np.sqrt(scale) * group for scale, group in zip(scales, groups, strict=True)], "csc")
        refined = _Round(problem, voltages, {"all": merged})
        return refined, refined.explain(TRIED, forced)

    def voltages(self, explanation: Explanation, scales: np.ndarray) -> np.ndarray:
        """Every bus's likeliest phasors, if the explanation is true."""
        problem, columns = self.problem, self._columns_of(explanation)
        effects = problem.effects(columns)
        covariance = effects.T @ effects + np.tensordot(scales, self.parts, 1)
        real, imaginary = np.split(problem.effect @ cho_solve(cho_factor(covariance), problem.measured), 2)
        scaled = [(1.0, columns), *zip(scales, self.groups.values(), strict=True)]
        injected = np.sum([scale * (group @ ((real - 1j * imaginary) @ group).real) for scale, group in scaled], axis=0)
        return problem.balance.solve(injected[: 2 * len(problem.grid.buses)])

    def _columns_of(self, explanation: Explanation) -> sparse.sparray:
        return self.columns[:, np.arange(self.columns.shape[1]).reshape(WIDTH, -1)[:, explanation.causes].ravel()]

    def sources_in(self, explanation: Explanation, feeding: np.ndarray) -> dict[int, str]:
        """Buses and kinds, starting with the source that would be missed most."""
        causes = explanation.causes
        without = {
            cause: self.search.of([other for other in causes if other != cause])
            for cause in causes
            if cause < self.source_count or (self.kinds[cause] == "plant" and feeding[self.buses[cause]])
        }
        kinds: dict[int, str] = {}
        for cause in sorted(without, key=lambda cause: without[cause].log_evidence + self.search.log_prior[cause]):
            bus = int(self.buses[cause])
            # A feeding plant takes the kind of the source at its bus, or of the one that could best stand in for it.
            here = np.flatnonzero(self.buses[: self.source_count] == bus)
            named = [other for other in (cause, *causes) if other in here]
            stand_in = named[0] if named else here[self.search.gains(without[cause])[here].argmax()]
            kinds.setdefault(bus, str(self.kinds[stand_in]))
        return kinds


def _real(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values.real, values.imag])


def _real_rows(directions: sparse.sparray) -> sparse.csr_array:
    rows = sparse.hstack([directions.real.T, directions.imag.T], format="csr")
    rows.eliminate_zeros()
    return rows
