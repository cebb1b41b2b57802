"""What ANDES's PSS/E readers need done for them: tidy text, circuit identifiers, and only models that they know."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from engine.errors import InputError

RAW_VERSIONS = ("32", "33", "34")
BRANCH_RECORD = re.compile(r"^ *(\d+) *, *-?(\d+) *,(?: *0 *,)? *'([^']{1,2})'", re.MULTILINE)
DYR_RECORD = re.compile(r"""\s*(\d+)[\s,]*['"]\s*(\w+)\s*['"][\s,]*['"]?\s*(\w+)\s*['"]?(.*)""")

# ANDES's groups of models, each with the group that must be present on the same unit. Needs come before their users.
NEEDS = {
    "SynGen": "StaticGen",
    "RenGen": "StaticGen",
    "TurbineGov": "SynGen",
    "Exciter": "SynGen",
    "PSS": "Exciter",
    "VoltComp": "Exciter",
    "RenExciter": "RenGen",
    "RenPlant": "RenExciter",
    "RenGovernor": "RenExciter",
    "RenAerodynamics": "RenGovernor",
    "RenPitch": "RenAerodynamics",
    "RenTorque": "RenPitch",
}

Unit = tuple[str, str]


def tidy_raw(name: str, text: str) -> str:
    lines = [line for line in text.splitlines() if not line.startswith("@!")]
    header = [cell.strip() for cell in lines[0].split("/")[0].split(",")] if lines else []
    if len(header) < 3 or header[2] not in RAW_VERSIONS:
        found = f"version {header[2]}" if len(header) > 2 and header[2].isdigit() else "no version"
        raise InputError(f"{name}: its first line gives {found}; save the case as PSS/E RAW version 32, 33 or 34")
    body = ["0 /" if line.split("/")[0].strip() == "0" else line for line in lines[3:] if line.strip()]
    if header[2] == "34" and "0 /" in body:
        # ANDES takes the solver's settings, which stand before the buses, for substation records.
        body = body[body.index("0 /") :]
    if body.count("0 /") < 6 + 2 * (header[2] == "34"):
        raise InputError(f"{name}: the file ends before its branch and transformer data does")
    return "\n".join(lines[:3] + body)


def unread_equipment(raw: str) -> list[str]:
    """Warnings for the sections of a tidied RAW file that ANDES passes over."""
    header, _, _, body = raw.split("\n", 3)
    sections = re.split(r"^0 /$", body, flags=re.MULTILINE)
    places = {7: "DC lines", 8: "VSC DC lines", 10: "multi-terminal DC lines", 15: "FACTS devices"}
    if header.split(",")[2].split("/")[0].strip() == "34":
        places = {6: "switching devices"} | {place + 2: name for place, name in places.items()}
    found = [name for place, name in places.items() if place < len(sections) - 1 and sections[place].strip()]
    return [f"its {' and '.join(found)} are left out; give what they carry as loads"] if found else []


def circuit_identifiers(raw: str) -> dict[tuple[str, str], list[str]]:
    """The circuits between each pair of buses, in the file's order."""
    circuits = defaultdict(list)
    for first, second, circuit in BRANCH_RECORD.findall(raw):
        circuits[first, second].append(circuit.strip())
    return circuits


def usable_dyr(text: str, groups: Mapping[str, str], generators: set[Unit]) -> tuple[str, list[str]]:
    """Keep the records that can be modelled, and say which were left out.

    `groups` gives the group of each supported model, and `generators` the bus and identifier of each unit in service.
    """
    # A slash ends a record, and the rest of its line is a comment.
    joined = " ".join(re.sub("/.*", "/", line) for line in text.splitlines() if not line.lstrip().startswith("@!"))
    records = [match.groups() for record in joined.split("/") if (match := DYR_RECORD.match(record))]
    present = {(unit, "StaticGen") for unit in generators}
    kept = []
    for group, need in NEEDS.items():
        for bus, model, identifier, parameters in records:
            unit = (bus, identifier)
            if groups.get(model.upper()) == group and (unit, need) in present and (unit, group) not in present:
                present.add((unit, group))
                kept.append(f"{bus} '{model.upper()}' {identifier} {parameters} /")

    unsupported = Counter(model for _, model, _, _ in records if model.upper() not in groups)
    bare = sorted(unit for unit in generators if not {(unit, "SynGen"), (unit, "RenGen")} & present)
    warnings = []
    if unsupported:
        listed = ", ".join(f"{model} ({count})" for model, count in unsupported.most_common())
        warnings.append(f"unsupported dynamic models were left out, with the controls that depend on them: {listed}")
    if bare:
        buses = list(dict.fromkeys(bus for bus, _ in bare))
        listed = ", ".join(buses[:8]) + (f" and {len(buses) - 8} more" if len(buses) > 8 else "")
        warnings.append(f"generators with no usable machine model inject constant power, at bus {listed}")
    return "\n".join(kept), warnings
