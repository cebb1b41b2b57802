"""Active and reactive power from voltage and current phasors."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np

from engine.formats.naming import ANGLE_OF, SOLE_BRANCH, phase_of
from engine.formats.units import read_unit
from engine.recording import Channel, Quantity

_KILOVOLTS, _KILOAMPERES = {"V": 1e-3, "kV": 1.0}, {"A": 1e-3, "kA": 1.0}
_NOMINAL_KV = np.array([110, 115, 132, 138, 161, 220, 230, 275, 330, 345, 380, 400, 500, 735, 765])


@dataclass(frozen=True)
class Terminal:
    active: Channel
    reactive: Channel
    # For each phase, or for the positive sequence alone: the rows of V, its angle, I and its angle.
    phases: list[list[int]]
    # Two wattmeters: Vab with Ia, less Vbc with Ic.
    between_lines: bool = False

    @property
    def rows(self) -> list[int]:
        return [row for phase in self.phases for row in phase]

    def power(self, values: np.ndarray, to_mva: float) -> tuple[np.ndarray, np.ndarray]:
        """P and Q, from the values of `rows`."""
        voltage, voltage_deg, current, current_deg = values.reshape(-1, 4, values.shape[1]).transpose(1, 0, 2)
        # One tangent of half the lag gives its cosine and its sine, in a third of their time.
        tangent = np.tan((voltage_deg - current_deg) * (np.pi / 360))
        squared = tangent * tangent
        scale = voltage * current * to_mva / (1 + squared)
        if self.between_lines:
            scale[1] *= -1
        return (scale * (1 - squared)).sum(axis=0), 2 * (scale * tangent).sum(axis=0)

    def resolution(self, values: np.ndarray, resolutions: np.ndarray, to_mva: float) -> float:
        """The swing in P or Q that the phasors' own resolutions amount to."""
        voltage, _, current, _ = np.abs(values).max(axis=1).reshape(-1, 4).T
        of_voltage, _, of_current, _ = resolutions.reshape(-1, 4).T
        return float(to_mva * (voltage @ of_current + current @ of_voltage))


def find_terminals(channels: Sequence[Channel]) -> list[Terminal]:
    """The currents that have an angle and a voltage phasor to go with them, and no power in the file."""
    places: dict[tuple[str | None, str | None], dict[Quantity, list[int]]] = {}
    for row, channel in enumerate(channels):
        alike = places.setdefault((channel.bus, channel.branch), {}).setdefault(channel.quantity, [])
        # A column that the file repeats counts once.
        stem = re.sub(r" #\d+", "", channel.name)
        if stem == channel.name or all(channels[other].name != stem for other in alike):
            alike.append(row)
    # For each bus, the places that have a voltage phasor: the bus itself, and then its branches.
    voltages: dict[str | None, list[dict[Quantity, list[int]]]] = {}
    for (bus, _), here in sorted(places.items(), key=lambda place: place[0][1] is not None):
        if Quantity.VOLTAGE_ANGLE in here:
            voltages.setdefault(bus, []).append(here)
    terminals = []
    for (bus, branch), here in places.items():
        if Quantity.CURRENT not in here or Quantity.ACTIVE_POWER in here:
            continue
        currents = _by_phase(here, Quantity.CURRENT, channels)
        metered = [here] if Quantity.VOLTAGE_ANGLE in here else voltages.get(bus, [])
        matches = (_matched(_by_phase(place, Quantity.VOLTAGE, channels), currents) for place in metered)
        if phases := next(filter(None, matches), None):
            name = branch if branch and branch.startswith(f"{bus}-") else ":".join(filter(None, (bus, branch)))
            own = replace(channels[phases[0][2]], branch=branch or SOLE_BRANCH, phase="", reversed=False, derived=True)
            active = replace(own, name=f"{name} P".strip(), quantity=Quantity.ACTIVE_POWER, unit="MW")
            reactive = replace(own, name=f"{name} Q".strip(), quantity=Quantity.REACTIVE_POWER, unit="Mvar")
            terminals.append(Terminal(active, reactive, phases, between_lines=len(phases) == 2))
    return terminals


