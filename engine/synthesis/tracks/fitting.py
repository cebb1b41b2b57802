"""Least-squares fits of one waveform model to many windows at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy import fft

from engine.synthesis.tracks.waveform import Kind, Term, Waveform

# Single precision cannot fit more closely than this share of a window's energy.
_EXACT = 1e-8


def prior_weights(waveform: Waveform) -> np.ndarray:
    """Weak priors, as inverse variances, that hold a value still where a window says nothing about it."""

    def spread(term: Term) -> float:
        if term.kind in (Kind.AMPLITUDE, Kind.PHASE):
            return 30.0 if term.order < 2 else 0.5
        return np.inf if term.kind in (Kind.BASELINE, Kind.PATTERN) else 1.0

    return np.array([spread(term) for term in waveform.terms]) ** -2.0


def normal_matrix(jacobian: np.ndarray, weights: np.ndarray, noise_variance: np.ndarray) -> np.ndarray:
    """Each window's Gauss-Newton matrix, with priors."""
    matrix = (jacobian @ jacobian.transpose(0, 2, 1)).astype(float)
    diagonal = np.arange(len(weights))
    matrix[:, diagonal, diagonal] *= 1 + 1e-6
    matrix[:, diagonal, diagonal] += noise_variance[:, None] * weights + 1e-30
    return matrix


@dataclass(frozen=True)
class Fit:
    windows: np.ndarray
    waveform: Waveform
    # Windows by terms: the fitted values, and the centres of their priors.
    values: np.ndarray
    centres: np.ndarray

    @cached_property
    def residual(self) -> np.ndarray:
        return self.windows - self.waveform.render(self.values).windows

    def with_terms(self, starts: dict[Term, np.ndarray | float]) -> Self:
        added = np.column_stack([np.broadcast_to(start, len(self.windows)) for start in starts.values()])
        return replace(
            self,
            waveform=replace(self.waveform, terms=(*self.waveform.terms, *starts)),
            values=np.hstack([self.values, added]),
            centres=np.hstack([self.centres, added]),
        )

    def without(self, terms: set[Term]) -> Self:
        kept = {column: term for column, term in enumerate(self.waveform.terms) if term not in terms}
        waveform = replace(self.waveform, terms=tuple(kept.values()))
        return replace(self, waveform=waveform, values=self.values[:, [*kept]], centres=self.centres[:, [*kept]])

    def choose(self, keep: np.ndarray, other: Self) -> Self:
        """This fit for the windows to keep, and another of the same model for the rest."""
        values = np.where(keep[:, None], self.values, other.values)
        return replace(self, values=values, centres=np.where(keep[:, None], self.centres, other.centres))

    def with_values(self, columns: list[int], given: np.ndarray) -> Self:
        values, centres = self.values.copy(), self.centres.copy()
        values[:, columns] = centres[:, columns] = given
        return replace(self, values=values, centres=centres)

    def refined(self, steps: int, held: Sequence[int] = ()) -> Self:
        """Levenberg-Marquardt. Each window keeps its own damping, and stops when it has converged.

        The `held` columns stay at their centres.
        """
        weights, samples = prior_weights(self.waveform), self.waveform.samples
        weights[list(held)] = 1e8
        floor = _EXACT * self.windows.var(axis=1)
        diagonal = np.arange(len(weights))

        def linearize(rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            rendered = self.waveform.render(values)
            residual, pull = self.windows[rows] - rendered.windows, values - self.centres[rows]
            variance = np.mean(np.square(residual, dtype=float), axis=1) + floor[rows]
            gradient = (rendered.jacobian @ residual[:, :, None])[:, :, 0] - variance[:, None] * weights * pull
            cost = samples * np.log(variance) + pull**2 @ weights
            return cost, gradient, normal_matrix(rendered.jacobian, weights, variance)

        values, rows = self.values.copy(), np.arange(len(self.values))
        damping = np.full(len(values), 1e-4)
        with np.errstate(over="ignore", invalid="ignore"):
            cost, gradient, matrix = linearize(rows, values)
            for _ in range(steps):
                damped = matrix[rows]
                damped[:, diagonal, diagonal] *= 1 + damping[rows, None]
                trial = values[rows] + np.linalg.solve(damped, gradient[rows, :, None])[:, :, 0]
                new_cost, new_gradient, new_matrix = linearize(rows, trial)
                gain = cost[rows] - new_cost
                better = (gain > 0) & np.isfinite(new_matrix).all(axis=(1, 2))
                kept = rows[better]
                values[kept], cost[kept] = trial[better], new_cost[better]
                gradient[kept], matrix[kept] = new_gradient[better], new_matrix[better]
                damping[rows] *= np.where(better, 0.1, 50)
                rows = rows[~(abs(gain) < 0.1)]
                if not len(rows):
                    break
        return replace(self, values=values)

    @cached_property
    def misfit(self) -> np.ndarray:
        """Minus twice the log-likelihood of each window, with the residual taken as coloured noise.

        Allowing for colour keeps slow noise from being taken for further modes and trends.
        """
        power = fft.dct(self.residual.astype(float), norm="ortho") ** 2 + _EXACT * self.windows.var(axis=1)[:, None]
        weights = _whitenings(power.shape[1])
        whitening = weights[np.argmin(weights @ np.mean(power / power.mean(axis=1)[:, None], axis=0))]
        return len(whitening) * np.log(power @ whitening)


@cache
def _whitenings(samples: int) -> np.ndarray:
    """Inverse spectra of white noise plus slow noise, in many mixes, each with a geometric mean of 1."""
    corner, strength = np.geomspace(0.003, 1, 16)[:, None, None], np.geomspace(0.01, 1e6, 50)[:, None]
    frequency = np.sin(np.pi / 2 * np.arange(samples) / samples)
    logs = -np.log1p(strength / (1 + (frequency / corner) ** 2)).reshape(-1, samples)
    return np.exp(logs - logs.mean(axis=1, keepdims=True))
