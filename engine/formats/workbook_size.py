"""A worksheet is loaded as one rectangle, so a single far cell can cost gigabytes. This measures it first."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

from engine.errors import InputError
from engine.formats import limits

# A rectangle past this many cells may have no more than this many for each that is filled.
_FREE_CELLS, _MOST_EMPTINESS = 1_000_000, 20
_CELL = re.compile(rb"<(?:\w+:)?c\s[^>]*?\br=[\"']([A-Za-z]+)(\d+)[^>/]*>")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

# The last row and the last column that hold anything, from 1, and the number of cells that do.
Extent = tuple[int, int, int]


def _of_xml(file: IO[bytes]) -> Iterator[Extent]:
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
    yield rows, columns, filled


def _of_binary(file: IO[bytes]) -> Iterator[Extent]:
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
    yield rows, columns, filled


def _of_open_document(file: IO[bytes]) -> Iterator[Extent]:
    """Rows and cells say how often they repeat. A repeated cell counts once, since it costs its writer nothing."""
    row = rows = columns = filled = 0
    for _, element in ElementTree.iterparse(file):
        if element.tag == f"{_TABLE}table-row":
            row, column = row + int(element.get(f"{_TABLE}number-rows-repeated", 1)), 0
            for cell in element:
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                if len(cell) or any(name.endswith("value-type") for name in cell.attrib):
                    rows, columns, filled = row, max(columns, column), filled + 1
            element.clear()
        elif element.tag == f"{_TABLE}table":
            yield rows, columns, filled
            row = rows = columns = filled = 0


def check_sheets(archive: zipfile.ZipFile) -> None:
    for name in archive.namelist():
        measure = _of_open_document if name == "content.xml" else _of_binary if name.endswith(".bin") else _of_xml
        if name != "content.xml" and not re.search(r"sheets/[^/]+\.(xml|bin)$", name):
            continue
        with archive.open(name) as file:
            try:
                extents = list(measure(file))
            except (ElementTree.ParseError, ValueError) as error:
                raise InputError(f"the workbook cannot be opened ({error})") from None
        for rows, columns, filled in extents:
            far = f"cells in a worksheet: one reaches to row {rows:,} and column {columns:,}"
            limits.check(rows * columns, limits.MAX_WORKBOOK_CELLS, far)
            most = max(_FREE_CELLS, _MOST_EMPTINESS * filled)
            limits.check(rows * columns, most, f"{far} with only {filled:,} filled; delete the stray cell")
