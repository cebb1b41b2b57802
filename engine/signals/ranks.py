"""Medians and quantiles of finite values, as NumPy defines them.

A diagnosis takes a hundred of them from short arrays, where sorting is several times as quick as NumPy's own.
"""

from typing import Any

import numpy as np


def quantile(values: np.ndarray, share: float) -> Any:
    """Along the last axis, which must not be empty."""
    ordered, place = np.sort(values), float(share) * (values.shape[-1] - 1)
    below = int(place)
    low, high = ordered[..., below], ordered[..., min(below + 1, values.shape[-1] - 1)]
    return low + (high - low) * (place - below)


def median(values: np.ndarray) -> Any:
    return quantile(values, 0.5)
