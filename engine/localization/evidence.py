"""Bayesian choice of the few causes that best explain a vector of measurements, beside Gaussian errors.

A cause is up to `WIDTH` directions, each with a standard normal coefficient. Adding one is a small update of the
covariance, so every cause's evidence is known in closed form. The errors' overall size is integrated out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

WIDTH = 4
MOST_CAUSES = 8
# How many measurements' worth of belief there is in the errors' stated size.
PRIOR_MEASUREMENTS = 20


@dataclass(frozen=True)
class Explanation:
    causes: tuple[int, ...]
    log_evidence: float
    # The measurements' squared length, and every cause's overlap with them and with itself, given `causes`.
    misfit: float
    overlap: np.ndarray
    gram: np.ndarray
    # What `causes` have taken out of the inverse covariance: all directions by a few columns.
    taken: np.ndarray


class Search:
    def __init__(
        self,
        measured: np.ndarray,
        covariance: np.ndarray,
        directions: sparse.csr_array,
        effects: np.ndarray,
        log_prior: np.ndarray,
    ) -> None:
        """`directions @ effects` has `WIDTH` rows for each cause, some perhaps zero, in the measurements' space."""
        root = linalg.cholesky(covariance, lower=True, check_finite=False)
        self.directions = directions
        self.effects = linalg.solve_triangular(root, effects.T, lower=True, check_finite=False).T
        self.log_prior, self.count = log_prior, len(measured) + PRIOR_MEASUREMENTS
        self.products: dict[int, np.ndarray] = {}
        white = linalg.solve_triangular(root, measured, lower=True)
        self.blocks = blocks = (directions @ self.effects).reshape(-1, WIDTH, len(measured))
        misfit, nothing = PRIOR_MEASUREMENTS + white @ white, np.zeros((directions.shape[0], 0))
        density = -np.log(root.diagonal()).sum() - self.count / 2 * np.log(misfit)
        self.empty = Explanation((), density, misfit, blocks @ white, blocks @ blocks.mT + np.eye(WIDTH), nothing)

    def gains(self, given: Explanation) -> np.ndarray:
        """The change in log posterior odds from adding each cause."""
        roots = np.linalg.cholesky(given.gram)
        explained = (np.linalg.solve(roots, given.overlap[..., None]) ** 2).sum(axis=(1, 2))
        occam = np.log(np.linalg.diagonal(roots)).sum(axis=1)
        gains = self.log_prior - occam - self.count / 2 * np.log1p(-np.minimum(explained / given.misfit, 1 - 1e-12))
        gains[list(given.causes)] = -np.inf
        return gains

    def add(self, given: Explanation, cause: int) -> Explanation:
        own = slice(cause * WIDTH, (cause + 1) * WIDTH)
        if cause not in self.products:
            self.products[cause] = self.directions @ (self.effects @ self.blocks[cause].T)
        inverse_root = np.linalg.inv(np.linalg.cholesky(given.gram[cause]))
        shared = (self.products[cause] - given.taken @ given.taken[own].T) @ inverse_root.T
        explained, blocks = inverse_root @ given.overlap[cause], shared.reshape(-1, WIDTH, WIDTH)
        misfit = given.misfit - explained @ explained
        gain = (
            self.log_prior[cause]
            + np.log(inverse_root.diagonal()).sum()
            + self.count / 2 * np.log(given.misfit / misfit)
        )
        return Explanation(
            (*given.causes, cause),
            given.log_evidence + gain,
            misfit,
            given.overlap - blocks @ explained,
            given.gram - blocks @ blocks.mT,
            np.hstack([given.taken, shared]),
        )

    def of(self, causes: Sequence[int]) -> Explanation:
        explanation = self.empty
        for cause in causes:
            explanation = self.add(explanation, cause)
        return explanation

    def complete(self, explanation: Explanation) -> Explanation:
        """Add causes for as long as the evidence grows."""
        while len(explanation.causes) < MOST_CAUSES and (gains := self.gains(explanation)).max() > 0:
            explanation = self.add(explanation, int(gains.argmax()))
        return explanation


def fit_scales(
    measured: np.ndarray, fixed: np.ndarray, parts: np.ndarray, scales: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """MacKay's updates of the variance of each part of a covariance, toward the greatest evidence."""
    for _ in range(2):
        inverse = linalg.inv(fixed + np.tensordot(scales, parts, 1), check_finite=False, assume_a="pos")
        weights = inverse @ measured
        scales = np.clip(scales * (parts @ weights @ weights) / (np.tensordot(parts, inverse) + 1e-300), *bounds)
    return scales
