"""Finds where a table's data starts, and what the rows above say about its columns."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from engine.errors import InputError
from engine.formats import cells, limits
from engine.formats.naming import QUANTITY_BY_CODE
from engine.formats.units import UNITS

Row = list[str]
# Enough of a wide row to tell what kind of row it is.
JUDGED_CELLS = 40
LONGEST_PREAMBLE = 40
# PowerFactory heads a column with its element, and under that with a variable.
_VARIABLE = re.compile(r"[mnsc]:\w.*|.+ in [\w./%]{1,5}")


@dataclass(frozen=True)
class Heading:
    name: str = ""
    unit: str = ""
    code: str = ""
    description: str = ""
    # What a file may say apart from the name: the part of a phasor, its phase, its circuit, and where the meter stands.
    part: str = ""
    phase: str = ""
    branch: str = ""
    place: str = ""
    is_status: bool = False


def _share(row: Row, test: Callable[[str], object]) -> float:
    """The share of a row's filled cells that pass."""
    filled = [cell for cell in row[:JUDGED_CELLS] if not cells.is_blank(cell)]
    return sum(bool(test(cell)) for cell in filled) / max(len(filled), 1)


def _counts_columns(row: Row) -> bool:
    return len(row) > 2 and any(row[1:] == [str(n + start) for n in range(len(row) - 1)] for start in (0, 1))


def _names_time(row: Row) -> bool:
    return any(cell != "T" and cells.is_time_name(cell) for cell in row[:3])


def is_data(row: Row) -> bool:
    if not any(row) or _names_time(row):
        return False
    return cells.is_value(row[0]) or _share(row, cells.is_value) >= 0.5


def first_data_row(rows: Sequence[Row]) -> int:
    filled = [number for number, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError("the file is empty")
    # One row of a wider table is enough, where its header is all that goes before it.
    tail = [rows[number] for number in filled[-10:] if is_data(rows[number])]
    width = min(map(len, tail[:-1] or tail), default=0)
    # Above its header, an export may sum up each column in a row that starts with a word.
    header = next((number for number in filled[:LONGEST_PREAMBLE] if _names_time(rows[number])), -1)
    timed_first = bool(tail) and all(cells.is_value(row[0]) for row in tail[:-1] or tail)
    summed_up = [n for n in filled if not cells.is_value(rows[n][0]) and (n < header or timed_first and rows[n][0])]
    for place, number in enumerate(filled):
        row, following = rows[number], [rows[later] for later in filled[place + 1 : place + 3]]
        numbered = place == 0 and row[0] in ("", "0") and _counts_columns(row)
        # "Rate,30" above a table of two columns is no data, and a header follows it.
        headed = any(map(_names_time, following))
        # The last of four header rows may start with a date.
        describes = place > 2 and "T" in rows[filled[place - 2]] and _share(row, cells.is_number) < 0.5
        if numbered or headed or describes or number in summed_up or len(row) < min(width, 3):
            continue
        if is_data(row) and is_data([*following, row][0]):
            return number
    raise InputError("it has no rows of numbers")


def _is_unit(cell: str) -> bool:
    return cell.lower().strip("()[] ") in UNITS or bool(re.fullmatch(r"[(\[].*[)\]]", cell))


def read_headings(above: Sequence[Row], width: int) -> list[Heading]:
    """One heading for each column, from the rows above the data: titles, names, groups, type codes and units."""
    limits.check(width - 1, limits.MAX_CHANNELS, "channels")
    rows = [(row + [""] * width)[:width] for row in above if any(row)]
    rows = ([row for row in rows if not _sums_up(row)] or rows)[-6:]
    full = [row for row in rows if sum(map(bool, row)) > width / 2 or (any(map(cells.is_time_name, row)) and row[-1])]
    if not full:
        return [Heading()] * width
    coded = [row for row in full[1:] if {"T", "t", "Type", "VPM", "VM"} & set(row) and _share(row, _is_code) > 0.5]
    if coded:
        at = rows.index(coded[0], 1)
        units, descriptions = [*rows[at + 1 :], [""] * width, [""] * width][:2]
        return [Heading(*facts) for facts in zip(rows[at - 1], units, coded[0], descriptions, strict=True)]
    worded = [row for row in full if _share(row, _is_unit) <= 0.6] or full[:1]
    timed = [row for row in worded if any(map(cells.is_time_name, row))]
    names = timed[-1] if timed else worded[-1]
    at = len(rows) - 1 - rows[::-1].index(names)
    units = next((row for row in rows[at + 1 :] if _share(row, _is_unit) >= 0.5), [""] * width)
    others = [row for row in [*rows[at + 1 :], *rows[:at][-1:]] if row is not units]
    repeats = Counter(names)
    if at and all(rows[at - 1]) and _share(names, _VARIABLE.fullmatch) > 0.6:
        names = _joined(rows[at - 1], names)
    elif others and any(name and count > 1 or not name and count > width / 3 for name, count in repeats.items()):
        names = _joined(names, others[0]) if others[0] in rows[at + 1 :] else _joined(others[0], names)
    return [Heading(name.lstrip("#% "), unit) for name, unit in zip(names, units, strict=True)]


def _sums_up(row: Row) -> bool:
    """As `Average, 50.01, 196.2` does, and `Number of Values:, 1200`."""
    return bool(row[0]) and not cells.is_value(row[0]) and not _names_time(row) and _share(row, cells.is_number) >= 0.5


def in_pairs(above: Sequence[Row], data: Row) -> list[Heading] | None:
    """A historian's add-in gives each tag a column of times and one of values, and names it over the times."""
    names = next((row for row in reversed(above) if any(row) and not _sums_up(row)), [])
    names = (names + [""] * len(data))[: len(data)]
    if len(data) % 2 or not all(map(cells.is_moment, data[::2])) or any(names[1::2]) or not all(names[::2]):
        return None
    return None if _names_time(names) else [one for name in names[::2] for one in (Heading("time"), Heading(name))]


def _is_code(cell: str) -> bool:
    return cell.upper() in QUANTITY_BY_CODE


def _joined(groups: Row, names: Row) -> Row:
    """A group's name stands over its first column only, as merged cells leave it."""
    spread: Row = []
    for cell in groups:
        spread.append(cell or "".join(spread[-1:]))
    return [
        next(filter(cells.is_time_name, (name, own)), f"{group} {name}".strip())
        for own, group, name in zip(groups, spread, names, strict=True)
    ]
