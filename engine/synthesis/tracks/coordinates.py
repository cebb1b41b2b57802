"""Turns fitted values into columns that depend on each other as little as possible.

Growth becomes a damping ratio. A phase that is locked, to the window's start, to a delay or to other modes,
becomes its departure from that lock. A phase that is random is left out, and drawn afresh for each new window.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np

from engine.synthesis.tracks.waveform import Kind, Waveform

# Rayleigh's statistic, which chance exceeds once in 1,000 tries.
_LOCKED = 7.0
_MOST_ROWS = 500


@dataclass(frozen=True)
class Coordinates:
    # What is taken from each term's value, as a combination of the `_linkable` ones.
    links: np.ndarray
    # For each term, the middle of a locked phase, and whether it is a random one.
    middle: np.ndarray
    random: np.ndarray

    @classmethod
    def of(cls, waveform: Waveform, values: np.ndarray) -> Self:
        width = len(waveform.terms)
        links, middle, random = np.zeros((width, width + waveform.modes)), np.zeros(width), np.zeros(width, bool)
        for column in _phase_columns(waveform):
            link = _lock(waveform, values, column)
            if link is None:
                random[column] = True
                continue
            links[column] = link
            # The circle is cut in the widest gap between the phases.
            angles = np.sort((values[:, column] - _linkable(waveform, values) @ link) % (2 * np.pi))
            gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
            middle[column] = angles[gaps.argmax()] + gaps.max() / 2 + np.pi
        return cls(links, middle, random)

    def forward(self, waveform: Waveform, values: np.ndarray) -> np.ndarray:
        table, phases = values - _linkable(waveform, values) @ self.links.T - self.middle, _phase_columns(waveform)
        table[:, phases] = (table[:, phases] + np.pi) % (2 * np.pi) - np.pi
        growth, frequency = _rate_columns(waveform)
        table[:, growth] /= np.hypot(values[:, frequency], 2 * np.pi)
        return table

    def inverse(self, waveform: Waveform, table: np.ndarray) -> np.ndarray:
        values = table.copy()
        growth, frequency = _rate_columns(waveform)
        values[:, growth] *= np.hypot(values[:, frequency], 2 * np.pi)
        for column in _phase_columns(waveform):
            values[:, column] += self.middle[column] + _linkable(waveform, values) @ self.links[column]
        return values


def _phase_columns(waveform: Waveform) -> list[int]:
    starts = [waveform.column(Kind.PHASE, mode) for mode in range(waveform.modes)]
    return [*starts, *waveform.find(Kind.HARMONIC_PHASE)]


def _rate_columns(waveform: Waveform) -> list[list[int]]:
    return [[waveform.column(kind, mode, 1) for mode in range(waveform.modes)] for kind in (Kind.AMPLITUDE, Kind.PHASE)]


def _linkable(waveform: Waveform, values: np.ndarray) -> np.ndarray:
    """The values, then the phase that each mode gains before the onset."""
    onset = values[:, [waveform.column(Kind.ONSET)]] if waveform.find(Kind.ONSET) else 0
    return np.hstack([values, onset * values[:, _rate_columns(waveform)[1]]])


def _lock(waveform: Waveform, values: np.ndarray, column: int) -> np.ndarray | None:
    """The combination of other values that a phase follows, if any."""
    values = _linkable(waveform, values[:_MOST_ROWS])
    term, unit = waveform.terms[column], np.eye(values.shape[1])
    starts = unit[[waveform.column(Kind.PHASE, mode) for mode in range(waveform.modes)]]
    links = [0 * unit[0]]
    if term.kind == Kind.HARMONIC_PHASE:
        links += [-term.order * starts[term.mode], (1 - term.order) * starts[term.mode]]
    else:
        links += [-unit[len(waveform.terms) + term.mode], *starts[: term.mode]]
        # The side bands of a modulated mode mirror each other about it.
        links += [2 * middle - side for middle, side in permutations(starts[: term.mode], 2)]
    # Doubling the angle finds a lock whose sign varies, as that of a step up or down does.
    strengths = [max(_concentration(turns * (values[:, column] - values @ link)) for turns in (1, 2)) for link in links]
    if max(strengths) > _LOCKED:
        return links[0 if strengths[0] > 0.7 * max(strengths) else int(np.argmax(strengths))]
    delays, frequency = np.linspace(-1, 1, 2 * waveform.samples + 1), waveform.column(Kind.PHASE, term.mode, 1)
    concentration = _concentration(values[:, column] - delays[:, None] * values[:, frequency])
    return delays[concentration.argmax()] * unit[frequency] if concentration.max() > 2 * _LOCKED else None


def _concentration(angles: np.ndarray) -> np.ndarray:
    return abs(np.exp(1j * angles).sum(axis=-1)) ** 2 / angles.shape[-1]
