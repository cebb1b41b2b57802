"""One scale for swings in any quantity: a size of 1 is what an operator would call large."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.events.settings import FINDER
from engine.formats.naming import ANGLES
from engine.recording import Channel, Quantity

POWERS = (Quantity.ACTIVE_POWER, Quantity.REACTIVE_POWER)

_SIZES = FINDER.sizes
# The operators' unit for each of a file's units, and how many of it that is.
_STANDARD = {
    **{prefix + "W": ("MW", factor) for prefix, factor in {"": 1e-6, "k": 1e-3, "M": 1.0, "G": 1e3}.items()},
    **{prefix + "var": ("Mvar", factor) for prefix, factor in {"": 1e-6, "k": 1e-3, "M": 1.0}.items()},
    "V": ("kV", 1e-3),
    "kV": ("kV", 1.0),
}
_HERTZ = {"Hz": 1.0, "mHz": 1e-3}
# Operators think in powers, so another quantity is quoted only where it swings this much more.
_RELUCTANCE = {**dict.fromkeys(POWERS, 1), Quantity.VOLTAGE: 2, Quantity.CURRENT: 3, Quantity.OTHER: 3}
_RELUCTANCE_OF_THE_REST = 4
_WITH_A_LEVEL = (*POWERS, Quantity.VOLTAGE, Quantity.CURRENT, Quantity.OTHER)
_GRID_WIDE = (Quantity.VOLTAGE, Quantity.FREQUENCY, Quantity.SPEED, Quantity.ROCOF, *ANGLES)


def standard_unit(channel: Channel, base_mva: float) -> tuple[str, float] | None:
    """MW, Mvar, or a voltage's kV or pu, and the factor that converts to it; None where the unit does not say."""
    if channel.quantity in POWERS and channel.unit == "pu":
        return "MW" if channel.quantity == Quantity.ACTIVE_POWER else "Mvar", base_mva
    if channel.quantity == Quantity.VOLTAGE and channel.unit == "pu":
        return "pu", 1.0
    return _STANDARD.get(channel.unit) if channel.quantity in (*POWERS, Quantity.VOLTAGE) else None


@dataclass(frozen=True)
class Yardsticks:
    """Arrays with one entry for each channel."""

    # The RMS of a large swing at 1 Hz in the channel's unit, the power of the frequency that it goes with, and the
    # least that it may become.
    rms: np.ndarray
    exponent: np.ndarray
    least_rms: np.ndarray
    # The largest size that the channel can give, and what its size is divided by in choosing the channel to quote.
    most: np.ndarray
    reluctance: np.ndarray
    # False where neither a unit nor a level says what is large. Such sizes only put events in order.
    known: np.ndarray
    # The size from which a swing is an event whatever its shape.
    alarming: np.ndarray
    # Whether it has a level to fall from when it is switched off, and whether it is a power in MW or Mvar.
    has_level: np.ndarray
    in_megawatts: np.ndarray

    def large_rms(self, frequency_hz: float) -> np.ndarray:
        return np.maximum(self.rms * frequency_hz**self.exponent, self.least_rms)

    def sizes(self, phasors: np.ndarray, frequency_hz: float) -> np.ndarray:
        """The size of each channel's complex peak amplitude."""
        plain = abs(phasors) / (np.sqrt(2) * self.large_rms(frequency_hz))
        return plain / np.hypot(1, plain / self.most)


def yardsticks_for(channels: Sequence[Channel], level: np.ndarray, one_signed: np.ndarray) -> Yardsticks:
    """`level` is each channel's usual magnitude, and `one_signed` whether it keeps to one side of zero."""
    kinds = [(Quantity.ACTIVE_POWER if c.quantity in POWERS else c.quantity, c.unit) for c in channels]
    alike = defaultdict(list)
    for row, kind in enumerate(kinds):
        alike[kind].append(row)
    highest = {kind: level[rows].max() for kind, rows in alike.items()}
    # Among many wandering deviations, a few keep to one side by chance.
    have_levels = {
        kind: np.average(one_signed[rows], weights=level[rows] + 1e-300 if kind[0] != Quantity.OTHER else None) >= 0.5
        for kind, rows in alike.items()
    }
    quantities = np.array([channel.quantity for channel in channels])
    rms = np.array(
        [
            _large_rms(channel, own * bool(signed or kind[0] != Quantity.OTHER), highest[kind], have_levels[kind])
            for channel, kind, own, signed in zip(channels, kinds, level, one_signed, strict=True)
        ]
    )
    is_angle, known = np.isin(quantities, ANGLES), rms > 0
    most = np.full(len(channels), np.inf)
    if (quantities == Quantity.ACTIVE_POWER).any():
        most[~np.isin(quantities, POWERS)] = _SIZES.most_of_the_rest
        most[np.isin(quantities, _GRID_WIDE) & known] = _SIZES.most_beside_power
    rms = np.where(known, rms, _SIZES.power_mw)
    alarming, in_megawatts = np.ones(len(channels)), np.array([channel.unit in ("MW", "Mvar") for channel in channels])
    small_plant = np.clip(
        _SIZES.small_plant_share * level.max(where=in_megawatts, initial=0) / rms, _SIZES.least_alarming, 1
    )
    alarming[in_megawatts] = np.maximum(small_plant, _SIZES.heavy_flow_share * level / rms)[in_megawatts]
    return Yardsticks(
        rms=rms,
        exponent=(quantities == Quantity.ROCOF) * 1.0 - is_angle,
        least_rms=is_angle * _SIZES.angle_deg,
        most=most,
        reluctance=np.array([_RELUCTANCE.get(channel.quantity, _RELUCTANCE_OF_THE_REST) for channel in channels]),
        known=known,
        alarming=np.where(known & (most > 1), alarming, np.inf),
        has_level=one_signed & known & np.isin(quantities, _WITH_A_LEVEL),
        in_megawatts=in_megawatts,
    )


def _large_rms(channel: Channel, level: float, highest: float, has_level: bool) -> float:
    """At 1 Hz, in the channel's unit; zero where nothing says. `highest` is the highest level among its like."""
    quantity, unit = channel.quantity, channel.unit
    if quantity in ANGLES:
        return float(np.degrees(_SIZES.frequency_hz))
    if quantity == Quantity.ROCOF:
        return 2 * np.pi * _SIZES.frequency_hz
    if quantity in (Quantity.FREQUENCY, Quantity.SPEED) and unit in _HERTZ:
        return _SIZES.frequency_hz / _HERTZ[unit]
    if quantity in POWERS and unit in _STANDARD:
        large = _SIZES.power_mw / _STANDARD[unit][1]
        # Whoever meters kilowatts has a small plant.
        return large if _STANDARD[unit][1] >= 1 else min(large, _SIZES.level_share * highest)
    if quantity in POWERS and unit == "pu":
        return _SIZES.level_share * max(highest, 1)
    if not has_level:
        return 0.0
    if quantity in (Quantity.FREQUENCY, Quantity.SPEED):
        # A deviation may keep to one side too, but never reaches a level of one per unit.
        return _SIZES.frequency_share * level * (level > 0.5)
    if quantity == Quantity.VOLTAGE:
        return _SIZES.voltage_share * max(level, highest if unit == "pu" else _SIZES.least_level_share * highest)
    return _SIZES.level_share * (level if quantity == Quantity.OTHER else highest)
