"""The distribution of one column, as a smooth table of quantiles.

A few dozen values pin down a simple shape better than they do their own histogram, whose lumps a classifier would
find in the synthetic data. So shapes compete by penalized likelihood.
"""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

# The normal scores at which a table gives its quantiles.
SCORES = np.linspace(-3.2, 3.2, 129)
# What one more step in a histogram must add to the log-likelihood.
_STEP_PENALTY = 4.0
_MOST_EDGES = 160


def fit_marginal(values: np.ndarray) -> tuple[np.ndarray, float]:
    """The table of the likeliest shape, and its penalized log-likelihood."""
    ordered = np.sort(values)
    if ordered[-1] - ordered[0] < 1e-6:
        return ordered[0] + 1e-9 * SCORES, 0.0
    candidates = [*_placed_shapes(ordered), _histogram(ordered)]
    scores = [_likelihood(table, ordered) - _misplacement(table, ordered) - penalty for table, penalty in candidates]
    return candidates[int(np.argmax(scores))][0], max(scores)


def to_scores(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.interp(values, table, SCORES)


def from_scores(table: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.interp(scores, SCORES, table)


@cache
def _shapes() -> list[tuple[np.ndarray, float]]:
    """From a box through a bell to heavy tails, each skewed both ways, with a penalty for being less usual."""
    box = np.sqrt(12) * (ndtr(SCORES) - 0.5)
    plain = [(box + 0.02 * SCORES, 0.0), (0.85 * box + 0.15 * SCORES, 1.0), (0.5 * (box + SCORES), 1.0), (SCORES, 0.0)]
    plain += [(np.sinh(weight * SCORES) / weight, 1.5) for weight in (0.6, 1.0, 1.5)]
    shapes = list(plain)
    for shape, penalty in plain[:4]:
        for skew in (0.15, 0.3, 0.45, 0.65, 0.9, 1.3):
            shapes += [(np.expm1(sign * skew * shape) * sign, penalty + 1.5) for sign in (1, -1)]
    for shape, penalty in plain[4:6]:
        for lean in (0.3, 0.6, 0.85):
            shapes += [(shape + sign * lean * (np.hypot(shape, 0.5)), penalty + 1.5) for sign in (1, -1)]
    return shapes


def _placed_shapes(ordered: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Each shape moved and stretched onto the values, by weighted least squares on their spacings."""
    scores = ndtri((np.arange(len(ordered)) + 0.6) / (len(ordered) + 0.2))
    share = ndtr(scores)
    placed = []
    for shape, penalty in _shapes():
        expected = from_scores(shape, scores)
        density = np.exp(-(scores**2) / 2) / from_scores(np.gradient(shape), scores)
        # The order statistics' inverse covariance is tridiagonal: it whitens by differencing.
        rows = np.diff(np.pad(density * [np.ones_like(share), expected, ordered], ((0, 0), (1, 1))))
        gram = rows @ rows.T
        shift, stretch = np.linalg.solve(gram[:2, :2], gram[:2, 2])
        placed.append((shift + max(stretch, 1e-6) * shape, penalty))
    return placed


def _histogram(ordered: np.ndarray) -> tuple[np.ndarray, float]:
    """The best histogram with bins of any width (Bayesian blocks), for clusters and pile-ups, and its penalty."""
    count = len(ordered)
    padded = np.concatenate([[(4 * ordered[0] - ordered[3]) / 3], ordered, [(4 * ordered[-1] - ordered[-4]) / 3]])
    below = np.unique(np.linspace(0, count + 1, _MOST_EDGES).round().astype(int))
    edges = padded[below] + 1e-7 * below / count
    best, previous = np.zeros(len(edges)), np.zeros(len(edges), int)
    for end in range(1, len(edges)):
        inside = below[end] - below[:end]
        total = best[:end] + inside * np.log(inside / (edges[end] - edges[:end])) - _STEP_PENALTY
        previous[end], best[end] = total.argmax(), total.max()
    kept = [len(edges) - 1]
    while kept[0]:
        kept.insert(0, previous[kept[0]])
    table = np.interp(ndtr(SCORES), below[kept] / (count + 1), edges[kept])
    return table + 1e-7 * SCORES, (_STEP_PENALTY - 1) * (len(kept) - 2) + 0.5


def _misplacement(table: np.ndarray, ordered: np.ndarray) -> float:
    """Cramér and von Mises's statistic, scaled: likelihood alone lets a sharp peak pay for a misplaced bulk."""
    return 10 * float(np.sum((ndtr(to_scores(table, ordered)) - (np.arange(len(ordered)) + 0.5) / len(ordered)) ** 2))


def _likelihood(table: np.ndarray, values: np.ndarray) -> float:
    cell = np.clip(np.searchsorted(table, values) - 1, 0, len(table) - 2)
    slope = (table[cell + 1] - table[cell]) / (SCORES[1] - SCORES[0])
    scores = SCORES[cell] + (values - table[cell]) / slope
    return float(np.sum(-np.minimum(scores**2, 40) / 2 - np.log(slope)))
