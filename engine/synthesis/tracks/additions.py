"""The ways in which a waveform model can grow, each with a first guess for every window."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from engine.synthesis.tracks.fitting import Fit
from engine.synthesis.tracks.waveform import Kind, Term, track_basis

Addition = Callable[[Fit], Fit]

MAX_MODES = 4
_MAX_ORDER = 6
_MAX_PATTERNS = 3
# Across the window, in nepers.
_GROWTHS = np.array([5, 2, 0, -2, -5, -12, -30], np.float32)
# A chi-squared of two degrees of freedom.
_PLAIN_TO_SEE = 30.0
_TINY = 1e-20


def possible_additions(fit: Fit, envelope_laws: bool) -> Iterator[Addition]:
    """An envelope follows laws (a ceiling, an onset) or is a free curve. Together, each would mimic the other."""
    waveform = fit.waveform
    if waveform.modes < MAX_MODES:
        yield add_mode
    curves = [(kind, mode) for mode in range(waveform.modes) for kind in (Kind.AMPLITUDE, Kind.PHASE)]
    if envelope_laws:
        curves.remove((Kind.AMPLITUDE, 0))
    for kind, mode in [(Kind.BASELINE, 0), *curves]:
        if (order := len(waveform.find(kind, mode=mode))) <= _MAX_ORDER:
            yield partial(Fit.with_terms, starts={Term(kind, mode, order): 0.0})
    strongest = max(_missing_harmonics(fit), key=lambda term: _harmonic_guess(fit, term)[1].mean())
    yield partial(_add_harmonic, term=strongest)
    if envelope_laws and not waveform.find(Kind.CEILING):
        yield from (partial(_add_ceiling, term=Term(Kind.CEILING, 0, sharpness)) for sharpness in (1, 2, 4, 16))
    if waveform.find(Kind.CEILING) and not waveform.find(Kind.PULL):
        yield partial(Fit.with_terms, starts={Term(Kind.PULL): 0.0})
    if not waveform.find(Kind.CLIP):
        yield from (partial(_add_clip, term=Term(Kind.CLIP, 0, sharpness)) for sharpness in (1, 2))
    if envelope_laws and not waveform.find(Kind.ONSET):
        yield _add_onset
    if len(waveform.patterns) < _MAX_PATTERNS:
        yield partial(_add_pattern, pattern=_leading_pattern(fit))


def add_mode(fit: Fit) -> Fit:
    """Start from the damped sinusoid that best matches what is left of each window."""
    samples, rows = fit.waveform.samples, np.arange(len(fit.windows))
    length = fft.next_fast_len(4 * samples, real=True)
    envelopes = np.exp(_GROWTHS[:, None] * track_basis(samples, 1))
    energies = np.sum(envelopes**2, axis=1)
    spectra = fft.rfft(fit.residual[:, None] * envelopes, length)
    cycles = np.arange(spectra.shape[-1]) * samples / length
    match = abs(spectra) ** 2 / energies[:, None] * ((cycles > 1) & (cycles < samples / 2 - 1))
    # A peak far from the rest of the family's is more often noise, so it must be clearly the higher.
    low, high = np.quantile(cycles[match.max(axis=1).argmax(axis=1)], [0.15, 0.85])
    match *= np.where((cycles >= low * low / high - 1) & (cycles <= high * high / low + 1), 1, 0.3).astype(np.float32)
    growth, peak = np.unravel_index(match.reshape(len(rows), -1).argmax(axis=1), match.shape[1:])
    phasor = 2 * spectra[rows, growth, peak] / energies[growth]
    mode = fit.waveform.modes
    starts = np.log(abs(phasor) + _TINY), _GROWTHS[growth], np.angle(phasor), 2 * np.pi * cycles[peak]
    return fit.with_terms(dict(zip(_mode_terms(mode), starts, strict=True)))


def _mode_terms(mode: int) -> list[Term]:
    return [Term(kind, mode, order) for kind in (Kind.AMPLITUDE, Kind.PHASE) for order in (0, 1)]


def mode_columns(fit: Fit) -> np.ndarray:
    """Modes by the columns of their starting size, growth, starting phase and frequency."""
    return np.array([[fit.waveform.terms.index(term) for term in _mode_terms(k)] for k in range(fit.waveform.modes)])


def _missing_harmonics(fit: Fit) -> Iterator[Term]:
    for mode in range(fit.waveform.modes):
        present = {term.order for term in fit.waveform.find(Kind.HARMONIC_PHASE, mode=mode).values()}
        for order in sorted({2, 3, *(order + step for order in present for step in (1, 2))} - present):
            yield from (Term(kind, mode, order) for kind in (Kind.HARMONIC, Kind.DISTORTION))


def _harmonic_guess(fit: Fit, term: Term) -> tuple[np.ndarray, np.ndarray]:
    """The harmonic's phasor in each window's residual, and the share of the residual that it explains."""
    power = term.order if term.kind == Kind.DISTORTION else 1
    log_size = power * fit.waveform.log_envelope(fit.values, term.mode)[0]
    largest = log_size.max(axis=1)
    size = np.exp(np.maximum(log_size - largest[:, None], -20))
    angle = term.order * fit.waveform.track(fit.values, Kind.PHASE, term.mode)
    weighted, energy = fit.residual * size, np.sum(size**2, axis=1) / 2
    phasor = (np.sum(weighted * np.cos(angle), axis=1) - 1j * np.sum(weighted * np.sin(angle), axis=1)) / energy
    share = abs(phasor) ** 2 * energy / (np.sum(fit.residual**2, axis=1) + _TINY)
    return phasor * np.exp(-largest.astype(float)), share


def add_shared_harmonic(fit: Fit) -> Fit:
    """A harmonic too faint for any one window can be plain in them all together. It gets one size and phase."""
    evidence, phasors = {}, {}
    for term in _missing_harmonics(fit):
        phasor, share = _harmonic_guess(fit, term)
        weights = share / (abs(phasor) ** 2 + 1e-200) + 1e-200
        phasors[term] = np.average(phasor, weights=weights)
        evidence[term] = fit.waveform.samples * abs(phasors[term]) ** 2 * weights.sum()
    best = max(evidence, key=evidence.__getitem__)
    return _with_harmonic(fit, best, phasors[best]) if evidence[best] > _PLAIN_TO_SEE else fit


def _add_harmonic(fit: Fit, term: Term) -> Fit:
    return _with_harmonic(fit, term, _harmonic_guess(fit, term)[0])


def _with_harmonic(fit: Fit, term: Term, phasor: np.ndarray) -> Fit:
    phase = Term(Kind.HARMONIC_PHASE, term.mode, term.order)
    return fit.with_terms({term: np.log(abs(phasor) + _TINY), phase: np.angle(phasor)})


def _measured_envelope(fit: Fit, mode: int) -> np.ndarray:
    """A mode's amplitude as demodulation shows it, whatever the model makes of it."""
    waveform = fit.waveform
    phase = waveform.track(fit.values, Kind.PHASE, mode)
    fitted = np.exp(waveform.log_envelope(fit.values, mode)[0])
    cycle = 2 * np.pi * waveform.samples / np.median(fit.values[:, waveform.column(Kind.PHASE, mode, 1)])
    missed = 2 * fit.residual * np.exp(-1j * phase)
    return abs(fitted + uniform_filter1d(missed, int(np.clip(round(cycle), 2, waveform.samples)), axis=1)) + _TINY


