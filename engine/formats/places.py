"""Puts each current at the bus of the voltage that goes with it, where their names differ."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from engine.formats.naming import Meaning
from engine.formats.pairing import Glance, Phasor
from engine.recording import Finding, Quantity

# As a share of the highest voltage at a station.
_NIL = 0.03
_TOKEN = re.compile(r"[^\W_]+")
# Words that two places share without being one.
_ANY_PLACE = re.compile(r"(?i)(pmu|bus|busbar|sub|substation|station|site|unit|gen|meter)?")
_ANY_BUS = re.compile(r"(?i)(bus|busbar|[a-z])?\W*\d*")
_ANY_CIRCUIT = re.compile(r"(?i)(line|ln|feeder|fdr|circuit|ckt|bay|xfmr|transformer)(?![a-z]).*")


def place(meanings: Sequence[Meaning], phasors: Sequence[Phasor], glance: Glance, findings: list[Finding]) -> None:
    """Afterwards a PMU's voltage, currents and frequency share a bus, and each of its circuits is a branch."""
    spellings: dict[str, str] = {}
    for one in meanings:
        one.bus = one.bus and spellings.setdefault(one.bus.casefold(), one.bus)
    _join_by_name([phasor for phasor in phasors if phasor.is_whole], findings)
    at_bus: dict[str | None, list[Phasor]] = defaultdict(list)
    for phasor in phasors:
        at_bus[phasor.first.bus].append(phasor)
    for own in at_bus.values():
        _name_branches(own)
        _part_unlike_voltages([phasor for phasor in own if phasor.is_whole], glance)


def _of_kind(phasors: Sequence[Phasor], kind: Quantity) -> list[Phasor]:
    return [phasor for phasor in phasors if phasor.first.quantity == kind]


def _shared_start(one: str, other: str) -> int:
    """How many of the first name's characters are whole words that the second starts with too."""
    pairs = zip(_TOKEN.finditer(one), _TOKEN.finditer(other), strict=False)
    shared = list(takewhile(lambda pair: pair[0][0].casefold() == pair[1][0].casefold(), pairs))
    end = shared[-1][0].end() if shared else 0
    return 0 if _ANY_PLACE.fullmatch(one[:end]) else end


def _join_by_name(phasors: Sequence[Phasor], findings: list[Finding]) -> None:
    """`NORTH BUS1 V` and `NORTH LINE1 I` are both at NORTH."""
    voltages: dict[str, list[Phasor]] = defaultdict(list)
    for voltage in _of_kind(phasors, Quantity.VOLTAGE):
        voltages[voltage.first.bus or ""].append(voltage)
    currents = _of_kind(phasors, Quantity.CURRENT)
    strays = [one for one in currents if (one.first.bus or "") not in voltages and not one.first.branch]
    # A voltage with a current of its own name belongs to a meter that is complete.
    spare = set(voltages) - {current.first.bus for current in currents if current.first.bus}
    moved: dict[str, str] = {}
    for current in strays:
        own = current.first.bus or ""
        shared = {bus: _shared_start(own, bus) for bus in voltages if bus in spare or own.startswith(bus)}
        end = max(shared.values(), default=0)
        is_sole = len(voltages) == len(shared) == 1 and (not own or "" in shared or _ANY_CIRCUIT.fullmatch(own))
        if not end and not is_sole:
            continue
        bus = own[:end] or next(iter(voltages))
        current.set(bus=bus or None, branch=own[end:].strip(" _.-/") or None)
        moved |= {other: bus for other, length in shared.items() if length == end}
    for old, new in moved.items():
        for voltage in voltages[old]:
            voltage.set(bus=new or None, branch=voltage.first.branch or old[len(new) :].strip(" _.-/") or None)
    if moved:
        findings.append(Finding("assumed", "Currents were paired with voltages by their names; check the channel map."))


def _name_branches(phasors: Sequence[Phasor]) -> None:
    """Labels tell a bus's circuits apart, unless each labels a voltage too: then they are meters of their own."""
    labels = {
        kind: {phasor.first.label for phasor in _of_kind(phasors, kind)}
        for kind in (Quantity.VOLTAGE, Quantity.CURRENT)
    }
    voltages, currents = labels.values()
    is_meter = currents and any(phasor.is_whole or phasor.first.phase for phasor in phasors)
    if not is_meter and (len(voltages | currents) > 1 or _ANY_BUS.fullmatch(phasors[0].first.bus or "")):
        return
    if currents <= voltages and len(voltages) > 1:
        return
    for phasor in phasors:
        label, kind = phasor.first.label, phasor.first.quantity
        is_sole = len(labels[kind]) == 1 and (kind == Quantity.VOLTAGE or len(label) < 3)
        name = label if len(label) > 2 else "VI"[kind == Quantity.CURRENT] + label
        parts = [phasor.first.branch, None if is_sole or not label else name]
        phasor.set(label="", branch=" ".join(filter(None, parts)) or None)


def _part_unlike_voltages(phasors: Sequence[Phasor], glance: Glance) -> None:
    """A current that could go with either of two voltage levels goes with neither, until the user says which."""
    voltages = _of_kind(phasors, Quantity.VOLTAGE)
    branches = {voltage.first.branch for voltage in voltages}
    # A station's one voltage, called `BUS1` or the like, is on no branch.
    if len(branches) == 1 and not voltages[0].first.far_bus and _ANY_BUS.fullmatch(voltages[0].first.branch or ""):
        for voltage in voltages:
            voltage.set(branch=None)
    if all(current.first.branch in branches for current in _of_kind(phasors, Quantity.CURRENT)) or None in branches:
        return
    leading = [voltage for voltage in voltages if voltage.first.phase in ("", "a", "positive")]
    # One that is all but nil is another sequence, or on a dead bus.
    least = _NIL * max((voltage.level(glance) for voltage in leading), default=0)
    live = [voltage for voltage in leading if not voltage.level(glance) < least]
    if all(voltage.is_like(live[0], glance) for voltage in live[1:]):
        branches = {voltage.first.branch for voltage in leading if voltage.level(glance) < least}
    for phasor in phasors:
        if phasor.first.branch in branches:
            phasor.set(bus=f"{phasor.first.bus or ''} {phasor.first.branch}".strip(), branch=None)
