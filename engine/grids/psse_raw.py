"""Reads a PSS/E RAW file into the devices that ANDES solves. ANDES's own reader gets most transformers wrong."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from engine.errors import InputError
from engine.grids.psse_fields import split_fields, to_number

_FIRST_SECTIONS = ["buses", "loads", "shunts", "generators", "branches"]
_LATER_SECTIONS = [
    *("transformers", "areas", "DC lines", "VSC DC lines", "impedance corrections", "multi-terminal DC lines"),
    *("line sections", "zones", "transfers", "owners", "FACTS devices", "switched shunts"),
    *("user-defined devices", "induction machines"),
]
VERSIONS = ("32", "33", "34", "35")
UNREAD = (
    *("DC lines", "VSC DC lines", "multi-terminal DC lines", "FACTS devices"),
    *("user-defined devices", "induction machines"),
)
LOAD_BUS, SWING_BUS, ISOLATED_BUS = 1, 3, 4
# PSS/E joins the buses of a branch with less reactance than this, in per unit.
JUMPER_REACTANCE = 1e-4
# A three-winding transformer's status, and the windings that it leaves in service.
LIVE_WINDINGS = {0: (), 1: (0, 1, 2), 2: (0, 2), 3: (0, 1), 4: (1, 2)}
# A unit this near a reactive limit, in Mvar, has stopped holding its voltage.
AT_LIMIT_MVAR = 0.01
# What ANDES takes where a bus has no base voltage.
UNKNOWN_KV = 110.0


@dataclass
class Raw:
    base_mva: float
    frequency_hz: float
    # The name of an ANDES model and its parameters, per unit on the system's and the buses' bases.
    devices: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    # For each Line among the devices; empty for a winding of a three-winding transformer.
    circuits: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Record:
    line: int
    fields: list[str]

    def text(self, column: int, default: str = "") -> str:
        return (self.fields[column] if column < len(self.fields) else "") or default

    def __call__(self, column: int, default: float = 0.0) -> float:
        try:
            return to_number(self.text(column, str(default)))
        except ValueError:
            raise InputError(f"line {self.line}: {self.fields[column]!r} is not a number") from None


def read_raw(name: str, text: str) -> Raw:
    """Read versions 32 to 35. Fields may be parted by commas or blanks, and left out where PSS/E has a default."""
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if not line.startswith("@!")]
    header = _Record(lines[0][0], split_fields(lines[0][1])[0]) if lines else _Record(1, [])
    if (version := header.text(2)) not in VERSIONS:
        found = f"version {version}" if version.isdigit() else "no version"
        raise InputError(f"{name}: its first line gives {found}; save the case as PSS/E RAW version 32 to 35")
    try:
        raw = Raw(header(1, 100), header(5) or 60.0)
        _Reader(raw, int(version), _sections(lines[3:], int(version))).read()
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return raw


def _sections(lines: list[tuple[int, str]], version: int) -> dict[str, list[_Record]]:
    blocks: list[list[_Record]] = [[]]
    for number, line in lines:
        fields = split_fields(line)[0]
        if fields == ["Q"]:
            blocks.append([])
            break
        if fields == ["0"]:
            blocks.append([])
        elif fields:
            blocks[-1].append(_Record(number, fields))
    if version >= 34 and not (blocks[0] and blocks[0][0].text(0).isdigit()):
        del blocks[0]  # The solver's settings.
    names = [*_FIRST_SECTIONS, *["switching devices"] * (version >= 34), *_LATER_SECTIONS]
    if len(blocks) - 1 <= names.index("transformers"):
        raise InputError("the file ends before its branch and transformer data does")
    return {name: [] for name in (*names, "switching devices")} | dict(zip(names, blocks[:-1], strict=False))


class _Reader:
    def __init__(self, raw: Raw, version: int, sections: dict[str, list[_Record]]) -> None:
        self.raw, self.version, self.sections = raw, version, sections
        self.buses = {int(record(0)): record for record in sections["buses"]}
        self.kv = {bus: record(2) or UNKNOWN_KV for bus, record in self.buses.items()}
        self.stars, self.last_bus = 0, max(self.buses, default=0)

    def read(self) -> None:
        for record in self.sections["buses"]:
            if self.buses[bus := int(record(0))] is not record:
                raise InputError(f"line {record.line}: bus {bus} is listed twice")
            self.add("Bus", idx=bus, name=record.text(1), Vn=self.kv[bus], v0=record(7, 1), a0=math.radians(record(8)))
        for record in self.sections["loads"]:
            self.add_load(record)
        for record in self.sections["shunts"]:
            self.add_shunt(self.bus(record), complex(record(3), record(4)) / self.raw.base_mva * record(2, 1))
        status, start = (4, 11) if self.version >= 35 else (3, 9)
        for record in self.sections["switched shunts"]:
            self.add_shunt(self.bus(record), 1j * record(start) / self.raw.base_mva * record(status, 1))
        self.add_generators()
        for record in self.sections["branches"]:
            self.add_line(record)
        for record in self.sections["switching devices"]:
            self.add_branch(self.bus(record), self.bus(record, 1), record.text(2, "1"), record(16, 1), 1j * record(3))
        for record in (records := iter(self.sections["transformers"])):
            self.add_transformer(record, records)
        if unread := " and ".join(section for section in UNREAD if self.sections[section]):
            self.raw.warnings.append(f"its {unread} are left out; give what they carry as loads")
        if self.sections["impedance corrections"]:
            self.raw.warnings.append("its transformers' impedance correction tables are not applied")

    def add(self, model: str, **parameters: Any) -> None:
        self.raw.devices.append((model, parameters))

    def bus(self, record: _Record, column: int = 0) -> int:
        # A minus sign only marks the end at which a branch is metered.
        if (bus := abs(int(record(column)))) not in self.buses:
            raise InputError(f"line {record.line}: the case has no bus {bus}")
        return bus

    def kind(self, bus: int) -> float:
        return self.buses[bus](3, LOAD_BUS) if bus in self.buses else LOAD_BUS

    def add_load(self, record: _Record) -> None:
        bus = self.bus(record)
        voltage = self.buses[bus](7, 1)
        power = complex(record(5), record(6)) + complex(record(7), record(8)) * voltage
        power += complex(record(9), -record(10)) * voltage**2
        if self.version >= 34 and record(16):
            power -= complex(record(14), record(15))  # Generation behind the meter.
        power /= self.raw.base_mva
        self.add("PQ", bus=bus, u=record(2, 1), Vn=self.kv[bus], p0=power.real, q0=power.imag)

    def add_shunt(self, bus: int, admittance: complex) -> None:
        if admittance:
            self.add("Shunt", bus=bus, Vn=self.kv[bus], g=admittance.real, b=admittance.imag)

    def add_generators(self) -> None:
        base_mva, after_ireg = self.raw.base_mva, 9 if self.version >= 35 else 8
        is_solved = any(record(8) for record in self.buses.values())
        set_points: dict[int, float] = {}
        for number, record in enumerate(self.sections["generators"], 1):
            bus = self.bus(record)
            in_service = bool(record(after_ireg + 6, 1)) and self.kind(bus) != LOAD_BUS
            # ANDES holds every plant's own bus at its set point. One that holds another bus, or has run out of
            # reactive power, is at the voltage that PSS/E saved.
            at_limit = min(record(4, 9999) - record(3), record(3) - record(5, -9999)) < AT_LIMIT_MVAR
            elsewhere = record(7) not in (0, bus) or (at_limit and self.kind(bus) != SWING_BUS)
            voltage = self.buses[bus](7, 1) if is_solved and elsewhere else record(6, 1)
            swing = {"a0": math.radians(self.buses[bus](8))} if self.kind(bus) == SWING_BUS else {}
            self.add(
                "Slack" if swing else "PV",
                **{"idx": number, "bus": bus, "subidx": record.text(1, "1").upper(), "u": int(in_service)},
                **{"Sn": record(after_ireg) or base_mva, "Vn": self.kv[bus]},
                **{"p0": record(2) / base_mva, "q0": record(3) / base_mva},
                **{"ra": record(after_ireg + 1), "xs": record(after_ireg + 2, 1)},
                v0=set_points.setdefault(bus, voltage) if in_service else voltage,
                **swing,
            )

    def add_line(self, record: _Record) -> None:
        ends, shunts = (self.bus(record), self.bus(record, 1)), 19 if self.version >= 34 else 9
        status = record(shunts + 4, 1)
        self.add_branch(*ends, record.text(2, "1"), status, complex(record(3), record(4)), b=record(5))
        for bus, column in zip(ends, (shunts, shunts + 2), strict=True):
            self.add_shunt(bus, complex(record(column), record(column + 1)) * status)

    def add_branch(self, first: int, second: int, circuit: str, status: float, z: complex, **more: float) -> None:
        live = bool(status) and ISOLATED_BUS not in (self.kind(first), self.kind(second))
        ends = {"bus1": first, "bus2": second, "Vn1": self.kv[first], "Vn2": self.kv[second]}
        self.raw.circuits.append(circuit)
        idx, z = len(self.raw.circuits), z or 1j * JUMPER_REACTANCE
        self.add("Line", idx=idx, u=int(live), r=z.real, x=z.imag, **ends, **more)

    def add_transformer(self, record: _Record, rest: Iterator[_Record]) -> None:
        """PSS/E puts the impedance between two ideal transformers, each with its winding's ratio."""
        buses = [self.bus(record, column) for column in range(3 if record(2) else 2)]
        lines = [line for _, line in zip(range(1 + len(buses)), rest, strict=False)]
        if len(lines) <= len(buses):
            raise InputError(f"line {record.line}: the transformer's record is cut short")
        impedances, *windings = lines
        ratios = [self.ratio(record(4, 1), winding, bus) for winding, bus in zip(windings, buses, strict=True)]
        status = int(record(11, 1))
        if len(buses) == 2:
            z = self.impedance(record(5, 1), impedances, 0) * ratios[1] ** 2
            turns = {"tap": ratios[0] / ratios[1], "phi": math.radians(windings[0](2))}
            self.add_branch(buses[0], buses[1], record.text(3, "1"), status, z, trans=True, **turns)
        elif live := LIVE_WINDINGS.get(status):
            star = self.add_star(buses, impedances)
            pairs = [self.impedance(record(5, 1), impedances, column) for column in (0, 3, 6)]
            for at, bus in enumerate(buses):
                turns = {"tap": ratios[at], "phi": math.radians(windings[at](2))}
                self.add_branch(bus, star, "", at in live, sum(pairs) / 2 - pairs[(at + 1) % 3], trans=True, **turns)
        if status not in (0, 4):
            self.add_shunt(buses[0], self.magnetizing(record, impedances, windings[0]))

    def add_star(self, buses: list[int], impedances: _Record) -> int:
        self.stars += 1
        star = self.last_bus + self.stars if buses[2] + 1 in self.kv else buses[2] + 1
        while star in self.kv:
            star += 1
        self.kv[star] = 1.0
        name = "_".join(map(str, buses))
        self.add("Bus", idx=star, name=name, Vn=1.0, v0=impedances(9) or 1, a0=math.radians(impedances(10)))
        return star

    def ratio(self, code: float, winding: _Record, bus: int) -> float:
        """On the bus's base. It is given on that base, in kV, or on the winding's own voltage."""
        if code == 2:
            return winding(0) / self.kv[bus] or 1.0
        return (winding(0) or 1.0) * (winding(1) / self.kv[bus] or 1.0 if code == 3 else 1.0)

    def impedance(self, code: float, record: _Record, column: int) -> complex:
        """On the system's base. It is given on that base, on the winding's, or as a loss in watts and a magnitude."""
        r, x, own_mva = record(column), record(column + 1), record(column + 2) or self.raw.base_mva
        if code == 3:
            r /= 1e6 * own_mva
            x = math.sqrt(max(x**2 - r**2, 0))
        return complex(r, x) * (1 if code == 1 else self.raw.base_mva / own_mva)

    def magnetizing(self, record: _Record, impedances: _Record, winding: _Record) -> complex:
        """On the system's base. It is given on that base, or as a loss in watts and an exciting current."""
        if record(6, 1) == 1:
            return complex(record(7), record(8))
        kv, base_mva = self.kv[self.bus(record)], self.raw.base_mva
        g, magnitude = record(7) / 1e6 / base_mva, record(8) * (impedances(2) or base_mva) / base_mva
        return complex(g, -math.sqrt(max(magnitude**2 - g**2, 0))) * (kv / (winding(1) or kv)) ** 2
