"""The knowledge features of a whole event. None depends on a unit, an offset, a sign, the channel order or the rate.

Forcing builds up from nothing, or beats, and then holds a thin line at a fixed amplitude, often with harmonics and
with waves that travel away from the source. A natural mode jumps and decays, wanders under noise, or grows
exponentially until a limiter stops it, and stands still in space.
"""

from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from scipy import fft, ndimage

from engine.verdicts.course import ORDERS, RATE, TINY, Course, leading_vector

# An amplitude holds while it keeps within this share, and a level counts once it has held for this many cycles.
HOLDS_WITHIN, _HOLDS_CYCLES = 0.12, 4
# How far before and after the event the record is looked at, in cycles.
_NEAR_CYCLES, _AROUND_CYCLES = 10, 60
# A swell rises above the second of these shares of the level, from below the first.
_SWELL = (0.35, 0.6)
# A harmonic counts where it is this many times what is found between the harmonics.
_CLEAR_HARMONIC = 4


def _feature(scale: float) -> Any:
    """The SVM reads `arcsinh(value / scale)`: the value up to about the scale, and its logarithm beyond."""
    return field(metadata={"scale": scale})


@dataclass(frozen=True)
class Features:
    """Amplitudes are shares of the event's level, changes are in nepers, and phases are in radians."""

    cycles: float = _feature(1)
    noise: float = _feature(0.01)
    # How much of the record lies to each side, up to `_NEAR_CYCLES`, and the usual amplitude outside the event.
    cycles_before: float = _feature(1)
    cycles_after: float = _feature(1)
    level_around: float = _feature(0.03)
    # The activity at all frequencies around the start, over that in the rest of the event.
    disturbance: float = _feature(1)
    rise_cycles: float = _feature(1)
    rise_from: float = _feature(0.1)
    # The rise's first half in time over its second, as a logarithm: above zero if it gathers pace.
    rise_bend: float = _feature(1)
    fall_cycles: float = _feature(1)
    # The one exponential that fits the event best, and the amplitude's scatter about it.
    change: float = _feature(0.02)
    misfit: float = _feature(0.005)
    # The same between the rise and the fall.
    held_change: float = _feature(0.005)
    held_misfit: float = _feature(0.002)
    # The share of the event at its usual amplitude; at any amplitude that holds; and how many distinct ones hold.
    plateau_share: float = _feature(1)
    holding_share: float = _feature(1)
    levels: float = _feature(1)
    swells: float = _feature(1)
    phase_wander: float = _feature(0.005)
    second_harmonic: float = _feature(0.01)
    third_harmonic: float = _feature(0.01)
    higher_harmonics: float = _feature(0.01)
    # How far channels of one quantity are from swinging in phase or in opposition, and how many were compared.
    travelling: float = _feature(0.003)
    channels: float = _feature(1)
    early_shape_change: float = _feature(0.02)
    late_shape_change: float = _feature(0.02)
    # What else swings near the frequency in the event's second half.
    other_lines: float = _feature(0.01)

    def as_vector(self) -> np.ndarray:
        return np.arcsinh([getattr(self, each.name) / each.metadata["scale"] for each in fields(self)])

    @classmethod
    def from_vector(cls, vector: np.ndarray) -> Self:
        return cls(*(np.sinh(vector) * [each.metadata["scale"] for each in fields(cls)]))

    @property
    def strongest_harmonic(self) -> float:
        return max(self.second_harmonic, self.third_harmonic, self.higher_harmonics)


def event_features(course: Course) -> Features:
    parts = (_circumstances, _rise_and_fall, _steadiness, _harmonics, _shape)
    return Features(**{name: float(value) for part in parts for name, value in part(course).items()})


def _circumstances(course: Course) -> dict[str, float]:
    first, stop, reach = course.span.start, course.span.stop, _AROUND_CYCLES * RATE
    around = np.r_[course.amplitude[max(first - reach, 0) : first], course.amplitude[stop : stop + reach]]
    at_start = course.activity[max(first - 3 * RATE, 0) : first + 3 * RATE].max()
    return {
        "cycles": (stop - first) / RATE,
        "noise": course.noise,
        "cycles_before": min(first / RATE, _NEAR_CYCLES),
        "cycles_after": min((len(course.amplitude) - stop) / RATE, _NEAR_CYCLES),
        "level_around": np.median(around) if len(around) else 0.3,
        "disturbance": at_start / (np.quantile(course.activity[course.span], 0.8) + TINY),
    }


