"""A trained `PmuNet` in NumPy, since importing torch takes longer than a diagnosis. A test holds the two equal."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from engine.localization.lcgs.pmu.fits import Shortlists
from engine.localization.lcgs.settings import FIXED_GATES, Architecture


def place_probabilities(weights: Mapping[str, np.ndarray], architecture: Architecture, lists: Shortlists) -> np.ndarray:
    """For the first of `lists`: its places, and one more for none of them, by the main source and a second."""

    def linear(name: str, x: np.ndarray) -> np.ndarray:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    buses, fixed_gate = lists.buses[0], FIXED_GATES[architecture.variant]
    adjacency = sparse.csr_array((lists.weights[0], lists.links[0].T), shape=(len(buses), len(buses)))
    x = linear("encoder", (lists.features[0] - weights["mean"]) / weights["spread"]) + weights["identity"][buses] / 10
    for block in (f"blocks.{number}" for number in range(1 + architecture.head_blocks)):
        own = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
        pooled = softmax(linear(f"{block}.attention", own)).T @ own
        spread = own + adjacency @ own
        smooth = _silu(linear(f"{block}.branches.smooth", adjacency @ spread))
        contrast = _silu(linear(f"{block}.branches.contrast", spread - adjacency @ spread))
        gate = expit(linear(f"{block}.branches.gate", np.hstack([smooth, contrast])))
        near = smooth + (gate if fixed_gate is None else fixed_gate) * (contrast - smooth)
        x += linear(f"{block}.narrow", _silu(linear(f"{block}.widen", own) + linear(f"{block}.context", pooled) + near))
    return softmax(np.vstack([linear("decide", x) + weights["bias"][buses], linear("nowhere", pooled)]), axis=0)


def _silu(x: np.ndarray) -> np.ndarray:
    return x * expit(x)
