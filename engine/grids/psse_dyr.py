"""The records of a PSS/E DYR file that ANDES can model."""

import re
from collections import Counter
from collections.abc import Mapping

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
