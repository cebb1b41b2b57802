"""The fitted steps after the features, as plain arrays, so that they are stored and applied without scikit-learn."""

from dataclasses import dataclass

import numpy as np

# Standardized features are held within this, so that one wild value cannot outweigh the rest.
FEATURE_LIMIT = 8.0


@dataclass(frozen=True)
class Projection:
    """Standardization, then PCA."""

    mean: np.ndarray
    scale: np.ndarray
    # Features by components.
    axes: np.ndarray

    def standardized(self, features: np.ndarray) -> np.ndarray:
        return np.clip((features - self.mean) / self.scale, -FEATURE_LIMIT, FEATURE_LIMIT)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.standardized(features) @ self.axes


@dataclass(frozen=True)
class Svm:
    support: np.ndarray
    # Positive for the forced support vectors.
    weights: np.ndarray
    bias: np.ndarray
    gamma: np.ndarray
    penalty: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The decision value, which is positive for forced."""
        blocks = (points[start : start + 32].astype(np.float32) for start in range(0, len(points), 32))
        # The terms nearly cancel, so they are summed in double precision.
        weights = self.weights.astype(float)
        sums = [rbf_kernel(block, self.support, float(self.gamma)) @ weights for block in blocks]
        return np.concatenate(sums) + self.bias


def rbf_kernel(left: np.ndarray, right: np.ndarray, gamma: float) -> np.ndarray:
    exponent = (2 * gamma * left) @ right.T
    exponent -= gamma * np.vecdot(left, left)[:, None]
    exponent -= gamma * np.vecdot(right, right)
    # Subnormal results are very slow to compute with.
    return np.exp(np.maximum(exponent, -60, out=exponent), out=exponent)
