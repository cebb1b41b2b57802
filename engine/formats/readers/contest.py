"""The IEEE-NASPI contest's text files: bus voltages and branch currents, in per unit and degrees."""

import re
from collections.abc import Sequence
from dataclasses import replace

from engine.errors import InputError
from engine.formats.delimited import read_delimited
from engine.formats.naming import TYPE_CODES
from engine.formats.options import ReadOptions
from engine.formats.reading import Reader, Reading, side_by_side
from engine.formats.sources import Source
from engine.recording import Channel, Finding, Quantity

_PARTS = {
    "BusVolMag": (Quantity.VOLTAGE, "pu"),
    "BusVolAng": (Quantity.VOLTAGE_ANGLE, "deg"),
    "LinCurMag": (Quantity.CURRENT, "pu"),
    "LinCurAng": (Quantity.CURRENT_ANGLE, "deg"),
}
_NAME = re.compile(rf"(.*)({'|'.join(_PARTS)})([^/]*)\.(?:txt|csv)", re.IGNORECASE)


def claim(name: str, _: frozenset[str]) -> str | None:
    match = _NAME.fullmatch(name)
    return match and ((match[1] + match[3]).strip("/_- ") or "Contest case")


def _channel(heading: str, quantity: Quantity, unit: str) -> Channel:
    """A bus is headed `number|name kV`, and a branch `number|name kV|number|name kV|circuit`."""
    fields = [" ".join(field.split()).rstrip(".") for field in heading.strip("'").split("|")]
    code = TYPE_CODES[quantity][0]
    if len(fields) < 5:
        return Channel(f"{' '.join(fields)} {code}", quantity, unit, fields[0])
    branch = f"{fields[0]}-{fields[2]}-{fields[4]}"
    return Channel(f"{branch} {code}", quantity, unit, fields[0], branch, fields[2])


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    parts, absent = {}, []
    for part, (quantity, unit) in _PARTS.items():
        source = next((source for source in sources if part.lower() in source.name.lower().rpartition("/")[2]), None)
        if source is None:
            absent.append(f"{part}.txt")
            continue
        with source.open() as file:
            table = read_delimited(file, options)
            if not table.headings[-1].name and not table.headings[1].name:
                raise InputError("its first line does not name its columns")
            reading = table.read(options)
        channels = tuple(_channel(channel.name, quantity, unit) for channel in reading.channels)
        parts[source.name] = replace(reading, channels=channels)
    whole = side_by_side(parts)
    if absent:
        lack = Finding("skipped", f"The case came without {', '.join(absent)}, so it has no power flows.")
        return replace(whole, findings=(*whole.findings, lack))
    return whole


READER = Reader("Contest text files", claim, read, bid=2)
