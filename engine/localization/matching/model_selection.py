"""Bayesian choice of the few causes that best explain a vector of measurements, beside Gaussian errors.

A cause is up to `WIDTH` directions, each with a standard normal coefficient. Adding one is a small update of the
covariance, so every cause's evidence is known in closed form. The errors' overall size is integrated out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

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
    # Causes run along the last axis, so that arithmetic on all of their small matrices is a few long operations.
    misfit: float
    overlap: np.ndarray
    gram: np.ndarray
    # What `causes` have taken out of the inverse covariance: a few rows by `WIDTH` by causes.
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
        """`directions @ effects` holds every cause's first direction, then its second, and so on up to `WIDTH`.

        They lie in the measurements' space, and some may be zero.
        """
        root = linalg.cholesky(covariance, lower=True, check_finite=False)
        white = linalg.solve_triangular(root, measured, lower=True, check_finite=False)
        effects = np.ascontiguousarray(linalg.solve_triangular(root, effects.T, lower=True, check_finite=False).T)
        self.log_prior, self._count = log_prior, len(measured) + PRIOR_MEASUREMENTS
        self._directions, self._effects = directions, effects
        self._white_directions = blocks = (directions @ effects).reshape(WIDTH, len(log_prior), -1)
        self._products: dict[int, np.ndarray] = {}

        misfit, gram = PRIOR_MEASUREMENTS + white @ white, np.vecdot(blocks[:, None], blocks) + np.eye(WIDTH)[..., None]
        density = -np.log(root.diagonal()).sum() - self._count / 2 * np.log(misfit)
        self.empty = Explanation((), density, misfit, blocks @ white, gram, np.zeros((0, *gram.shape[1:])))

    def gains(self, given: Explanation) -> np.ndarray:
        """The change in log posterior odds from adding each cause."""
        gram, overlap, explained, determinant = given.gram, given.overlap, 0.0, 1.0
        # Gaussian elimination, of every cause's matrix at once.
        for _ in range(WIDTH):
            pivot, multiples = gram[0, 0], gram[1:, 0] / gram[0, 0]
            explained, determinant = explained + overlap[0] ** 2 / pivot, determinant * pivot
            gram, overlap = gram[1:, 1:] - multiples[:, None] * gram[0, 1:], overlap[1:] - multiples * overlap[0]
        left = np.maximum(1 - explained / given.misfit, 1e-12)
        gains = self.log_prior - np.log(determinant) / 2 - self._count / 2 * np.log(left)
        gains[list(given.causes)] = -np.inf
        return gains

    def add(self, given: Explanation, cause: int) -> Explanation:
        inverse_root = np.linalg.inv(np.linalg.cholesky(given.gram[..., cause]))
        already = np.tensordot(given.taken[..., cause].T, given.taken, 1)
        shared = np.tensordot(inverse_root, self._products_with(cause) - already, 1)
        explained = inverse_root @ given.overlap[:, cause]
        misfit = given.misfit - explained @ explained
        gain = np.log(inverse_root.diagonal()).sum() + self._count / 2 * np.log(given.misfit / misfit)
        return Explanation(
            (*given.causes, cause),
            given.log_evidence + self.log_prior[cause] + gain,
            misfit,
            given.overlap - np.tensordot(explained, shared, 1),
            given.gram - np.einsum("kic,kjc->ijc", shared, shared),
            np.concatenate([given.taken, shared]),
        )

    def of(self, causes: Sequence[int]) -> Explanation:
        return reduce(self.add, causes, self.empty)

    def complete(self, explanation: Explanation) -> Explanation:
        """Add causes for as long as the evidence grows."""
        while len(explanation.causes) < MOST_CAUSES and (gains := self.gains(explanation)).max() > 0:
            explanation = self.add(explanation, int(gains.argmax()))
        return explanation

    def _products_with(self, cause: int) -> np.ndarray:
        """The inner products of this cause's directions with every cause's."""
        if cause not in self._products:
            products = self._directions @ (self._effects @ self._white_directions[:, cause].T)
            self._products[cause] = products.T.reshape(WIDTH, WIDTH, -1).copy()
        return self._products[cause]


def fit_scales(
    measured: np.ndarray, fixed: np.ndarray, parts: np.ndarray, scales: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """MacKay's updates of the variance of each part of a covariance, toward the greatest evidence."""
    for _ in range(2):
        inverse = linalg.inv(fixed + np.tensordot(scales, parts, 1), check_finite=False, assume_a="pos")
        weights = inverse @ measured
        scales = np.clip(scales * (parts @ weights @ weights) / (np.tensordot(parts, inverse) + 1e-300), *bounds)
    return scales
