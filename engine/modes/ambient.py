"""The modes in one window of ambient data, on any number of channels."""

from collections.abc import Sequence

import numpy as np

from engine.modes.components import LOWEST_HZ, Components, ambient_components
from engine.modes.results import AmbientMode, ShapeEntry
from engine.modes.subspace import identify
from engine.recording import Channel, Quantity

# With less, the bounds would be wider than any damping of interest.
SHORTEST_S = 150.0
# Of the rate: 2.5 Hz at the usual one. Higher poles describe the edge of the band.
HIGHEST_SHARE = 0.42
# Beyond this a pole is part of the spectrum's background, and no mode that anyone watches.
MOST_DAMPING_PERCENT = 25.0
# A mode is listed if its upper bound is within this many points, and if lines hid less than this share of its peak.
WIDEST_BOUND_PERCENT, MOST_HIDDEN = 10.0, 0.7
MOST_IN_SHAPE = 20
# Standard errors to a 90% bound: between the normal distribution's 1.64 and Student's 1.83 for the jackknife.
_BOUND_ERRORS = 1.72
# A mode's shape is given in the first of these that two channels measure.
_SHAPE_QUANTITIES = (Quantity.SPEED, Quantity.FREQUENCY, Quantity.VOLTAGE_ANGLE, Quantity.ACTIVE_POWER)


def estimate_ambient_modes(
    changes: np.ndarray, measured: np.ndarray, rate_hz: float, channels: Sequence[Channel]
) -> list[AmbientMode]:
    """The modes in a window, by frequency, from subspace identification with forced lines and events left out.

    `changes` is each channel's change from sample to sample, channels by samples, and `measured` marks the samples
    that are no gap.
    """
    if measured.sum() < SHORTEST_S * rate_hz:
        return []
    components = ambient_components(changes, measured, rate_hz, channels)
    if components is None or components.duration_s < SHORTEST_S / 2:
        return []
    poles = identify(components.signals, components.weight, components.rate_hz)
    modes: list[AmbientMode] = []
    for pole, error, shape in zip(poles.values, poles.decay_error, poles.shapes.T, strict=True):
        if not _is_mode(pole, components):
            continue
        damping = -100 * pole.real / abs(pole)
        # No estimate is surer than the Cramér-Rao bound, however small its jackknife error.
        relative_error = max(error / -pole.real, (-pole.real * components.duration_s) ** -0.5)
        spread = np.exp(min(_BOUND_ERRORS * relative_error, 10))
        if damping * (spread - 1) < WIDEST_BOUND_PERCENT:
            modes.append(
                {
                    "frequency_hz": float(pole.imag / (2 * np.pi)),
                    "damping_percent": float(damping),
                    "damping_low_percent": float(damping / spread),
                    "damping_high_percent": float(damping * spread),
                    "shape": _shape(components.loadings @ shape, channels),
                }
            )
    return sorted(modes, key=lambda mode: mode["frequency_hz"])


def _is_mode(pole: complex, components: Components) -> bool:
    frequency_hz, half_width_hz = pole.imag / (2 * np.pi), -pole.real / (2 * np.pi)
    hidden_bins = np.count_nonzero(abs(components.lines_hz - frequency_hz) < half_width_hz)
    return bool(
        LOWEST_HZ <= frequency_hz <= HIGHEST_SHARE * components.rate_hz
        and -100 * pole.real / abs(pole) < MOST_DAMPING_PERCENT
        # A peak that the window cannot resolve is a line.
        and half_width_hz * components.duration_s > 0.5
        and hidden_bins * components.rate_hz / len(components.weight) < MOST_HIDDEN * 2 * half_width_hz
    )


def _shape(amplitudes: np.ndarray, channels: Sequence[Channel]) -> list[ShapeEntry]:
    """Channels of one quantity and unit, so that their sizes compare."""
    kinds: dict[tuple[Quantity, str], list[int]] = {}
    for row, channel in enumerate(channels):
        kinds.setdefault((channel.quantity, channel.unit), []).append(row)
    preferred = [rows for wanted in _SHAPE_QUANTITIES for kind, rows in kinds.items() if kind[0] == wanted and rows[1:]]
    rows = preferred[0] if preferred else max(kinds.values(), key=len)
    rows = sorted(rows, key=lambda row: -abs(amplitudes[row]))[:MOST_IN_SHAPE]
    return [
        {
            "channel": channels[row].name,
            "bus": channels[row].bus,
            "magnitude": round(float(abs(relative)), 4),
            "phase_deg": round(float(np.angle(relative, deg=True)), 1),
        }
        for row, relative in zip(rows, amplitudes[rows] / amplitudes[rows[0]], strict=True)
    ]
