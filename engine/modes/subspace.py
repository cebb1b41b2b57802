"""Stochastic subspace identification by canonical variate analysis (CVA), with jackknife errors.

The state is whatever in the recent past foretells the near future, and the modes are the poles that carry it on.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg

# Past and future each hold about this many values: more lags for fewer signals.
STACKED_VALUES = 96
FEWEST_LAGS, MOST_LAGS = 12, 32
# The errors come from leaving out each of this many stretches in turn.
JACKKNIFE_BLOCKS = 10
# A state counts if its canonical correlation is this many times the largest that noise alone would give.
CORRELATION_MARGIN = 1.1
# Keeps a covariance invertible where a band of frequencies is empty.
_RIDGE = 1e-7


@dataclass(frozen=True)
class Poles:
    """One of each conjugate pair."""

    # Continuous-time poles, in 1/s.
    values: np.ndarray
    # The standard error of each one's decay rate, in 1/s.
    decay_error: np.ndarray
    # Signals by poles: each mode's complex amplitude.
    shapes: np.ndarray


def identify(signals: np.ndarray, weight: np.ndarray, rate_hz: float) -> Poles:
    """The oscillating poles of `signals` (signals by samples), which were multiplied by `weight`, from 0 to 1."""
    count = len(signals)
    lags = int(np.clip(STACKED_VALUES // count, FEWEST_LAGS, MOST_LAGS))
    products = _snippet_products(signals, weight, 2 * lags + 1)
    whole = products.sum(axis=0)
    samples = (weight**2).sum() ** 2 / (weight**4).sum()
    noise_correlation = 2 * np.sqrt(count * lags / samples)
    transition, outputs, correlations = _realization(whole, count)
    order = int(np.count_nonzero(correlations > CORRELATION_MARGIN * noise_correlation))
    roots, vectors = np.linalg.eig(transition[:order, :order])
    kept = roots.imag > 0
    shapes = outputs[:, :order] @ vectors[:, kept]
    values = np.log(roots[kept].astype(complex)) * rate_hz
    if not kept.any():
        return Poles(values, np.empty(0), shapes)

    decays = []
    for left_out in products:
        again = np.linalg.eigvals(_realization(whole - left_out, count)[0][:order, :order])
        decays.append(-np.log(abs(again[abs(again - roots[kept, None]).argmin(axis=1)])) * rate_hz)
    return Poles(values, np.sqrt((JACKKNIFE_BLOCKS - 1) * np.var(decays, axis=0)), shapes)


def _snippet_products(signals: np.ndarray, weight: np.ndarray, length: int) -> np.ndarray:
    """For each block, the Gram matrix of its snippets of `length` samples. Blocks hold equal shares of the weight."""
    snippets = sliding_window_view(signals.T.ravel(), length * len(signals))[:: len(signals)]
    share = np.cumsum(weight[length // 2 :][: len(snippets)] ** 2)
    edges = np.searchsorted(share, np.linspace(0, share[-1], JACKKNIFE_BLOCKS + 1)[1:-1])
    return np.array([block.T @ block for block in map(np.ascontiguousarray, np.split(snippets, edges))])


def _realization(products: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The states' transition and output matrices, and their correlations with the future, the largest first."""
    products = products + _RIDGE * np.diag(products.diagonal())
    size = (len(products) - count) // 2
    past, hankel, shifted = products[:size, :size], products[size:-count, :size], products[size + count :, :size]
    future = linalg.cholesky(products[size:-count, size:-count], lower=True)
    foretold = linalg.solve_triangular(future, hankel, lower=True)
    squares, states = linalg.eigh(foretold.T @ foretold, past)
    squares, states = squares[::-1].clip(_RIDGE), states[:, ::-1]
    foretold_later = linalg.solve_triangular(future, shifted @ states, lower=True)
    transition = (foretold @ states).T @ foretold_later / squares[:, None]
    return transition, hankel[:count] @ states, np.sqrt(squares)
