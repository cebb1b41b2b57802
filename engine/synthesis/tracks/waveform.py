"""A window as a few numbers: modes with amplitude and frequency tracks, on a baseline.

Time runs from 0 to 1 across the window. A mode is exp(amplitude track) * cos(phase track). Each track is a start
value, a slope, and Legendre polynomials, so orders 0 and 1 are the mode's starting size and phase, and its growth and
frequency.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

# Keeps a wild trial step from overflowing single precision.
_LARGEST_LOG = 15.0


class Kind(IntEnum):
    AMPLITUDE = 0
    PHASE = 1
    BASELINE = 2
    # The size of a shape that the family's windows share, such as a switching transient.
    PATTERN = 3
    # A harmonic's log size, where it follows the mode's envelope and where it follows its order's power of it.
    HARMONIC = 4
    DISTORTION = 5
    HARMONIC_PHASE = 6
    # The log level at which a mode's envelope saturates, and at which the waveform does. The order is the sharpness.
    CEILING = 7
    CLIP = 8
    # Order 0 is when the oscillation starts, and order 1 the log of the time it takes to build up.
    ONSET = 9
    # The phase gained for each neper that a ceiling holds back: a limit cycle has a frequency of its own.
    PULL = 10


class Term(NamedTuple):
    kind: int
    mode: int = 0
    order: int = 0


class Rendered(NamedTuple):
    windows: np.ndarray
    # Windows by terms by samples: the derivative by each value.
    jacobian: np.ndarray
    # Without the baseline and patterns.
    oscillation: np.ndarray
    squared_envelope: np.ndarray


@cache
def track_basis(samples: int, order: int, kind: int = Kind.PHASE) -> np.ndarray:
    """Order 1 is the time itself. Higher orders leave a mode's starting phase, or its mean amplitude, as it is."""
    if order == 0:
        return np.ones(samples, np.float32)
    curve = legendre(samples, order) / 2
    return curve - curve[0] if order == 1 or kind == Kind.PHASE else curve


@cache
def legendre(samples: int, order: int) -> np.ndarray:
    return np.polynomial.Legendre.basis(order)(2 * np.arange(samples) / samples - 1).astype(np.float32)


