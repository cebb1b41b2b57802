"""Finds the smallest waveform model that leaves only noise in a family's windows, and fits it to them all."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from engine.context import Context
from engine.synthesis.tracks.additions import (
    MAX_MODES,
    Addition,
    add_mode,
    add_shared_harmonic,
    mode_columns,
    possible_additions,
)
from engine.synthesis.tracks.filling import filled_in
from engine.synthesis.tracks.fitting import Fit
from engine.synthesis.tracks.waveform import Kind, Term, Waveform

MAX_TERMS = 26
_TRIAL_STEPS, _SETTLING_STEPS = 6, 12
# The model is chosen on about this many samples in all, and fitted to the other windows a batch at a time.
_SEARCH_SAMPLES, _BATCH_SAMPLES = 24_000, 60_000
_FEWEST_SEARCHED = 32
# The best mode in pure noise gains about 2.5 times the log of the window's length.
_CLEAR_MODE = 3.5

# A fit, and the additions that grew it from one mode.
Found = tuple[Fit, list[Addition]]


def fit_family(windows: np.ndarray, random: np.random.Generator, context: Context) -> Fit | None:
    """None where most have no clear mode. `windows` are single precision, with no offset and of about unit size."""
    samples = windows.shape[1]
    chosen = np.sort(random.permutation(len(windows))[: max(_FEWEST_SEARCHED, _SEARCH_SAMPLES // samples)])
    start = _one_mode(windows[chosen])
    if np.median(_trend(windows[chosen]).misfit - start.misfit) < _CLEAR_MODE * np.log(samples):
        return None
    fit, additions = _best_search(start, context.stage(0, 0.6))
    if len(chosen) == len(windows):
        return add_shared_harmonic(filled_in(fit, random))
    batches = np.array_split(windows, -(-windows.size // _BATCH_SAMPLES))
    fits = []
    for number, batch in enumerate(batches):
        context.progress(0.6 + 0.4 * number / len(batches), "Fitting the windows")
        fit = _one_mode(batch)
        for addition in additions:
            fit = addition(fit).refined(_TRIAL_STEPS).refined(_SETTLING_STEPS)
        fits.append(filled_in(fit, random))
    values, centres = np.vstack([each.values for each in fits]), np.vstack([each.centres for each in fits])
    return add_shared_harmonic(Fit(windows, fit.waveform, values, centres))


def _trend(windows: np.ndarray) -> Fit:
    nothing = np.empty((len(windows), 0))
    fit = Fit(windows, Waveform((), np.empty((0, windows.shape[1]), np.float32)), nothing, nothing)
    return fit.with_terms({Term(Kind.BASELINE, 0, 0): 0.0, Term(Kind.BASELINE, 0, 1): 0.0}).refined(1)


def _one_mode(windows: np.ndarray) -> Fit:
    return add_mode(_trend(windows)).refined(_SETTLING_STEPS)


def _best_search(start: Fit, context: Context) -> Found:
    """A greedy search can take a cheap likeness for the real thing, so it is run three ways."""
    lawful, free = (partial(possible_additions, envelope_laws=laws) for laws in (True, False))
    found = [_search((start, []), lawful, context.stage(0, 0.35)), _search((start, []), free, context.stage(0.35, 0.7))]
    modes_first = _search((start, []), _another_mode, context.stage(0.7, 0.8))
    terms = modes_first[0].waveform.terms
    if terms != found[0][0].waveform.terms[: len(terms)]:
        found.append(_search(modes_first, lawful, context.stage(0.8, 1)))
    return _pruned(min(found, key=lambda each: _cost(each[0])))


def _another_mode(fit: Fit) -> list[Addition]:
    return [add_mode] if fit.waveform.modes < MAX_MODES else []


def _pruned(found: Found) -> Found:
    """Without a limiter that only stood in for terms that were added after it."""
    fit, additions = found
    for term in fit.waveform.find(Kind.CLIP, Kind.CEILING).values():
        removal = partial(Fit.without, terms={term, Term(Kind.PULL)} if term.kind == Kind.CEILING else {term})
        if _cost(trial := removal(fit).refined(_TRIAL_STEPS + _SETTLING_STEPS)) < _cost(fit):
            fit, additions = trial, [*additions, removal]
    return fit, additions


def _cost(fit: Fit) -> float:
    """A mode counts twice: two that nearly cancel fit like one with a curved track, but are far harder to learn."""
    return fit.misfit.mean() + np.log(fit.waveform.samples) * (len(fit.waveform.terms) + 4 * fit.waveform.modes)


def _search(start: Found, possible: Callable[[Fit], Iterable[Addition]], context: Context) -> Found:
    """Greedy selection by the Bayesian information criterion."""
    fit, additions = start
    while len(fit.waveform.terms) + 4 <= MAX_TERMS:
        context.progress(len(fit.waveform.terms) / MAX_TERMS, "Finding the modes that the windows share")
        trials = {addition: addition(fit).refined(_TRIAL_STEPS) for addition in possible(fit)}
        worth = {addition: gain for addition, trial in trials.items() if (gain := _worth(fit, trial)) > 0}
        if not worth:
            break
        best = max(worth, key=worth.__getitem__)
        fit, additions = trials[best].refined(_SETTLING_STEPS), [*additions, best]
        if best is add_mode and (renumbering := _renumbering(fit)):
            fit, additions = renumbering(fit).refined(2), [*additions, renumbering]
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


def _renumbering(fit: Fit) -> Addition | None:
    """Numbers the modes by frequency in every window, unless the order they were found in is the more alike."""
    columns = mode_columns(fit)
    # Each place in the order goes to the mode that most often has it.
    places = fit.values[:, columns[:, 3]].argsort(axis=1).argsort(axis=1).mean(axis=0).argsort().argsort()

    def by_frequency(fit: Fit) -> Fit:
        rows = np.arange(len(fit.values))[:, None, None]
        source = columns[fit.values[:, columns[:, 3]].argsort(axis=1)[:, places]]
        values, centres = fit.values.copy(), fit.centres.copy()
        values[:, columns], centres[:, columns] = fit.values[rows, source], fit.centres[rows, source]
        return replace(fit, values=values, centres=centres)

    def spread(fit: Fit) -> float:
        described = fit.values[:, columns[:, [0, 1, 3]]]
        return float(np.log(abs(described - np.median(described, axis=0)).mean(axis=0) + 1e-9).sum())

    return by_frequency if spread(by_frequency(fit)) < spread(fit) else None
