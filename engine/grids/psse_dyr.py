"""Reads a PSS/E DYR file into the devices that ANDES solves, and keeps account of what is not read exactly."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from engine.grids.dyr_models import MODELS, Values
from engine.grids.grid import UnitCounts
from engine.grids.psse_fields import split_fields, to_number
from engine.grids.psse_raw import Raw

# A generator's bus and identifier.
Unit = tuple[int, str]

# For each of ANDES's groups, the group that it acts on and the parameter that says so. Needs come before their users.
ACTS_ON = {
    "SynGen": ("StaticGen", "gen"),
    "RenGen": ("StaticGen", "gen"),
    "TurbineGov": ("SynGen", "syn"),
    "Exciter": ("SynGen", "syn"),
    "PSS": ("Exciter", "avr"),
    "VoltComp": ("Exciter", "avr"),
    "RenExciter": ("RenGen", "reg"),
    "RenPlant": ("RenExciter", "ree"),
    "RenGovernor": ("RenExciter", "ree"),
    "RenAerodynamics": ("RenGovernor", "rego"),
    "RenPitch": ("RenAerodynamics", "rea"),
    "RenTorque": ("RenPitch", "rep"),
}
# Values that name a unit or a circuit, and may be letters.
IDENTIFIERS = ("JID", "CKT")
# A user-written model's name is followed by its class, its type and the counts of its four kinds of storage.
USER_MODEL_HEADER = 6
# PSS/E takes a machine without inertia as an infinite bus. This much, in seconds, is as good as one.
INFINITE_INERTIA_S = 1e5
MOST_BUSES_NAMED = 8


@dataclass(frozen=True)
class _Record:
    line: int
    unit: Unit
    model: str
    fields: list[str]


@dataclass
class Dyr:
    """What is made of a DYR file, for the generators that are in service."""

    units: list[Unit]
    # The name of an ANDES model and its parameters, per unit on the unit's rating.
    devices: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    # The unit of each device, by its `idx`.
    unit_of: dict[str, Unit] = field(default_factory=dict)
    # The units that each departure from the file applies to.
    departures: defaultdict[str, list[Unit]] = field(default_factory=lambda: defaultdict(list))
    unsupported: Counter[str] = field(default_factory=Counter)
    incomplete: set[Unit] = field(default_factory=set)

    def counts(self) -> UnitCounts:
        modelled = set(self.unit_of.values())
        approximated = modelled & self.incomplete.union(*self.departures.values())
        return UnitCounts(len(modelled - approximated), len(approximated), len(set(self.units) - modelled))

    def warnings(self) -> list[str]:
        said = [f"{departure}, at {_name_buses(units)}" for departure, units in self.departures.items()]
        if listed := ", ".join(f"{model} ({count})" for model, count in self.unsupported.most_common()):
            said.insert(0, f"unsupported dynamic models were left out, with the controls that depend on them: {listed}")
        if bare := sorted(set(self.units) - set(self.unit_of.values())):
            said.append(f"generators with no usable machine model inject constant power, at {_name_buses(bare)}")
        return said


def read_dyr(text: str, raw: Raw, isolated: set[int]) -> Dyr:
    """A record that cannot be used is left out with the controls that need it, and the rest are kept."""
    generators = {(one["bus"], one["subidx"]): one for model, one in raw.devices if model in ("PV", "Slack")}
    dyr = Dyr([unit for unit, generator in generators.items() if generator["u"] and unit[0] not in isolated])
    present: dict[tuple[Unit, str], Any] = {(unit, "StaticGen"): generators[unit]["idx"] for unit in dyr.units}
    by_group = defaultdict(list)
    for record in _records(text):
        if record.model not in MODELS:
            dyr.unsupported[record.model] += 1
            dyr.incomplete.add(record.unit)
        elif record.unit in generators:
            by_group[MODELS[record.model].group].append(record)
        else:
            dyr.departures["records of generators that the RAW file lacks are left out"].append(record.unit)

    for group, (need, link) in ACTS_ON.items():
        for record in by_group[group]:
            unit, model = record.unit, MODELS[record.model]
            if (unit, need) not in present:
                dyr.incomplete.add(unit)
                continue
            try:
                if (unit, group) in present or (need == "StaticGen" and (unit, "SynGen") in present):
                    raise ValueError("the unit has such a model already")
                values = _values(record)
                parameters = _parameters(record, values, generators[unit], present, raw)
            except ValueError as error:
                dyr.departures[f"{record.model} is left out, since {error}"].append(unit)
                continue
            if departure := model.departure(values):
                dyr.departures[f"{record.model} is approximated: {departure}"].append(unit)
            present[unit, group] = idx = f"{record.model} {unit[0]} {unit[1]}"
            dyr.unit_of[idx] = unit
            dyr.devices.append((model.solved_as or record.model, parameters | {"idx": idx, link: present[unit, need]}))
    return dyr


def _records(text: str) -> Iterator[_Record]:
    fields: list[str] = []
    # A slash ends a record, and the rest of its line is a comment. The last record may lack one.
    for number, line in enumerate([*text.splitlines(), "/"], 1):
        more, ended = split_fields("" if line.lstrip().startswith("@!") else line)
        # A heading that is not marked as a comment must not swallow the record below it.
        if fields or (more and more[0].isdecimal()):
            fields += more
        if ended:
            if len(fields) >= 3:
                bus, model, identifier, *values = fields
                if model.upper() == "USRMDL" and values:
                    model, values = values[0], values[1 + USER_MODEL_HEADER :]
                yield _Record(number, (int(bus), identifier.upper()), model.upper(), values)
            fields = []


def _values(record: _Record) -> Values:
    model = MODELS[record.model]
    fields = record.fields[:-1] if record.fields[-1:] == [""] else record.fields
    if len(fields) != len(model.names):
        raise ValueError(f"its record has {len(fields)} values, and the model takes {len(model.names)}")
    values = {}
    for name, text in zip(model.names, fields, strict=True):
        try:
            values[name] = 0.0 if name in IDENTIFIERS else to_number(text or "0")
        except ValueError:
            values[name] = math.nan
        if not math.isfinite(values[name]):
            raise ValueError(f"its {name} on line {record.line} is not a number")
        if name in model.positive.split() and values[name] <= 0:
            raise ValueError(f"its {name} is not above zero")
    return values


def _parameters(
    record: _Record, values: Values, generator: Mapping[str, Any], present: Mapping[tuple[Unit, str], Any], raw: Raw
) -> dict[str, Any]:
    group, parameters = MODELS[record.model].group, dict[str, Any](values)
    text = dict(zip(MODELS[record.model].names, record.fields, strict=False))
    if group in ("SynGen", "RenGen"):
        parameters |= {"bus": generator["bus"], "Sn": generator["Sn"]}
    if group == "SynGen":
        parameters |= {"Vn": generator["Vn"], "ra": generator["ra"]} | _machine_parameters(values, generator["xs"])
    for name in {"busr", "busr2"} & values.keys():
        parameters[name] = int(values[name]) or None
        if values[name] and not any(model == "Bus" and bus["idx"] == values[name] for model, bus in raw.devices):
            raise ValueError(f"the case lacks its remote bus {values[name]:.0f}")
    if record.model == "IEEEG1":
        parameters["syn2"] = present.get(((int(values["JBUS"]), text["JID"].upper()), "SynGen"))
    if record.model == "IEEEST":
        parameters |= _stabilizer_filter(values)
    if record.model == "REPCA1" and values["FROM"]:
        lines = (line for model, line in raw.devices if model == "Line")
        for line, circuit in zip(lines, raw.circuits, strict=True):
            if {line["bus1"], line["bus2"]} == {values["FROM"], values["TO"]} and circuit == text["CKT"]:
                parameters["line"] = line["idx"]
    return parameters


def _machine_parameters(values: Values, source_reactance: float) -> Values:
    """What ANDES's classical and round-rotor machines need beyond the record's values."""
    inertia = {"M": 2 * (values["H"] or INFINITE_INERTIA_S)}
    if "xd" not in values:
        if source_reactance <= 0:
            raise ValueError("the RAW file gives the generator no reactance ZX")
        return inertia | {"xd1": source_reactance}
    # A salient-pole machine has no transient winding on its q axis, so there X'q is Xq, and T'qo has no say.
    q_axis = {} if values.get("Tq10") else {"xq1": values["xq"], "Tq10": 1.0}
    if values["xl"] >= min(values["xd1"], (values | q_axis)["xq1"]):
        raise ValueError("its leakage reactance is not below its transient reactances")
    return inertia | q_axis | {"xq2": values["xd2"]}


def _stabilizer_filter(values: Values) -> Values:
    """An IEEEST filter is one numerator over two denominators, and ANDES drops the numerator when A4 is zero.

    That turns a stabilizer's phase lead into a lag. The denominators commute, so they are swapped.
    """
    a1, a2, a3, a4 = (values[f"A{index}"] for index in (1, 2, 3, 4))
    if not a4 and (a2 or not a3):
        a1, a2, a3, a4 = a3, a4, a1, a2
    return {"A1": a1, "A2": a2, "A3": a3, "A4": a4 or 1e-4 * a3}


def _name_buses(units: list[Unit]) -> str:
    buses = [str(bus) for bus in sorted({bus for bus, _ in units})]
    more = len(buses) - MOST_BUSES_NAMED
    return f"bus {', '.join(buses[:MOST_BUSES_NAMED])}" + (f" and {more} more" if more > 0 else "")
