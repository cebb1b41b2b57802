"""Response matching: which source, put into the grid model, best explains the metered phasors, errors allowed for."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import softmax

from engine.grids import Grid
from engine.grids.network import bus_jacobian
from engine.grids.response import USUAL_LOAD_EXPONENTS, balance_matrix
from engine.localization.evidence import WIDTH, Explanation, Search, fit_scales
from engine.localization.model_errors import Causes, ErrorModel
from engine.localization.phasors import Reading

MOST_READINGS = 400
# Rounds in which the unmetered voltages and the errors' sizes are estimated anew, and the sources tried in each.
TRIED = (3, 10)
# Errors are neither as independent nor as Gaussian as they are taken to be, so odds are flattened by this power.
TEMPER = 3.0
SECOND_SOURCE_ODDS = 0.01
# How far each group's variance may be fitted away from its stated one.
VARIANCE_BOUNDS = {"noise": (0.3, 1e3), "ambient": (1e-2, 1e3)}
USUAL_BOUNDS = (0.05, 20.0)


@dataclass(frozen=True)
class Match:
    # For each bus that could be one: the probability that it is a source, and of which kind most probably.
    probability: dict[int, float]
    kind: dict[int, str]
    # The sources of the best explanation, the main one first.
    sources: tuple[int, ...]
    # Plants that, in that explanation, feed the oscillation although they are not forced.
    feeding: tuple[int, ...]


def match_responses(grid: Grid, readings: dict[int, Reading], s: complex) -> Match:
    fit = _Fit(grid, readings, s)
    for tried in TRIED:
        explanations = fit.explain(tried)
        fit.learn(explanations[0])

    odds: defaultdict[int, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    weights = softmax([explanation.log_evidence / TEMPER for explanation in explanations])
    for explanation, weight in zip(explanations, weights, strict=True):
        for bus, kind in fit.sources_in(explanation).items():
            odds[bus][kind] += float(weight)
    sources = tuple(fit.sources_in(explanations[0]))
    energy = fit.energy()
    suspects = [int(fit.buses[cause]) for cause in explanations[0].causes if fit.kinds[cause] == "plant"]
    return Match(
        probability={bus: sum(kinds.values()) for bus, kinds in odds.items()},
        kind={bus: max(kinds, key=kinds.__getitem__) for bus, kinds in odds.items()},
        sources=sources,
        feeding=tuple(bus for bus in suspects if bus not in sources and energy[bus] > 0.2 * energy.max()),
    )


class _Fit:
    """Measurements are scaled to about 1 for each quantity, and held as real parts above imaginary parts."""

    def __init__(self, grid: Grid, readings: dict[int, Reading], s: complex) -> None:
        buses = len(grid.buses)
        clearest = sorted(readings, key=lambda row: -abs(readings[row].phasor) / (readings[row].noise + 1e-30))
        rows = np.sort(clearest[:MOST_READINGS])
        self.grid, self.errors = grid, ErrorModel(grid, s, rows)
        self.phasors = np.array([readings[row].phasor for row in rows])
        quantity = np.digitize(rows, [buses, 2 * buses])
        typical = np.array([np.sqrt(np.mean(abs(self.phasors[quantity == which]) ** 2)) for which in quantity]) + 1e-12
        self.noise = np.hypot([readings[row].noise for row in rows], 1e-3 * typical)
        self.measured = _real(self.phasors / typical)

        self.balance = splu(balance_matrix(grid, self.errors.units, USUAL_LOAD_EXPONENTS))
        meters = sparse.vstack([sparse.eye_array(2 * buses), self.errors.flows], format="csr")[rows]
        transfer = self.balance.solve(meters.T.toarray() + 0j, "T").T
        # From a direction of the error model to the scaled measurements.
        self.effect = np.asfortranarray(np.hstack([transfer, np.eye(len(rows))]) / typical[:, None])

        # No source needs to be larger than what would explain the whole of the measurements.
        self.sources = []
        for causes in self.errors.sources():
            reach = np.linalg.norm(self.effect @ sparse.hstack([causes.first, causes.second]), axis=0).reshape(2, -1)
            shrink = sparse.diags_array(1 / np.maximum(1, reach.max(axis=0) / np.linalg.norm(self.measured)))
            self.sources.append(
                Causes(causes.kind, causes.buses, causes.first @ shrink, causes.second @ shrink, causes.prior)
            )
        self.source_count = sum(len(causes.buses) for causes in self.sources)

        # A first guess at the unmetered voltages: the least injection, anywhere, that fits.
        room = np.tile(abs(grid.generation) + 0.2 * abs(grid.load) + 1e-3, 2)
        scaled = transfer / typical[:, None]
        spread = (scaled * room) @ scaled.conj().T
        slack = np.diag((self.noise / typical) ** 2 + 1e-4 * abs(self.phasors / typical) ** 2)
        weights = np.linalg.solve(spread / spread.trace().real * 100 * len(rows) + slack, self.phasors / typical)
        self.voltages = self.balance.solve(room * (weights @ scaled.conj())) / spread.trace().real * 100 * len(rows)
        self.scales: np.ndarray | None = None

    def explain(self, tried: int) -> list[Explanation]:
        """Explanations that start from the likeliest single sources, best first."""
        self.groups = self.errors.ordinary(self.voltages, self.phasors, self.noise)
        effects = (_real(self.effect @ columns[:, abs(columns).sum(axis=0) > 0]) for columns in self.groups.values())
        self.parts = [effect @ effect.T for effect in effects]
        if self.scales is None:
            self.scales = np.ones(len(self.parts))

        families = self.sources + self.errors.mistakes(self.voltages, self.phasors)
        self.kinds = np.concatenate([[causes.kind] * len(causes.buses) for causes in families])
        self.buses = np.concatenate([causes.buses for causes in families])
        priors = np.concatenate([np.broadcast_to(causes.prior, len(causes.buses)) for causes in families])
        first, second = (sparse.hstack([getattr(causes, part) for causes in families]) for part in ("first", "second"))
        by_cause = np.arange(WIDTH * len(priors)).reshape(WIDTH, -1).T.ravel()
        self.columns = sparse.hstack([first, 1j * first, second, 1j * second], format="csc")[:, by_cause]
        # A first source is wanted far more than this, so the factor only tells against a second.
        priors[: self.source_count] *= SECOND_SOURCE_ODDS
        covariance = sum(scale * part for scale, part in zip(self.scales, self.parts, strict=True))
        self.search = search = Search(self.measured, covariance, _real(self.effect @ self.columns), np.log(priors))

        alone = np.argsort(-search.gains(search.empty)[: self.source_count])
        # Machines at one bus act almost alike, so the best of each kind speaks for them.
        starts = {(self.buses[cause], self.kinds[cause]): int(cause) for cause in alone[::-1]}
        order = sorted(starts.values(), key=alone.tolist().index)
        explanations = [search.complete(search.add(search.empty, cause)) for cause in order[:tried]]
        found = {frozenset(item.causes): item for item in [*explanations, search.complete(search.empty)]}
        return sorted(found.values(), key=lambda item: -item.log_evidence)

    def learn(self, explanation: Explanation) -> None:
        """Take the explanation as true, and estimate the errors' sizes and every bus's voltage under it."""
        assert self.scales is not None
        columns = self.columns[:, (WIDTH * np.array(explanation.causes, int)[:, None] + np.arange(WIDTH)).ravel()]
        effects = _real(self.effect @ columns)
        bounds = np.array([VARIANCE_BOUNDS.get(name, USUAL_BOUNDS) for name in self.groups]).T
        self.scales, weights = fit_scales(self.measured, effects @ effects.T, self.parts, self.scales, bounds)
        real, imaginary = np.split(weights, 2)
        pull = (real - 1j * imaginary) @ self.effect
        scaled = [(1.0, columns), *zip(self.scales, self.groups.values(), strict=True)]
        injected = sum(scale * group @ (pull @ group).real for scale, group in scaled)
        self.voltages = self.balance.solve(injected[: 2 * len(self.grid.buses)])

    def sources_in(self, explanation: Explanation) -> dict[int, str]:
        """Buses and kinds, starting with the source that would be missed most."""
        causes = explanation.causes
        sources = [cause for cause in causes if cause < self.source_count]
        if len(sources) > 1:
            sources.sort(key=lambda cause: self.search.of(tuple(set(causes) - {cause})).log_evidence)
        kinds: dict[int, str] = {}
        for cause in sources:
            kinds.setdefault(int(self.buses[cause]), str(self.kinds[cause]))
        return kinds

    def energy(self) -> np.ndarray:
        """The oscillation energy that each bus sends into the network, metered or not."""
        work = (bus_jacobian(self.grid) @ self.voltages) * self.voltages.conj()
        return work.imag.reshape(2, -1).sum(axis=0)


def _real(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values.real, values.imag])
