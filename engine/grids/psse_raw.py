"""A PSS/E RAW file, restated in the forms that ANDES reads correctly."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from engine.errors import InputError

SECTION_END = "0 /"
_BUS_SECTIONS = ["buses", "loads", "shunts", "generators", "branches"]
_LATER_SECTIONS = [
    *("transformers", "areas", "DC lines", "VSC DC lines", "corrections", "multi-terminal DC lines"),
    *("line sections", "zones", "transfers", "owners", "FACTS devices"),
]
# By version. Later sections than these go to ANDES as they are.
SECTIONS = {
    "32": [*_BUS_SECTIONS, *_LATER_SECTIONS],
    "33": [*_BUS_SECTIONS, *_LATER_SECTIONS],
    "34": ["settings", *_BUS_SECTIONS, "switching devices", *_LATER_SECTIONS],
}
UNREAD = ("switching devices", "DC lines", "VSC DC lines", "multi-terminal DC lines", "FACTS devices")
BRANCH_RECORD = re.compile(r"^ *(\d+) *, *(\d+) *,(?: *0 *,)? *'([^']{1,2})'", re.MULTILINE)


@dataclass(frozen=True)
class Raw:
    text: str
    # The circuits between each pair of buses, in the file's order.
    circuits: dict[tuple[str, str], list[str]]
    warnings: list[str]


def restate_raw(name: str, text: str) -> Raw:
    lines = [line for line in text.splitlines() if not line.startswith("@!")]
    header = [cell.strip() for cell in lines[0].split("/")[0].split(",")] if lines else []
    if len(header) < 3 or header[2] not in SECTIONS:
        found = f"version {header[2]}" if len(header) > 2 and header[2].isdigit() else "no version"
        raise InputError(f"{name}: its first line gives {found}; save the case as PSS/E RAW version 32, 33 or 34")
    blocks: list[list[str]] = [[]]
    for line in filter(str.strip, lines[3:]):
        if line.split("/")[0].strip() == "0":
            blocks.append([])
        else:
            blocks[-1].append(line)
    sections = dict(zip(SECTIONS[header[2]], blocks[:-1], strict=False))
    if "transformers" not in sections:
        raise InputError(f"{name}: the file ends before its branch and transformer data does")

    # ANDES takes the solver's settings for substation records.
    sections.get("settings", []).clear()
    # A minus sign only marks the end at which a branch is metered.
    sections["branches"][:] = [re.sub(r"^( *\d+ *, *)-", r"\1", line) for line in sections["branches"]]
    sections["shunts"] += _line_shunts(sections["branches"], float(header[1]), 19 if header[2] == "34" else 9)
    base_kv = {cells[0]: float(cells[2]) for cells in map(_cells, sections["buses"])}
    sections["transformers"][:] = list(_plain_transformers(iter(sections["transformers"]), base_kv))

    circuits = defaultdict(list)
    for first, second, circuit in BRANCH_RECORD.findall("\n".join(sections["branches"] + sections["transformers"])):
        circuits[first, second].append(circuit.strip())
    unread = " and ".join(section for section in UNREAD if sections.get(section))
    body = [line for block in blocks for line in (*block, SECTION_END)][:-1]
    warnings = [f"its {unread} are left out; give what they carry as loads"] if unread else []
    return Raw("\n".join(lines[:3] + body), circuits, warnings)


def _cells(line: str) -> list[str]:
    return [cell.split("/")[0].strip() for cell in next(csv.reader([line], quotechar="'", skipinitialspace=True))]


def _line_shunts(branches: list[str], base_mva: float, first_column: int) -> Iterator[str]:
    """ANDES passes over the reactors at a line's ends, so they are restated as shunts at its buses."""
    for cells in map(_cells, branches):
        *admittances, in_service = (float(cell or 0) for cell in cells[first_column : first_column + 5])
        for bus, conductance, susceptance in zip(cells[:2], admittances[::2], admittances[1::2], strict=True):
            if in_service and (conductance or susceptance):
                yield f"{bus},'L',1,{conductance * base_mva},{susceptance * base_mva}"


def _plain_transformers(lines: Iterator[str], base_kv: dict[str, float]) -> Iterator[str]:
    """ANDES ignores a second winding's ratio, and of three windings, the status and that ratios may be in kV."""
    for line in lines:
        record = _cells(line)
        buses, ratios_in_kv = record[: 2 if record[2] == "0" else 3], record[4] == "2"
        impedance, *windings = (_cells(next(lines, "")) for _ in range(1 + len(buses)))
        if len(buses) == 3 and record[11] == "0":
            continue
        if len(buses) == 3 and ratios_in_kv:
            for bus, winding in zip(buses, windings, strict=True):
                winding[0] = str(float(winding[0]) / base_kv[bus])
        elif len(buses) == 2 and not ratios_in_kv and (ratio := float(windings[1][0] or 0) or 1) != 1:
            windings[0][0], windings[1][0] = str(float(windings[0][0]) / ratio), "1.0"
            impedance[:2] = [str(float(part) * ratio**2) for part in impedance[:2]]
        yield from (line, *map(",".join, (impedance, *windings)))