def _with_exponential(fit: Fit, mode: int, envelope: np.ndarray, weights: np.ndarray) -> Fit:
    """Start a mode's amplitude track afresh, as the exponential nearest to `envelope`."""
    basis = np.array([track_basis(fit.waveform.samples, order) for order in (0, 1)], float)
    weights = weights / (weights.max(axis=1, keepdims=True) + _TINY) + 1e-4
    line = np.linalg.solve((basis * weights[:, None]) @ basis.T, basis @ (weights * np.log(envelope))[:, :, None])
    values = fit.values.copy()
    values[:, list(fit.waveform.find(Kind.AMPLITUDE, mode=mode))] = 0
    values[:, mode_columns(fit)[mode, :2]] = line[:, :, 0]
    return replace(fit, values=values)


def _add_ceiling(fit: Fit, term: Term) -> Fit:
    """Try each window both as far below its ceiling and as having reached it."""
    envelope = _measured_envelope(fit, term.mode)
    highest = envelope.max(axis=1)
    share = envelope / (1.02 * highest[:, None])
    unbent = envelope / (1 - share**term.order) ** (1 / term.order)
    reached = _with_exponential(fit, term.mode, unbent, (share * (1 - share**term.order)) ** 2 * (share < 0.85))
    below = fit.with_terms({term: np.log(highest) + 3 / term.order}).refined(2)
    reached = reached.with_terms({term: np.log(highest)}).refined(3)
    return below.choose(below.misfit < reached.misfit + 4, reached)


def _add_clip(fit: Fit, term: Term) -> Fit:
    peak = np.ptp(fit.residual + fit.waveform.render(fit.values).oscillation, axis=1) / 2
    return fit.with_terms({term: np.log(peak * (1.5 if term.order == 1 else 0.97) + _TINY)})


def _add_onset(fit: Fit) -> Fit:
    """Start each window where its first mode reaches a fair share of its peak."""
    time, envelope = track_basis(fit.waveform.samples, 1), _measured_envelope(fit, 0)
    early, late = (time[np.argmax(envelope > share * envelope.max(axis=1)[:, None], axis=1)] for share in (0.3, 0.7))
    rise = late - early + 2 * time[1]
    start = early - rise / 3
    gate = 1 - np.exp(-np.maximum(time - start[:, None], 0) / rise[:, None])
    fresh = _with_exponential(fit, 0, envelope / (gate + 1e-3), (envelope * (gate > 0.5)) ** 2)
    return fresh.with_terms({Term(Kind.ONSET, 0, 0): start, Term(Kind.ONSET, 0, 1): np.log(rise)})


def _leading_pattern(fit: Fit) -> np.ndarray:
    alike = fit.residual / (np.linalg.norm(fit.residual, axis=1, keepdims=True) + _TINY)
    pattern = np.linalg.eigh(alike @ alike.T)[1][:, -1] @ alike
    return pattern / (np.linalg.norm(pattern) + _TINY)


def _add_pattern(fit: Fit, pattern: np.ndarray) -> Fit:
    patterns = fit.waveform.patterns
    grown = replace(fit, waveform=replace(fit.waveform, patterns=np.vstack([patterns, pattern])))
    return grown.with_terms({Term(Kind.PATTERN, 0, len(patterns)): fit.residual @ pattern})
