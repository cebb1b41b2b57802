"""Finds the smallest waveform model that leaves only noise in a family's windows, and fits it to them all."""

from dataclasses import replace

import numpy as np

from engine.context import Context
from engine.errors import InputError
from engine.synthesis.additions import Addition, add_mode, mode_columns, possible_additions
from engine.synthesis.fitting import Fit
from engine.synthesis.waveform import Kind, Term, Waveform

MAX_TERMS = 28
_TRIAL_STEPS, _SETTLING_STEPS = 6, 12
# The model is chosen on about this many samples in all, and fitted to the other windows a batch at a time.
_SEARCH_SAMPLES, _BATCH_SAMPLES = 24_000, 60_000
_FEWEST_SEARCHED = 32
# The best mode in pure noise gains about 2.5 times the log of the window's length.
_CLEAR_MODE = 3.5


def fit_family(windows: np.ndarray, random: np.random.Generator, context: Context) -> Fit:
    """`windows` are single precision, with no offset and of about unit size."""
    samples = windows.shape[1]
    chosen = np.sort(random.permutation(len(windows))[: max(_FEWEST_SEARCHED, _SEARCH_SAMPLES // samples)])
    start = _one_mode(windows[chosen])
    if np.median(_trend(windows[chosen]).misfit - start.misfit) < _CLEAR_MODE * np.log(samples):
        raise InputError("most of these windows hold no oscillation that stands out from their noise")
    searches = [_search(start, True, context.stage(0, 0.3)), _search(start, False, context.stage(0.3, 0.6))]
    fit, additions = min(
        searches, key=lambda found: found[0].misfit.mean() + np.log(samples) * len(found[0].waveform.terms)
    )
    if len(chosen) == len(windows):
        return _filled_in(fit, random)
    batches = np.array_split(windows, -(-windows.size // _BATCH_SAMPLES))
    fits = []
    for number, batch in enumerate(batches):
        context.progress(0.6 + 0.4 * number / len(batches), "Fitting the windows")
        fit = _one_mode(batch)
        for addition in additions:
            fit = _settled(addition(fit).refined(_TRIAL_STEPS), addition)
        fits.append(_filled_in(fit, random))
    return Fit(
        windows, fit.waveform, np.vstack([each.values for each in fits]), np.vstack([each.centres for each in fits])
    )


def _trend(windows: np.ndarray) -> Fit:
    nothing = np.empty((len(windows), 0))
    fit = Fit(windows, Waveform((), np.empty((0, windows.shape[1]), np.float32)), nothing, nothing)
    return fit.with_terms({Term(Kind.BASELINE, 0, 0): 0.0, Term(Kind.BASELINE, 0, 1): 0.0}).refined(1)


def _one_mode(windows: np.ndarray) -> Fit:
    return add_mode(_trend(windows)).refined(_SETTLING_STEPS)


def _search(fit: Fit, envelope_laws: bool, context: Context) -> tuple[Fit, list[Addition]]:
    """Greedy selection by the Bayesian information criterion."""
    additions: list[Addition] = []
    while len(fit.waveform.terms) + 4 <= MAX_TERMS:
        context.progress(len(fit.waveform.terms) / MAX_TERMS, "Finding the modes that the windows share")
        trials = {addition: addition(fit).refined(_TRIAL_STEPS) for addition in possible_additions(fit, envelope_laws)}
        worth = {addition: _worth(fit, trial) for addition, trial in trials.items()}
        best = max(worth, key=worth.__getitem__)
        if not worth[best] > 0:
            break
        additions.append(best)
        fit = _settled(trials[best], best)
    return fit, additions


def _worth(fit: Fit, grown: Fit) -> float:
    """The gain in fit for each added term, beyond what noise would give."""
    count, samples = fit.windows.shape
    gains = fit.misfit - grown.misfit
    added = len(grown.waveform.terms) - len(fit.waveform.terms)
    if grown.waveform.modes > fit.waveform.modes:
        # A mode that most windows lack would be fitted to their noise, and its values would mean nothing.
        return float(np.quantile(gains, 0.3)) / added - np.log(samples)
    gain = float(gains.mean())
    if len(grown.waveform.patterns) > len(fit.waveform.patterns):
        # The leading component of pure noise explains this much (Marchenko and Pastur).
        gain -= 1.5 * (1 + np.sqrt(samples / count)) ** 2
    return gain / added - np.log(samples)


def _settled(fit: Fit, addition: Addition) -> Fit:
    fit = fit.refined(_SETTLING_STEPS)
    return _modes_in_order(fit).refined(2) if addition is add_mode else fit


def _modes_in_order(fit: Fit) -> Fit:
    """Number the modes alike in every window: by frequency, unless the order they were found in is the more alike."""
    columns = mode_columns(fit)
    rows = np.arange(len(fit.values))[:, None, None]
    rank = fit.values[:, columns[:, 3]].argsort(axis=1)
    # Each place in the order goes to the mode that most often has it.
    place = np.argsort(rank.argsort(axis=1).mean(axis=0)).argsort()
    source = columns[rank[:, place]]
    values, centres = fit.values.copy(), fit.centres.copy()
    values[:, columns], centres[:, columns] = fit.values[rows, source], fit.centres[rows, source]

    def spread(table: np.ndarray) -> float:
        described = table[:, columns[:, [0, 1, 3]]]
        return float(np.log(abs(described - np.median(described, axis=0)).mean(axis=0) + 1e-9).sum())

    return replace(fit, values=values, centres=centres) if spread(values) < spread(fit.values) else fit


def _filled_in(fit: Fit, random: np.random.Generator) -> Fit:
    """Where a window does not show a limit or a harmonic, it takes the values of one that does, if they suit it.

    A window that stays small says nothing of where it would saturate, and its fitted value would only mislead.
    """
    groups = [[column] for column in fit.waveform.find(Kind.CEILING, Kind.CLIP, Kind.PULL)]
    groups += [[column, column + 1] for column in fit.waveform.find(Kind.HARMONIC, Kind.DISTORTION)]
    for columns in groups:
        term = fit.waveform.terms[columns[0]]
        shown = fit.uncertainty()[:, columns[0]] < (0.3 if len(columns) == 2 else 0.1 / max(term.order, 1))
        if shown.sum() < 3 or shown.all():
            continue
        for _ in range(3):
            donors = random.choice(np.flatnonzero(shown), len(shown))
            values, centres = fit.values.copy(), fit.centres.copy()
            values[:, columns] = centres[:, columns] = fit.values[np.ix_(donors, columns)]
            trial = replace(fit, values=values, centres=centres).refined(_TRIAL_STEPS, held=columns)
            suits = ~shown & (trial.misfit < fit.misfit + 10)
            fit, shown = fit.choose(~suits, trial), shown | suits
    return fit