def _by_phase(here: dict[Quantity, list[int]], kind: Quantity, channels: Sequence[Channel]) -> dict[str, list[int]]:
    """The rows of a place's magnitude and angle, for each phase that has exactly one of each."""
    parts = [here.get(kind, []), here.get(ANGLE_OF[kind], [])]
    # "VA" and "IA" name angles as often as phase A, so a lone magnitude says which phase it is.
    if len(parts[0]) == len(parts[1]) == 1:
        return {phase_of(channels[parts[0][0]]): [*parts[0], *parts[1]]}
    found: dict[str, list[int]] = {}
    for row in chain(*parts):
        found.setdefault(phase_of(channels[row]), []).append(row)
    whole = [kind, ANGLE_OF[kind]]
    return {phase: rows for phase, rows in found.items() if [channels[row].quantity for row in rows] == whole}


def _matched(voltages: dict[str, list[int]], currents: dict[str, list[int]]) -> list[list[int]]:
    """All three phases if both have them, or two wattmeters, or the positive sequence, or else one phase."""
    if all(phase in voltages and phase in currents for phase in "abc"):
        return [voltages[phase] + currents[phase] for phase in "abc"]
    if {"ab", "bc"} <= voltages.keys() and {"a", "c"} <= currents.keys():
        return [voltages["ab"] + currents["a"], voltages["bc"] + currents["c"]]
    pairs = [*product(("positive", ""), repeat=2), *zip("abc", "abc", strict=True)]
    return [voltages[one] + currents[other] for one, other in pairs if one in voltages and other in currents][:1]


def scale_to_mva(
    terminal: Terminal, channels: Sequence[Channel], level: Callable[[int], float], base_mva: float
) -> tuple[float | None, str]:
    """What turns V times I into MVA, if the units allow it, and what had to be assumed."""
    voltage_row, _, current_row, _ = terminal.phases[0]
    voltage_unit, between = read_unit(channels[voltage_row].unit)
    between = channels[voltage_row].between or between
    current_unit, assumed = channels[current_row].unit, []
    if channels[voltage_row].derived and not (voltage_unit and current_unit):
        return None, ""
    if not voltage_unit:
        volts = level(voltage_row)
        voltage_unit = "pu" if volts < 2 else "kV" if volts < 1000 else "V"
        assumed.append(f"voltages in {voltage_unit}")
    if not current_unit:
        current_unit = "pu" if voltage_unit == "pu" else "A"
        assumed.append(f"currents in {current_unit}")
    if voltage_unit == current_unit == "pu":
        share = 3**-0.5 if terminal.between_lines else 1 / len(terminal.phases)
        return base_mva * share, ", ".join([*assumed, f"a base of {base_mva:g} MVA"])
    if voltage_unit not in _KILOVOLTS or current_unit not in _KILOAMPERES:
        return None, ""
    to_kv = _KILOVOLTS[voltage_unit]
    if terminal.between_lines:
        return to_kv * _KILOAMPERES[current_unit], ", ".join(assumed)
    line_to_line = between == "LL" if between else _is_line_to_line(level(voltage_row) * to_kv)
    if not between:
        assumed.append("line-to-line voltages" if line_to_line else "phase-to-ground voltages")
    scale = 3 / len(terminal.phases) * to_kv * _KILOAMPERES[current_unit] / (3**0.5 if line_to_line else 1)
    return scale, ", ".join(assumed)


def _is_line_to_line(level_kv: float) -> bool:
    """Phasors are phase to ground unless only the other reading gives a voltage at which grids are run."""

    def is_usual(kv: float) -> bool:
        return bool(((kv > 0.95 * _NOMINAL_KV) & (kv < 1.1 * _NOMINAL_KV)).any())

    return level_kv > 100 and is_usual(level_kv) and not is_usual(level_kv * 3**0.5)