def _rise_and_fall(course: Course) -> dict[str, float]:
    amplitude, top = course.amplitude[course.span], course.level.max()
    start = min(course.level[0], 0.8 * top)
    low, middle, high = (np.argmax(course.level >= start + share * (top - start)) for share in (0.05, 0.45, 0.85))
    return {
        "rise_cycles": course.rise / RATE,
        "rise_from": min(amplitude[: RATE + 1].max(), 2),
        "rise_bend": np.log((middle - low + 1) / (high - middle + 1)),
        "fall_cycles": np.argmax(amplitude[::-1] >= 0.9 * top) / RATE,
    }


def straight_line(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The change along the best line through the values, and their scatter about it."""
    weights, place = (weights + TINY) / (weights + TINY).sum(), np.linspace(0, 1, len(values))
    place, values = place - weights @ place, values - weights @ values
    change = weights @ (place * values) / (weights @ place**2 + TINY)
    return change, np.sqrt(weights @ (values - change * place) ** 2)


def _steadiness(course: Course) -> dict[str, float]:
    level, logs = course.level, np.log(course.level + 1e-3)
    # Smoothing rounds off the ends.
    edge = min(round(course.smoothing) + RATE, (len(level) - 1) // 4)
    inner = slice(edge, len(level) - edge)
    high = np.flatnonzero(level >= 0.9 * np.median(level))
    held = slice(high[0] + min(edge, (high[-1] - high[0]) // 4), high[-1] + 1 - min(edge, (high[-1] - high[0]) // 4))
    change, misfit = straight_line(logs[inner], level[inner])
    held_change, held_misfit = straight_line(logs[held], level[held])

    width = max(_HOLDS_CYCLES * RATE, len(level) // 12)
    holding = ndimage.maximum_filter1d(logs, width) - ndimage.minimum_filter1d(logs, width) < HOLDS_WITHIN / 3
    steady = np.sort(logs[holding & (level > 0.15)])
    crossings = np.sign(np.digitize(level / level.max(), _SWELL) - 1)
    crossings = np.r_[-1, crossings[crossings != 0]]
    return {
        "change": change,
        "misfit": misfit,
        "held_change": held_change,
        "held_misfit": held_misfit,
        "plateau_share": np.mean(abs(logs - np.median(logs)) < HOLDS_WITHIN),
        "holding_share": holding.mean(),
        "levels": np.count_nonzero(np.diff(steady, prepend=-np.inf) > HOLDS_WITHIN),
        "swells": np.count_nonzero(np.diff(crossings) > 0),
        "phase_wander": straight_line(np.unwrap(np.angle(course.envelope[course.span]))[held], level[held])[1],
    }


def harmonic_shares(course: Course) -> dict[int, float]:
    """Each order's amplitude over the fundamental's, across the channels; zero where it does not stand out."""
    weights = course.level * np.hanning(len(course.level) + 2)[1:-1]
    *sizes, between = np.linalg.norm(course.in_step[..., course.span] @ weights, axis=1) / (
        course.level @ weights + TINY
    )
    return {
        int(order): size * (size > _CLEAR_HARMONIC * between) for order, size in zip(ORDERS[1:], sizes, strict=False)
    }


def _harmonics(course: Course) -> dict[str, float]:
    shares = harmonic_shares(course)
    late = course.sharp[(course.span.start + course.span.stop) // 2 : course.span.stop]
    power = abs(fft.fft(late * np.hanning(len(late) + 2)[1:-1])) ** 2
    apart = abs(fft.fftfreq(len(late))) > max(2.5 / len(late), 0.02)
    return {
        "second_harmonic": shares[2],
        "third_harmonic": shares[3],
        "higher_harmonics": max(shares[4], shares[5]),
        "other_lines": np.sqrt(power[apart].max(initial=0) / (power.sum() + TINY)),
    }


def _shape(course: Course) -> dict[str, float]:
    """Whether the pattern across the channels stands still, and whether it is the same early and late."""
    shape, quantities = leading_vector(course.bands[0][:, course.span]), np.array(course.quantities)
    weights = abs(shape) ** 2
    alike = (quantities[:, None] == quantities) * np.outer(weights, weights) * (1 - np.eye(len(shape)))
    # Twice the angle forgives unnamed channels that are a quarter of a cycle apart, as speed and angle are.
    apart = np.sin(2 * np.angle(np.outer(shape, shape.conj()))) ** 2
    stray, amplitude, third = course.stray[course.span], course.amplitude[course.span], len(course.level) // 3 + 1
    return {
        "travelling": (alike * apart).sum() / (alike.sum() + 1e-9),
        "channels": 1 / (weights @ weights),
        "early_shape_change": stray[:third].sum() / (amplitude[:third].sum() + TINY),
        "late_shape_change": stray[-third:].sum() / (amplitude[-third:].sum() + TINY),
    }
