"""The channel map: what a user says about channels that no rule can know, as a CSV table or as assignments."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from engine.errors import InputError
from engine.formats.naming import ANGLES, phase_of
from engine.formats.units import QUANTITY_BY_UNIT, UNITS_OF, between_of, check_unit, read_unit
from engine.recording import PHASES, Channel, Quantity
from engine.tables import FORMULA_STARTS, as_cell

COLUMNS = ("quantity", "unit", "bus", "branch", "phase", "voltage", "direction")
_KNOWN = ("channel", *COLUMNS)
DIRECTIONS = ("leaving", "entering")
# In a table an empty cell leaves a fact as it was read, and this word takes it away.
NONE = "none"
_CURRENTS = (Quantity.CURRENT, Quantity.CURRENT_ANGLE)
DIRECTED = (*_CURRENTS, Quantity.ACTIVE_POWER, Quantity.REACTIVE_POWER)
_NAMES_CHANNEL = re.compile(r"(?i)(^|[,;\t|])\W*channel[ \"]*([,;\t|]|$)")
_NUMBERED_BRANCH = re.compile(r"(\d+)-(\d+)-\w+")

Row = dict[str, str]


def _one_of(text: str, choices: Sequence[str]) -> str:
    if (word := text.lower().replace(" ", "_")) not in choices:
        raise InputError(f"{text!r} is not one of {', '.join(filter(None, choices))}")
    return word


def facts_of(column: str, text: str) -> dict[str, Any]:
    """The fields of a `Channel` that one cell sets."""
    text = "" if text.strip().lower() == NONE else text.strip()
    match column:
        case "quantity":
            return {"quantity": Quantity(_one_of(text, list(Quantity)))}
        case "unit":
            unit, between = read_unit(text)
            return {"unit": unit} | ({"between": between} if between else {})
        case "phase":
            return {"phase": _one_of(text, ["", *PHASES])}
        case "voltage":
            return {"between": between_of(text) or _one_of(text, ["", "LL", "LN"])}
        case "direction":
            return {"reversed": _one_of(text, ["", *DIRECTIONS]) == "entering"}
    return {column: text or None}


def row_of(channel: Channel) -> Row:
    """What is understood of a channel, in the terms of its file."""
    return {
        "channel": channel.name,
        "quantity": channel.quantity.value,
        "unit": channel.file_unit if channel.quantity in ANGLES else channel.unit,
        "bus": channel.bus or "",
        "branch": channel.branch or "",
        "phase": phase_of(channel) if channel.quantity == Quantity.WAVEFORM else channel.phase,
        "voltage": channel.between,
        "direction": DIRECTIONS[channel.reversed] if channel.quantity in DIRECTED or channel.reversed else "",
    }


def write_map(channels: Sequence[Channel]) -> str:
    """The measured channels as a CSV table."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["channel", *COLUMNS])
    for row in (row_of(channel) for channel in channels if not channel.derived):
        writer.writerow(as_cell(cell or NONE * (name in ("bus", "branch"))) for name, cell in row.items())
    return text.getvalue()


def _cell(column: str, text: str) -> str:
    """Checked, and without what a spreadsheet does to it: bus 1431 becomes 1431.0, and branch 7-8-1 a date."""
    text = " ".join(unicodedata.normalize("NFC" if column == "channel" else "NFKC", text).split())
    text = text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text
    if column == "channel" or not text:
        return text
    if re.fullmatch(r"\d{1,2}[/.]\d{1,2}[/.]\d{2,4}|\d{4}-\d\d-\d\d", text):
        raise InputError(f"the {column} {text} has become a date; format that column as text")
    if re.fullmatch(r"#[A-Z/0]+[!?]|#N/A", text):
        raise InputError(f"the {column} is the spreadsheet's error {text}")
    facts_of(column, text)
    is_number = re.fullmatch(r"\d{1,9}[.,]0+|\d([.,]\d+)?E\+0\d", text)
    return f"{float(text.replace(',', '.')):.10g}" if is_number else text


@lru_cache(maxsize=2)
def read_map(text: str) -> list[Row]:
    """The filled cells of each row, checked. A title above the header and columns of remarks are passed over."""
    lines = re.split(r"\r\n?|\n", text)
    headers = (_NAMES_CHANNEL.search(line) and re.search(r"[,;\t|]", line) for line in lines)
    first, header = next(((at, found) for at, found in enumerate(headers) if found), (0, None))
    if not header:
        raise InputError(f"a channel map is a CSV table with the columns channel, {', '.join(COLUMNS)}")
    reader, rows = csv.reader(lines[first:], delimiter=header[0], skipinitialspace=True), []
    try:
        names = [name.strip().lower() for name in next(reader)]
        if not set(names) & set(COLUMNS):
            raise InputError(f"beside channel it has none of the columns {', '.join(COLUMNS)}")
        for cells in reader:
            if any(cells[len(names) :]):
                raise InputError("it has more cells than the header")
            row = {name: _cell(name, cell) for name, cell in zip(names, cells, strict=False) if name in _KNOWN}
            if row.get("channel"):
                rows.append({name: cell for name, cell in row.items() if cell})
    except (InputError, csv.Error) as error:
        raise InputError(f"line {first + reader.line_num}: {error}") from None
    if not rows:
        raise InputError("the channel map has no rows")
    return rows


