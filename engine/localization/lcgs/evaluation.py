"""How well a localizer does, and on what."""

from typing import cast

import numpy as np
import torch

from engine.learning.metrics import classification_metrics
from engine.localization.lcgs.frames import swing
from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.results import Scores
from engine.localization.lcgs.training import Trial

OBSERVABILITIES = (0.3, 0.5, 0.7, 0.9)


def scores(layout: Layout, truth: np.ndarray, predicted: np.ndarray) -> Scores:
    figures = classification_metrics(truth, predicted)
    hops = layout.hops_from_candidates()[:, layout.candidates]
    return {
        "accuracy": figures["accuracy"],
        "macro_f1": figures["f1"],
        "graph_distance_error": float(hops[truth, predicted].mean()),
    }


def as_metrics(figures: Scores) -> dict[str, float]:
    return cast(dict[str, float], figures)


def largest_swing_scores(layout: Layout, trial: Trial) -> Scores:
    """Name the candidate nearest to the bus that swings most, in whichever quantity makes that rule do best."""
    size = (trial.per_sample(swing(trial.views.values)) * trial.present).cpu()
    nearest = layout.hops_from_candidates().argmin(axis=0)[layout.channel_bus]
    quantity = torch.tensor(layout.channel_quantity)
    # The other quantities decide only where none of the chosen one is seen.
    guesses = (nearest[(size * torch.where(quantity == chosen, 1, 1e-6)).argmax(dim=1)] for chosen in quantity.unique())
    return max((scores(layout, trial.source, guess) for guess in guesses), key=lambda figures: figures["accuracy"])


def candidate_counts(layout: Layout) -> list[int]:
    """The paper's 5, 7 and 10 of ten, as shares of however many there are."""
    return sorted({max(2, round(share * len(layout.candidates))) for share in (0.5, 0.7, 1.0)})
