"""A worksheet is loaded as one rectangle, so a single far cell can cost gigabytes. This measures it first."""

import re
import zipfile
from typing import IO
from xml.parsers import expat

from engine.errors import InputError
from engine.formats import limits

# A rectangle past this many cells may have no more than this many for each that is filled.
_FREE_CELLS, _MOST_EMPTINESS = 1_000_000, 20
_CELL = re.compile(rb"<(?:\w+:)?c\s[^>]*?\br=[\"']([A-Za-z]+)(\d+)[^>/]*>")

# The last row and the last column that hold anything, from 1, and the number of cells that do.
Extent = tuple[int, int, int]


def _of_xml(file: IO[bytes]) -> list[Extent]:
    """What the sheet says of its own dimension is often missing or stale."""
    rows = columns = filled = 0
    rest = b""
    while piece := file.read(2**22):
        piece, _, rest = (rest + piece).rpartition(b">")
        if cells := _CELL.findall(piece + b">"):
            letters, numbers = map(set, zip(*cells, strict=True))
            last = max((text.upper() for text in letters), key=lambda text: (len(text), text))
            columns = max(columns, sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last))))
            rows, filled = max(rows, *(int(number[:12]) for number in numbers)), filled + len(cells)
    return [(rows, columns, filled)]


def _of_binary(file: IO[bytes]) -> list[Extent]:
    """A record of an .xlsb sheet is its type and its length, in seven bits to a byte, and then its row or column."""
    content, at = file.read(), 0
    row = rows = columns = filled = 0

    def number() -> int:
        nonlocal at
        value = 0
        for shift, byte in enumerate(content[at : at + 4]):
            value, at = value | (byte & 0x7F) << 7 * shift, at + 1
            if byte < 0x80:
                break
        return value

    while at < len(content):
        kind, size = number(), number()
        place, at = int.from_bytes(content[at : at + 4], "little") + 1, at + size
        if kind == 0:
            row = place
        elif 2 <= kind <= 11:
            rows, columns, filled = max(rows, row), max(columns, place), filled + 1
    return [(rows, columns, filled)]


def _of_open_document(file: IO[bytes]) -> list[Extent]:
    """Rows and cells say how often they repeat. A repeated cell counts once, since it costs its writer nothing."""
    sheets: list[Extent] = []
    row = column = 0

    def start(tag: str, facts: dict[str, str]) -> None:
        nonlocal row, column
        if tag == "table:table":
            row = 0
            sheets.append((0, 0, 0))
        elif tag == "table:table-row":
            row, column = row + int(facts.get("table:number-rows-repeated", 1)), 0
        elif tag.endswith("table-cell"):
            column += int(facts.get("table:number-columns-repeated", 1))
            if sheets and any(name.startswith("office:") for name in facts):
                sheets[-1] = row, max(sheets[-1][1], column), sheets[-1][2] + 1

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.ParseFile(file)
    return sheets


def check_sheets(archive: zipfile.ZipFile) -> None:
    for name in archive.namelist():
        measure = _of_open_document if name == "content.xml" else _of_binary if name.endswith(".bin") else _of_xml
        if name != "content.xml" and not re.search(r"sheets/[^/]+\.(xml|bin)$", name):
            continue
        with archive.open(name) as file:
            try:
                extents = measure(file)
            except (expat.ExpatError, ValueError):
                raise InputError("the workbook cannot be opened") from None
        for rows, columns, filled in extents:
            far = f"cells in a worksheet: one reaches to row {rows:,} and column {columns:,}"
            limits.check(rows * columns, limits.MAX_WORKBOOK_CELLS, far)
            most = max(_FREE_CELLS, _MOST_EMPTINESS * filled)
            limits.check(rows * columns, most, f"{far} with only {filled:,} filled; delete the stray cell")