def _matching(pattern: str, named: Mapping[str, Channel]) -> list[str]:
    if pattern in named or not re.search(r"[*?]", pattern):
        return [pattern] * (pattern in named)
    # Brackets are part of many channels' names.
    return [name for name in named if fnmatchcase(name, pattern.replace("[", "[[]"))]


def _cells(
    named: Mapping[str, Channel], text: str, assignments: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, list[str], bool, str]]:
    """By column, so that quantities come first: the column, its channels, whether a pattern chose them, the text."""
    rows = [(row, _matching(row["channel"], named)) for row in (read_map(text) if text else ())]
    if rows and not any(names for _, names in rows):
        raise InputError(f"the channel map names none of its channels, which start with {next(iter(named))!r}")
    for column in COLUMNS:
        yield from ((column, names, row["channel"] not in named, row[column]) for row, names in rows if column in row)
        for pattern, _, cell in (assignment.rpartition("=") for assignment in assignments.get(column, ())):
            if not (names := _matching(pattern, named)):
                raise InputError(f"no channel is called {pattern!r}")
            yield column, names, pattern not in named, cell


def applied(channels: Sequence[Channel], text: str, assignments: Mapping[str, Sequence[str]]) -> tuple[Channel, ...]:
    """The channels with the table's facts, and over those the `CHANNEL=VALUE` assignments of each column."""
    named = {channel.name: channel for channel in channels}
    typed: set[str] = set()
    with_unit: set[str] = set()
    for column, names, by_pattern, cell in _cells(named, text, assignments):
        facts = facts_of(column, cell)
        if column == "quantity":
            typed |= {name for name in names if named[name].quantity != facts["quantity"]}
        elif column == "unit":
            names = _with_unit(named, names, facts["unit"], by_pattern, typed)
            with_unit.update(names)
        elif column == "direction":
            names = [name for name in names if named[name].quantity in (*DIRECTED, Quantity.WAVEFORM)]
            names = [name for name in names if QUANTITY_BY_UNIT.get(named[name].unit) != Quantity.VOLTAGE]
        named |= {name: _changed(named[name], facts) for name in names}
    for name in with_unit:
        check_unit(named[name].unit, named[name].quantity, name)
    return _turned_as_wholes(channels, list(named.values()))


def _with_unit(named: dict[str, Channel], names: list[str], unit: str, by_pattern: bool, typed: set[str]) -> list[str]:
    """The channels that get the unit. A pattern's is for those that it fits; where none does, it says what they are."""
    fitting = [name for name in names if not unit or unit in UNITS_OF.get(named[name].quantity, (unit,))]
    names = fitting if by_pattern and any(named[name].quantity in UNITS_OF for name in fitting) else names
    implied = QUANTITY_BY_UNIT.get(unit, Quantity.OTHER)
    for name in set(names) - typed if implied != Quantity.OTHER else ():
        if named[name].quantity == Quantity.OTHER or (by_pattern and name not in fitting):
            named[name] = replace(named[name], quantity=implied)
    return names


def _changed(channel: Channel, facts: dict[str, Any]) -> Channel:
    if "unit" in facts and channel.quantity in ANGLES:
        # A stored angle is in degrees already, whatever its file had.
        return channel if facts["unit"] == channel.file_unit else replace(channel, **facts, file_unit=facts["unit"])
    changed = replace(channel, **facts)
    if (changed.bus, changed.branch) == (channel.bus, channel.branch):
        return changed
    ends = _NUMBERED_BRANCH.fullmatch(changed.branch or "")
    others = set(ends.groups()) - {changed.bus} if ends else set()
    kept = channel.far_bus if changed.branch == channel.branch else None
    return replace(changed, far_bus=others.pop() if len(others) == 1 else kept)


def _turned_as_wholes(before: Sequence[Channel], after: Sequence[Channel]) -> tuple[Channel, ...]:
    """A phasor's direction is in its angle, so what is said of its magnitude holds for that too, and the reverse."""

    def phasor(channel: Channel) -> object:
        return channel.quantity in _CURRENTS and (channel.bus, channel.branch, channel.phase)

    turned = {phasor(new): new.reversed for old, new in zip(before, after, strict=True) if old.reversed != new.reversed}
    with_angles = {phasor(channel) for channel in after if channel.quantity == Quantity.CURRENT_ANGLE}
    return tuple(
        replace(channel, reversed=turned[key]) if (key := phasor(channel)) in turned.keys() & with_angles else channel
        for channel in after
    )
