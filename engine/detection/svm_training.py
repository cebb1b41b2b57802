"""Fits the projection, searches C and gamma, fits the SVM and calibrates it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.svm import SVC

from engine.context import Context
from engine.detection.examples import spread_over_events
from engine.detection.settings import Pipeline
from engine.detection.svm import Projection, Svm, rbf_kernel
from engine.learning.splits import folds_by_event
from engine.threads import map_on_threads

# Successive halving: every setting is tried on few windows, and the best fifth of them on more.
RUNG_WINDOWS = (500, 1500)
SURVIVING_SHARE = 0.2
FLAT = 1e-5


@dataclass(frozen=True)
class Search:
    penalty: float
    gamma: float
    # Balanced accuracy out of fold at the first rung, penalties by gammas.
    scores: np.ndarray
    # The winner's decisions out of fold, and the rows that they are for.
    decisions: np.ndarray
    rows: np.ndarray


def fit_projection(features: np.ndarray, pipeline: Pipeline) -> Projection:
    mean, spread = features.mean(axis=0), features.std(axis=0)
    # A feature that only rounding moves, such as a standardized window's mean, is switched off.
    flat = spread <= FLAT * np.maximum(np.abs(mean), 1 if pipeline.scaling == "standard" else 0)
    projection = Projection(mean, np.where(flat, np.inf, spread), np.eye(len(mean)))
    if pipeline.pca_variance == 1 or flat.all():
        return projection
    pca = PCA(pipeline.pca_variance, svd_solver="covariance_eigh").fit(projection.standardized(features))
    return replace(projection, axes=pca.components_.T)


def balanced_weights(y: np.ndarray) -> np.ndarray:
    """Weights with a mean of one that give both classes the same total."""
    return len(y) / (2 * np.bincount(y, minlength=2)[y])


def search_svm(points: np.ndarray, y: np.ndarray, event: np.ndarray, pipeline: Pipeline, context: Context) -> Search:
    fold = folds_by_event(y, event, pipeline.folds, context.seed)
    candidates = list(product(pipeline.penalties, pipeline.gammas))
    scores = []
    for rung, size in enumerate(RUNG_WINDOWS):
        context.progress(rung / len(RUNG_WINDOWS), f"Trying {len(candidates)} settings of the SVM")
        per_class = [np.flatnonzero(y == label) for label in (0, 1)]
        rows = np.concatenate([own[spread_over_events(event[own], size // 2, context.seed)] for own in per_class])
        decisions = _out_of_fold(points[rows], y[rows], fold[rows], candidates)
        margins, weights = decisions * (2 * y[rows] - 1), balanced_weights(y[rows])
        scores.append(np.average(margins > 0, axis=1, weights=weights))
        # Easy data ties many settings, and the hinge loss tells those apart.
        ranking = np.lexsort((np.maximum(1 - margins, 0) @ weights, -scores[-1].round(9)))
        candidates = [candidates[place] for place in ranking[: max(2, round(SURVIVING_SHARE * len(ranking)))]]
    return Search(*candidates[0], scores[0].reshape(len(pipeline.penalties), -1), decisions[ranking[0]], rows)


def _out_of_fold(
    points: np.ndarray, y: np.ndarray, fold: np.ndarray, candidates: Sequence[tuple[float, float]]
) -> np.ndarray:
    """Each candidate's decision on each row, made by an SVM that saw no row of that fold."""
    decisions = np.zeros((len(candidates), len(y)))

    def try_gamma(task: tuple[float, int]) -> None:
        gamma, held_out = task[0], fold == task[1]
        seen, labels = points[~held_out], y[~held_out]
        if labels.all() or not labels.any():
            return
        kernel, across = rbf_kernel(seen, seen, gamma), rbf_kernel(points[held_out], seen, gamma)
        for place, (penalty, its_gamma) in enumerate(candidates):
            if its_gamma == gamma:
                with config_context(assume_finite=True, skip_parameter_validation=True):
                    svc = SVC(C=penalty, kernel="precomputed").fit(kernel, labels, balanced_weights(labels))
                decisions[place, held_out] = across[:, svc.support_] @ svc.dual_coef_[0] + svc.intercept_

    map_on_threads(try_gamma, list(product({gamma for _, gamma in candidates}, np.unique(fold))))
    return decisions


def fit_svm(points: np.ndarray, y: np.ndarray, weights: np.ndarray, penalty: float, gamma: float) -> Svm:
    svc = SVC(C=penalty, gamma=gamma).fit(points, y, weights)
    arrays = svc.support_vectors_, svc.dual_coef_[0], svc.intercept_[0], gamma, penalty
    return Svm(*(np.array(array, np.float32) for array in arrays))


def calibrate(decisions: np.ndarray, y: np.ndarray, events: int) -> float:
    """Platt's slope from decision value to log odds, for classes that are equally likely.

    It has no intercept, so the probability passes one half where the SVM's sign changes. Platt's doubt about the labels
    counts events, not windows: many windows of few events do not justify certainty.
    """
    margins, weights, doubt = decisions * (2 * y - 1), balanced_weights(y), 1 / (events + 2)

    def loss(slope: float) -> float:
        return float(weights @ (np.logaddexp(0, -slope * margins) + doubt * slope * margins))

    return float(minimize_scalar(loss, bounds=(0.01, 20), method="bounded").x)
