"""Fills in the limits and harmonics of windows that are too small to show them.

A window that stays small says nothing of where it would saturate. Its fitted limit is only noise, and would teach the
generator to saturate at any level. So it borrows the value of a window that does show one, where that suits it.
"""

import numpy as np

from engine.synthesis.tracks.fitting import Fit
from engine.synthesis.tracks.waveform import Kind

# In minus twice the log-likelihood.
_CHANCE = 8.0
_FEWEST_DONORS, _TRIES = 3, 3


def filled_in(fit: Fit, random: np.random.Generator) -> Fit:
    held: list[int] = []
    for column, term in fit.waveform.find(Kind.CEILING, Kind.CLIP, Kind.PULL, Kind.HARMONIC, Kind.DISTORTION).items():
        is_harmonic = term.kind in (Kind.HARMONIC, Kind.DISTORTION)
        columns = [column, column + 1] if is_harmonic else [column]
        held += columns
        fit = fit.with_values(columns, fit.values[:, columns])
        without = fit.with_values([column], _out_of_play(fit, column)[:, None]).refined(8, held)
        need = without.misfit - fit.misfit
        shown = need > max(_CHANCE, 0.1 * np.quantile(need, 0.95))
        if shown.sum() < _FEWEST_DONORS:
            continue
        shown &= ~_stray(fit.values[:, column], need, shown)
        donors, settled = fit.values[np.ix_(shown, columns)], shown
        if not is_harmonic:
            fit = fit.choose(shown, without)
        for _ in range(_TRIES):
            if settled.all():
                break
            trial = fit.with_values(columns, random.choice(donors, len(shown))).refined(5, held)
            suits = ~settled & (trial.misfit < np.maximum(fit.misfit, without.misfit) + _CHANCE)
            fit, settled = fit.choose(~suits, trial), settled | suits
    return fit


def _stray(values: np.ndarray, need: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Windows in which the term is far from its usual value and explains little: it is covering for something else."""
    weights = need[shown] / need[shown].sum()
    usual = np.quantile(values[shown], 0.5, weights=weights, method="inverted_cdf")
    scatter = np.quantile(abs(values[shown] - usual), 0.5, weights=weights, method="inverted_cdf")
    return (abs(values - usual) > 6 * scatter + 0.3) & (need < np.quantile(need[shown], 0.7))


def _out_of_play(fit: Fit, column: int) -> np.ndarray:
    """The value at which a term just has no effect."""
    term = fit.waveform.terms[column]
    if term.kind == Kind.PULL:
        return np.zeros(len(fit.values))
    if term.kind in (Kind.CEILING, Kind.CLIP):
        return np.log(np.ptp(fit.windows, axis=1) / 2) + (
            3 / term.order if term.kind == Kind.CEILING else 2 / term.order**2
        )
    return fit.values[:, column] - 10
