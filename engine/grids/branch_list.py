"""A grid from a CSV list of branches: `from,to`, and optionally `circuit,r,x,b,from_x,from_y,to_x,to_y`."""

import csv
import math
import re
from collections import Counter

import numpy as np

from engine.errors import InputError
from engine.grids.grid import Grid, check_size

SYNONYMS = {
    **dict.fromkeys(["frombus", "fbus", "bus1", "source"], "from"),
    **dict.fromkeys(["tobus", "tbus", "bus2", "target"], "to"),
    "ckt": "circuit",
    **{f"{end}{word}": f"{end}{axis}" for end in ("from", "to") for word, axis in (("lon", "x"), ("lat", "y"))},
}
DEFAULT_REACTANCE = 0.1


def read_branch_list(name: str, text: str) -> Grid:
    lines = text.strip().splitlines()
    delimiter = max(",;\t", key=lines[0].count)
    try:
        header, *body = csv.reader(lines, delimiter=delimiter)
    except csv.Error as error:
        raise InputError(f"{name}: not readable as CSV ({error})") from None
    columns = [SYNONYMS.get(word, word) for word in (re.sub(r"[\W_]", "", cell.lower()) for cell in header)]
    if not {"from", "to"} <= set(columns):
        raise InputError(f"{name}: a list of branches needs a header row with the columns 'from' and 'to'")
    rows = {
        line: dict(zip(columns, map(str.strip, cells), strict=False))
        for line, cells in enumerate(body, start=2)
        if any(map(str.strip, cells))
    }

    position: dict[str, int] = {}
    parallel: Counter[frozenset[str]] = Counter()
    ends, circuits = [], []
    for line, row in rows.items():
        pair = [row.get("from", ""), row.get("to", "")]
        if not all(pair) or pair[0] == pair[1]:
            raise InputError(f"{name}, line {line}: a branch needs two different buses")
        ends.append([position.setdefault(bus, len(position)) for bus in pair])
        parallel[frozenset(pair)] += 1
        circuits.append(row.get("circuit") or str(parallel[frozenset(pair)]))
    check_size(name, len(position), len(ends))

    def numbers(column: str, default: float) -> np.ndarray:
        values = np.full(len(rows), default)
        for index, (line, row) in enumerate(rows.items()):
            if row.get(column):
                values[index] = _number(row[column], f"{name}, line {line}")
        return values

    branch_ends = np.array(ends)
    coordinates = np.full((len(position), 2), np.nan)
    for side, end in enumerate(("from", "to")):
        points = np.column_stack([numbers(f"{end}x", np.nan), numbers(f"{end}y", np.nan)])
        given = np.isfinite(points).all(axis=1)
        coordinates[branch_ends[given, side]] = points[given]
    unplaced = int(np.isnan(coordinates[:, 0]).sum())
    warning = f"{unplaced} of {len(position)} buses have no coordinates, so the drawing is laid out automatically"
    nothing = np.zeros(len(position), complex)
    return Grid(
        name=name,
        buses=tuple(position),
        bus_names=("",) * len(position),
        base_kv=nothing.real,
        voltage=nothing + 1,
        load=nothing,
        generation=nothing,
        shunt=nothing,
        generator_buses=np.array([], int),
        branch_ends=branch_ends,
        circuits=tuple(circuits),
        impedance=numbers("r", 0.0) + 1j * numbers("x", DEFAULT_REACTANCE),
        charging=1j * numbers("b", 0.0),
        tap=np.ones(len(ends), complex),
        coordinates=None if unplaced else coordinates,
        warnings=(warning,) if 0 < unplaced < len(position) else (),
    )


def _number(cell: str, place: str) -> float:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{place}: {cell[:40]!r} is not a number")
    return value