@dataclass(frozen=True)
class Waveform:
    terms: tuple[Term, ...]
    # Patterns by samples.
    patterns: np.ndarray

    @property
    def samples(self) -> int:
        return self.patterns.shape[1]

    @property
    def modes(self) -> int:
        return len({term.mode for term in self.find(Kind.AMPLITUDE).values()})

    def find(self, *kinds: Kind, mode: int | None = None) -> dict[int, Term]:
        """The terms of these kinds, by column."""
        return {j: term for j, term in enumerate(self.terms) if term.kind in kinds and mode in (None, term.mode)}

    def column(self, kind: Kind, mode: int = 0, order: int = 0) -> int:
        return self.terms.index(Term(kind, mode, order))

    def track(self, values: np.ndarray, kind: Kind, mode: int) -> np.ndarray:
        terms = self.find(kind, mode=mode)
        basis = np.array([track_basis(self.samples, term.order, kind) for term in terms.values()])
        return values[:, list(terms)].astype(np.float32) @ basis

    def render(self, values: np.ndarray) -> Rendered:
        """The windows that `values` (windows by terms) describe."""
        values = values.astype(np.float32)
        jacobian = np.zeros((len(self.terms), len(values), self.samples), np.float32)
        oscillation, squared_envelope = np.zeros((2, len(values), self.samples), np.float32)
        for mode in range(self.modes):
            wave, envelope = self._mode(values, mode, jacobian)
            oscillation += wave
            squared_envelope += envelope * envelope

        if self.find(Kind.ONSET):
            start, rise = self.find(Kind.ONSET)
            speed = np.exp(-np.clip(values[:, [rise]], -9, 3))
            elapsed = np.maximum(track_basis(self.samples, 1) - values[:, [start]], 0) * speed
            remaining = np.exp(-np.minimum(elapsed, 30))
            jacobian *= 1 - remaining
            jacobian[start] = -oscillation * remaining * speed * (elapsed > 0)
            jacobian[rise] = -oscillation * remaining * elapsed
            oscillation *= 1 - remaining
            squared_envelope *= (1 - remaining) ** 2

        for column, term in self.find(Kind.CLIP).items():
            level = np.exp(np.clip(values[:, [column]], -_LARGEST_LOG, _LARGEST_LOG))
            clipped, gain = _clip(oscillation / level, term.order)
            jacobian *= gain
            jacobian[column] = level * clipped - oscillation * gain
            oscillation = level * clipped

        windows = oscillation.copy()
        for column, term in self.find(Kind.BASELINE, Kind.PATTERN).items():
            shape = legendre(self.samples, term.order) if term.kind == Kind.BASELINE else self.patterns[term.order]
            jacobian[column] = shape
            windows += values[:, [column]] * shape
        return Rendered(windows, jacobian.transpose(1, 0, 2), oscillation, squared_envelope)

    def log_envelope(self, values: np.ndarray, mode: int) -> tuple[np.ndarray, np.ndarray | float]:
        """A mode's log amplitude under its ceiling, and the share of a change that the ceiling lets through."""
        free = self.track(values, Kind.AMPLITUDE, mode)
        passed: np.ndarray | float = 1.0
        for column, term in self.find(Kind.CEILING, mode=mode).items():
            excess = term.order * (free - values[:, [column]].astype(np.float32))
            softened = np.maximum(excess, 0) + np.log1p(np.exp(-np.minimum(abs(excess), 30)))
            free, passed = free - softened / term.order, expit(-np.clip(excess, -30, 30))
        return np.clip(free, -_LARGEST_LOG, _LARGEST_LOG), passed

    def _mode(self, values: np.ndarray, mode: int, jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_envelope, passed = self.log_envelope(values, mode)
        envelope, phase = np.exp(log_envelope), self.track(values, Kind.PHASE, mode)
        pulls = self.find(Kind.PULL, mode=mode)
        for column in pulls:
            held_back = self.track(values, Kind.AMPLITUDE, mode) - log_envelope
            phase += values[:, [column]] * held_back
        wave = envelope * np.cos(phase)
        by_size, by_phase = wave.copy(), -envelope * np.sin(phase)
        for column, term in self.find(Kind.HARMONIC, Kind.DISTORTION, mode=mode).items():
            power = term.order if term.kind == Kind.DISTORTION else 1
            size = np.exp(np.clip(power * log_envelope + values[:, [column]], -_LARGEST_LOG, _LARGEST_LOG))
            angle = term.order * phase + values[:, [column + 1]]
            jacobian[column], jacobian[column + 1] = size * np.cos(angle), -size * np.sin(angle)
            wave += jacobian[column]
            by_size += power * jacobian[column]
            by_phase += term.order * jacobian[column + 1]
        by_ceiling = by_size * (1 - passed)
        for column in pulls:
            jacobian[column] = by_phase * held_back
            by_ceiling -= by_phase * values[:, [column]] * (1 - passed)
        for column in self.find(Kind.CEILING, mode=mode):
            jacobian[column] = by_ceiling
        for kind, slope in ((Kind.AMPLITUDE, by_size - by_ceiling), (Kind.PHASE, by_phase)):
            for column, term in self.find(kind, mode=mode).items():
                np.multiply(slope, track_basis(self.samples, term.order, kind), out=jacobian[column])
        return wave, envelope


def _clip(signal: np.ndarray, sharpness: int) -> tuple[np.ndarray, np.ndarray]:
    """A limiter at 1 and its slope: tanh for a sharpness of 1, otherwise a hard limit."""
    if sharpness == 1:
        soft = np.tanh(signal)
        return soft, 1 - soft * soft
    return np.clip(signal, -1, 1), (abs(signal) < 1).astype(np.float32)
