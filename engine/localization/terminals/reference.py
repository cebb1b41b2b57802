"""Angles that are given against a reference bus lack that bus's own swing, which energy flow needs."""

import numpy as np

from engine.localization.phasors import Phasors
from engine.recording import Quantity

# Angles are not absolute where frequency channels differ from them by this share, which no filter's delay explains.
# Among fewer than three buses chance could, so it takes twice as much.
_DISAGREEMENT = 0.25
_FEWEST_PLANTS = 3
# A usual machine: inertia constant in seconds, then damping, transient reactance and loading in per unit. The mains
# frequency in rad/s matters too little to be looked up.
_INERTIA_S, _DAMPING, _TRANSIENT_X, _LOADING, _MAINS_RAD_S = 4.0, 10.0, 0.3, 0.8, 377.0


def measured_angles(phasors: Phasors) -> dict[str, complex]:
    """By bus, without those that come from a frequency channel."""
    angles = {
        bus: reading.phasor
        for (quantity, bus, _), reading in phasors.readings.items()
        if quantity is Quantity.VOLTAGE_ANGLE and not np.isnan(reading.level)
    }
    return angles | dict.fromkeys(phasors.reference_buses if angles else (), 0j)


def reference_swing(phasors: Phasors, plants: dict[str, tuple[complex, float]]) -> complex:
    """What to add to each measured angle, in radians; zero where they are absolute.

    `plants` has, by bus, each plant's swing in MW and its output in MVA.
    """
    angles = measured_angles(phasors)
    if both := sorted(angles.keys() & phasors.frequency_angles.keys()):
        given, absolute = (np.array([known[bus] for bus in both]) for known in (angles, phasors.frequency_angles))
        shift = (absolute - given).mean()
        if_delayed = np.linalg.norm(absolute - given * np.exp(1j * np.angle(np.vdot(given, absolute))))
        if_shifted = np.linalg.norm(absolute - given - shift)
        least = _DISAGREEMENT * np.linalg.norm(absolute) * (1 if len(both) >= 3 else 2)
        return shift if phasors.reference_buses or if_delayed > max(least, 2 * if_shifted) else 0j
    buses = sorted(angles.keys() & plants.keys())
    if not phasors.reference_buses or len(buses) < _FEWEST_PLANTS:
        return 0j
    swings, outputs = map(np.array, zip(*(plants[bus] for bus in buses), strict=True))
    return _from_machines(phasors.s, np.array([angles[bus] for bus in buses]), swings, outputs)


def _from_machines(s: complex, angles: np.ndarray, swings_mw: np.ndarray, outputs_mva: np.ndarray) -> complex:
    """A machine that is not the source swings as its power drives it, so each one tells the reference's swing.

    This is their geometric median, in which those that swing least count most.
    """
    swings = _LOADING * swings_mw / np.maximum(outputs_mva, 0.1 * outputs_mva.max() + 1e-30)
    told = swings * (-_MAINS_RAD_S / (2 * _INERTIA_S * s**2 + _DAMPING * s) - _TRANSIENT_X) - angles
    weights = 1 / (abs(swings) + 0.1 * abs(swings).max() + 1e-30) ** 2
    middle = np.average(told, weights=weights)
    for _ in range(20):
        distances = abs(told - middle)
        middle = np.average(told, weights=weights / (distances + 1e-3 * distances.mean() + 1e-30))
    return complex(middle)
