"""Which of a file's channels make one phasor, whether it is a voltage, and of which phase."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.formats.naming import ANGLE_OF, Meaning
from engine.recording import Finding, Quantity

# No current is this large, in amperes.
_SURELY_VOLTS = 30_000
# Phasors of one voltage level agree this closely, and the phases of one set this closely, as shares.
_SAME_LEVEL, _BALANCED = 0.1, 0.4
_ANGLE_TOLERANCE_DEG = 25
# The negative and zero sequences are under this share of the positive one.
_SMALL_SEQUENCE = 0.2
_PHASE_IN_PLACE = re.compile(r"(?i)(.*?)[ _.:-]*(?<![a-z\d])l?([abc123])")
_SEQUENCES = {"0": "zero", "1": "positive", "2": "negative"}


@dataclass
class Glance:
    """A few samples of every channel, against which what the names say is checked."""

    # Channels by samples, with NaN where one is missing.
    values: np.ndarray

    @cached_property
    def levels(self) -> np.ndarray:
        """Each channel's median size without its zeros; NaN if it has nothing else."""
        sizes = np.sort(np.where(self.values == 0, np.nan, np.abs(self.values)), axis=1)
        return sizes[np.arange(len(sizes)), np.isfinite(sizes).sum(axis=1) // 2]


@dataclass
class Phasor:
    """A magnitude and its angle, or a real part and its imaginary one. A waveform is one with no second part."""

    meanings: list[Meaning]
    rows: list[int]

    @property
    def first(self) -> Meaning:
        return self.meanings[0]

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == 2

    def set(self, **facts: object) -> None:
        for meaning in self.meanings:
            vars(meaning).update(facts)

    def level(self, glance: Glance) -> float:
        if self.is_whole and self.first.part == "real":
            return float(np.hypot(*np.nan_to_num(glance.levels[self.rows])))
        return float(glance.levels[self.rows[0]])

    def angles_rad(self, glance: Glance) -> np.ndarray:
        first, second = glance.values[self.rows]
        if self.first.part == "real":
            return np.arctan2(second, first)
        unit = self.meanings[1].unit
        in_radians = unit == "rad" or (not unit and not (np.abs(second) > 2 * np.pi + 0.01).any())
        return second if in_radians else np.radians(second)

    def lead_deg(self, other: "Phasor", glance: Glance) -> float:
        """How far this one is ahead of the other, on average."""
        turns = np.exp(1j * np.nan_to_num(self.angles_rad(glance) - other.angles_rad(glance), nan=0, posinf=0))
        return float(np.angle(turns[turns != 1].sum(), deg=True))

    def is_like(self, other: "Phasor", glance: Glance) -> bool:
        """As two meters on one bus are. One that is out is like any other."""
        apart = abs(self.level(glance) / other.level(glance) - 1) > _SAME_LEVEL
        return not (apart or abs(self.lead_deg(other, glance)) > _ANGLE_TOLERANCE_DEG)


def pair(meanings: Sequence[Meaning], glance: Glance, findings: list[Finding]) -> list[Phasor]:
    """The voltages and currents among the channels, whose meanings it completes."""
    _tell_angles_from_phase_a(meanings)
    phasors = _gathered(meanings)
    _tell_voltages_from_currents(phasors, glance, findings)
    sets: dict[object, list[Phasor]] = defaultdict(list)
    for phasor in phasors:
        if phasor.first.label and not phasor.first.phase:
            sets[phasor.first.bus, phasor.first.branch].append(phasor)
    for numbered in sets.values():
        _find_phases(numbered, glance)
    _find_phases_in_places(phasors, glance)
    return [phasor for phasor in phasors if phasor.first.quantity in ANGLE_OF]


def _tell_angles_from_phase_a(meanings: Sequence[Meaning]) -> None:
    """`VA` beside `VM` is an angle, whereas beside `VB` it is a phase."""
    seen = {(one.bus, one.branch, one.quantity, one.phase, one.part) for one in meanings}
    for one in meanings:
        if one.phase == "a" and (one.part == "angle" or not (one.part or one.unit)):
            here = (one.bus, one.branch, one.quantity)
            is_phase = (*here, "b", one.part) in seen or (*here, "a", "magnitude") in seen
            if (*here, "", "magnitude") in seen and not is_phase:
                one.part, one.phase = "angle", ""


def _gathered(meanings: Sequence[Meaning]) -> list[Phasor]:
    waiting: dict[object, list[Phasor]] = defaultdict(list)
    seconds: dict[object, list[int]] = defaultdict(list)
    for row, one in enumerate(meanings):
        if one.quantity in ANGLE_OF or one.part:
            key = (one.bus, one.branch, one.label, one.phase, one.part in ("real", "imaginary"))
            if one.part in ("angle", "imaginary"):
                seconds[key].append(row)
            else:
                waiting[key].append(Phasor([one], [row]))
    for place, rows in seconds.items():
        # Those that say what they belong to choose first, and a lone `Angle` is the voltage's.
        for row in sorted(rows, key=lambda row: meanings[row].quantity == Quantity.OTHER):
            one = meanings[row]
            free = [
                phasor
                for phasor in waiting[place]
                if not phasor.is_whole and len({phasor.first.quantity, one.quantity} - {Quantity.OTHER}) < 2
            ]
            if free:
                own = min(free, key=lambda phasor: len(rows) == 1 and phasor.first.quantity != Quantity.VOLTAGE)
                own.meanings.append(one)
                own.rows.append(row)
                own.set(quantity=one.quantity if own.first.quantity == Quantity.OTHER else own.first.quantity)
    return sorted((phasor for found in waiting.values() for phasor in found), key=lambda phasor: phasor.rows[0])


def _tell_voltages_from_currents(phasors: Sequence[Phasor], glance: Glance, findings: list[Finding]) -> None:
    """Where neither name nor unit says: a PMU's voltages share a level, and it sends one of them first."""
    unknown: dict[str | None, list[Phasor]] = defaultdict(list)
    for phasor in phasors:
        if phasor.first.quantity == Quantity.OTHER and phasor.is_whole:
            unknown[phasor.first.bus].append(phasor)
    for own in unknown.values():
        levels = np.nan_to_num([phasor.level(glance) for phasor in own])
        voltage_level = levels.max() if levels.max() > _SURELY_VOLTS else levels[0]
        for phasor, level in zip(own, levels, strict=True):
            is_voltage = level > _SURELY_VOLTS or abs(level - voltage_level) <= _SAME_LEVEL * voltage_level
            phasor.set(quantity=Quantity.VOLTAGE if is_voltage else Quantity.CURRENT)
    if unknown:
        message = "The file does not say which phasors are voltages, so their sizes decided; check the channel map."
        findings.append(Finding("assumed", message))


def _find_phases(numbered: list[Phasor], glance: Glance) -> None:
    """The numbers in V1, V2 and V3 may count phases, sequences or circuits. The values tell which."""
    for kind in ANGLE_OF:
        own = [phasor for phasor in numbered if phasor.first.quantity == kind]
        for three in zip(own, own[1:], own[2:], strict=False):
            if not three[0].first.phase and _are_phases(three, glance):
                for phasor, phase in zip(three, "abc", strict=True):
                    phasor.set(phase=phase, label=three[0].first.label)
    levels = {(phasor.first.quantity, phasor.first.label): phasor.level(glance) for phasor in numbered}
    small = [(Quantity.VOLTAGE, "0"), (Quantity.VOLTAGE, "2"), (Quantity.CURRENT, "0")]
    # A PDC numbers its phasors right through, so that only one of them is the first.
    each_from_one = all((kind, "1") in levels for kind, _ in levels)
    if each_from_one and any(levels.get(key, np.inf) < _SMALL_SEQUENCE * levels.get((key[0], "1"), 0) for key in small):
        for phasor in numbered:
            if phasor.first.label in _SEQUENCES and not phasor.first.phase:
                phasor.set(phase=_SEQUENCES[phasor.first.label], label="")


def _find_phases_in_places(phasors: Sequence[Phasor], glance: Glance) -> None:
    """`Meter L1`, `Meter L2` and `Meter L3` may be three meters, or the phases of one."""
    places: dict[str, list[tuple[str, Phasor]]] = defaultdict(list)
    for phasor in phasors:
        if not (phasor.first.phase or phasor.first.branch) and (
            found := _PHASE_IN_PLACE.fullmatch(phasor.first.bus or "")
        ):
            places[found[1]].append(("abc"["abc123".index(found[2].lower()) % 3], phasor))
    for bus, own in places.items():
        kind = Quantity.VOLTAGE if any(one.first.quantity == Quantity.VOLTAGE for _, one in own) else Quantity.CURRENT
        three = {phase: one for phase, one in own if one.first.quantity == kind}
        if len(three) == 3 and _are_phases([three[phase] for phase in "abc"], glance):
            for phase, phasor in own:
                phasor.set(bus=bus or None, phase=phase)


def _are_phases(three: Sequence[Phasor], glance: Glance) -> bool:
    levels = np.array([phasor.level(glance) for phasor in three])
    if not np.ptp(levels) < _BALANCED * levels.max():
        return False
    if all(phasor.is_whole for phasor in three):
        leads_deg = np.array([three[0].lead_deg(three[1], glance), three[1].lead_deg(three[2], glance)])
        return bool((np.abs(leads_deg - np.copysign(120, leads_deg[0])) < _ANGLE_TOLERANCE_DEG).all())
    # Waveforms of three phases add up to nearly nothing.
    total = np.abs(np.nan_to_num(glance.values[[phasor.rows[0] for phasor in three]]).sum(axis=0))
    return bool(np.median(total) < _SMALL_SEQUENCE * levels.min())
