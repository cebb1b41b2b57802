"""Maps a family's parameters to nearly independent standard normal columns, and back.

Each column in turn loses what the earlier ones predict of its mean and spread, and what is left is Gaussianized. A
predictor is used only on strong evidence: from a few dozen windows, a full covariance would be mostly noise.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from engine.synthesis.marginals import SCORES, fit_marginal, from_scores, to_scores

_MOST_PREDICTORS = 8
_MOST_ROWS = 2000


@dataclass(frozen=True)
class Standardization:
    # These have one entry for each column.
    centre: np.ndarray
    spread: np.ndarray
    # The range seen, once centred and scaled.
    low: np.ndarray
    high: np.ndarray
    order: np.ndarray
    # A predictor is the product of three columns; -1 stands for a column of ones.
    predictors: np.ndarray
    weights: np.ndarray
    # The weight of each of `_spread_drivers` in the log of a column's spread.
    spread_weights: np.ndarray
    tables: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, orders: list[np.ndarray]) -> Self:
        """Fitted in whichever order explains the table best. Leading columns that the orders omit are given."""
        fits = [cls._in_order(table[:_MOST_ROWS], order) for order in orders]
        return max(fits, key=lambda fit: fit[1])[0]

    @classmethod
    def _in_order(cls, table: np.ndarray, order: np.ndarray) -> tuple[Self, float]:
        centre, spread = table.mean(axis=0), table.std(axis=0)
        spread[spread <= 1e-12 * abs(centre)] = 1
        scaled, width = (table - centre) / spread, table.shape[1]
        predictors, weights = np.full((width, _MOST_PREDICTORS + 1, 3), -1), np.zeros((width, _MOST_PREDICTORS + 1))
        spread_weights, tables = np.zeros((width, 3 * width)), np.zeros((width, len(SCORES)))
        low, high, likelihood = scaled.min(axis=0), scaled.max(axis=0), 0.0
        varies = high - low > 1
        drivers = _spread_drivers(scaled, low, high)
        for place, column in enumerate(order):
            earlier = [j for j in (*range(width - len(order)), *order[:place]) if varies[j] and varies[column]]
            target = scaled[:, column]
            chosen, found, left = _regress(scaled, target, earlier, np.ones(len(table)))
            spread_weights[column] = _spread_weights(drivers, left, [j + k * width for j in earlier for k in range(3)])
            width_by_row = np.exp(drivers @ spread_weights[column])
            if spread_weights[column].any():
                chosen, found, left = _regress(scaled, target, earlier, 1 / width_by_row)
            predictors[column, : len(chosen)], weights[column, : len(chosen)] = chosen, found
            size = left.std() + 1e-6
            shape, fit = fit_marginal(left / size)
            tables[column] = size * shape
            likelihood += (
                fit - np.log(size * width_by_row).sum() - 4 * (len(chosen) + np.count_nonzero(spread_weights[column]))
            )
        return cls(centre, spread, low, high, order, predictors, weights, spread_weights, tables), likelihood

    def forward(self, table: np.ndarray) -> np.ndarray:
        """The normal scores of the columns, in their order."""
        scaled, scores = (table - self.centre) / self.spread, []
        for column in self.order:
            mean, spread = self._expected(scaled, column)
            scores.append(to_scores(self.tables[column], (scaled[:, column] - mean) / spread))
        return np.column_stack(scores)

    def inverse(self, scores: np.ndarray, given: np.ndarray) -> np.ndarray:
        """The columns that follow the given ones."""
        scaled = (np.hstack([given, scores]) - self.centre) / self.spread
        for column, score in zip(self.order, scores.T, strict=True):
            mean, spread = self._expected(scaled, column)
            scaled[:, column] = mean + spread * from_scores(self.tables[column], score)
        return (self.centre + self.spread * scaled)[:, given.shape[1] :]

    def _expected(self, scaled: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
        # Polynomials are not to be trusted beyond the range that they were fitted on.
        seen = np.clip(scaled, self.low, self.high)
        spread = np.exp(_spread_drivers(seen, self.low, self.high) @ self.spread_weights[column])
        return _products(seen, self.predictors[column]) @ self.weights[column], spread


def _spread_drivers(scaled: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The columns, and the logs of their distances from either end of their range."""
    return np.hstack([scaled, np.log(scaled - low + 0.2), np.log(high - scaled + 0.2)])


def _products(scaled: np.ndarray, predictors: np.ndarray) -> np.ndarray:
    return np.column_stack([scaled, np.ones(len(scaled))])[:, predictors].prod(axis=2)


def _regress(
    scaled: np.ndarray, target: np.ndarray, earlier: list[int], precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Forward selection by leave-one-out error: the predictors, their weights, and the weighted residual."""
    chosen, target, rows = [(-1, -1, -1)], target * precision, len(target)
    while True:
        design = _products(scaled, np.array(chosen)) * precision[:, None]
        basis = np.linalg.qr(design)[0]
        left, free = target - basis @ (basis.T @ target), np.maximum(1 - np.sum(basis**2, axis=1), 1e-9)
        used = sorted({int(column) for predictor in chosen for column in predictor} - {-1})
        options = [(j, -1, -1) for j in earlier] + [(j, j, -1) for j in earlier] + [(j, j, j) for j in used]
        options += [(j, k, -1) for j, k in combinations(earlier, 2) if j in used or k in used]
        options = [option for option in options if option not in chosen]
        if not options or len(chosen) > min(_MOST_PREDICTORS, rows // 6):
            break
        new = _products(scaled, np.array(options)) * precision[:, None]
        new -= basis @ (basis.T @ new)
        new /= np.linalg.norm(new, axis=0) + 1e-12
        errors = (left[:, None] - new * (left @ new)) / np.maximum(free[:, None] - new**2, 1e-9)
        gain = rows * np.log((np.sum((left / free) ** 2) + 1e-12) / (np.sum(errors**2, axis=0) + 1e-12))
        rivals = np.where([option[1] < 0 for option in options], len(earlier), 2 * len(options))
        margin = gain - 2 * np.log(rivals) - 1
        if margin.max() <= 0:
            break
        chosen.append(options[margin.argmax()])
    return np.array(chosen), np.linalg.lstsq(design, target)[0], left * np.sqrt(rows / (rows - len(chosen) + 1))


def _spread_weights(drivers: np.ndarray, left: np.ndarray, allowed: list[int]) -> np.ndarray:
    """Forward selection of the drivers that the residual's log size follows."""
    weights, drivers = np.zeros(drivers.shape[1]), drivers - drivers.mean(axis=0)
    size = np.log(abs(left) + 0.1 * np.median(abs(left)) + 1e-12)
    size -= size.mean()
    chosen: list[int] = []
    while len(chosen) < min(3, len(allowed)):
        rest = size - drivers @ weights
        explained = (rest @ drivers[:, allowed]) ** 2 / ((rest @ rest) * drivers[:, allowed].var(axis=0) + 1e-9)
        if explained.max() < 2 * np.log(len(allowed)) + 3:
            break
        chosen.append(allowed[explained.argmax()])
        weights[chosen] = np.linalg.lstsq(drivers[:, chosen], size)[0]
    return weights
