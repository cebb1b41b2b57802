"""Figures that say how well a classifier did. All are shares from 0 to 1."""

import numpy as np


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts, with the true class down the rows and the predicted class across."""
    cells = np.asarray(truth, int) * classes + np.asarray(predicted, int)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def classification_metrics(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Accuracy, and precision, recall and F1 averaged over the classes that `truth` holds."""
    from sklearn.metrics import precision_recall_fscore_support

    precision, recall, f1, _ = precision_recall_fscore_support(
        truth, predicted, labels=np.unique(truth), average="macro", zero_division=0
    )
    accuracy = np.mean(truth == predicted)
    return {"accuracy": float(accuracy), "precision": float(precision), "recall": float(recall), "f1": float(f1)}


def calibration(truth: np.ndarray, probability: np.ndarray, bins: int = 10) -> dict[str, list[float]]:
    """For each occupied band of probability: its mean, how often the thing came true, and the count."""
    band = np.minimum((probability * bins).astype(int), bins - 1)
    count = np.bincount(band, minlength=bins)
    occupied = count > 0
    return {
        "predicted": (np.bincount(band, probability, bins)[occupied] / count[occupied]).tolist(),
        "observed": (np.bincount(band, truth, bins)[occupied] / count[occupied]).tolist(),
        "count": count[occupied].tolist(),
    }


def calibration_error(truth: np.ndarray, probability: np.ndarray) -> float:
    """The mean gap between the stated probability and how often it came true."""
    curve = calibration(truth, probability)
    return float(np.average(np.abs(np.subtract(curve["predicted"], curve["observed"])), weights=curve["count"]))


def tsne(features: np.ndarray, seed: int, limit: int = 400) -> tuple[np.ndarray, np.ndarray]:
    """A map in two dimensions of at most `limit` rows: their row numbers, and their points."""
    from sklearn.manifold import TSNE

    rows = np.sort(np.random.default_rng(seed).permutation(len(features))[:limit])
    chosen = np.asarray(features[rows], float)
    if len(rows) < 4 or not np.ptp(chosen, axis=0).any():
        return rows, np.zeros((len(rows), 2))
    mapping = TSNE(perplexity=min(30, (len(rows) - 1) / 3), max_iter=400, init="random", random_state=seed)
    return rows, mapping.fit_transform(chosen)
