"""The rows of a file of labels, as people and spreadsheets save it."""

import csv
import io
import json
import re
from itertools import islice, product
from typing import Any

from engine.errors import InputError
from engine.text import decode
from oscweb.library.label_files import COLUMNS, LabelRow
from oscweb.spreadsheets import from_cell

REQUIRED = ("start_s", "end_s", "verdict")
NUMBERS = ("start_s", "end_s", "frequency_hz")
# For each delimiter, the decimal mark that goes with it.
DECIMAL_MARKS = {",": ".", ";": ",", "\t": ".", "|": "."}
MOST_TITLE_LINES = 20
MAX_LABELS = 200_000
TOO_MANY = f"it holds more than the limit of {MAX_LABELS:,} labels; split it"
# With a mark that could as well group thousands.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL = re.compile(
    r"[+-]?(?:\d*|[1-9]\d{0,2}(?:(?P<group>[.,'’\s])\d{3})+)(?:(?P<mark>(?!(?P=group))[.,])\d*)?(?:[eE][+-]?\d+)?"
)

# Where it stands in the file, and its values by column.
Row = tuple[str, dict[str, Any]]


def _column(heading: str) -> str:
    """`Start (s)` is `start_s`."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def _header(lines: list[str]) -> tuple[int, str]:
    """The number of lines above it, and its delimiter."""
    for (above, line), delimiter in product(enumerate(lines), DECIMAL_MARKS):
        if set(REQUIRED) <= set(map(_column, line.split(delimiter))):
            return above, delimiter
    raise InputError(f"it has no header with the columns recording, {', '.join(REQUIRED)}")


def _csv_rows(text: str) -> list[Row]:
    file = io.StringIO(text, newline="")
    above, delimiter = _header(lines := list(islice(file, MOST_TITLE_LINES + 1)))
    file.seek(sum(map(len, lines[:above])))
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=f"{delimiter} " in lines[above], strict=True)
    rows: list[Row] = []
    try:
        headings = next(reader)
        columns = [name if (name := _column(heading)) in COLUMNS else heading.strip() for heading in headings]
        if twice := [name for name in COLUMNS if columns.count(name) > 1]:
            raise InputError(f"it has two columns called {twice[0]}")
        for cells in reader:
            if len(rows) > MAX_LABELS:
                break
            place = f"line {above + reader.line_num}"
            if any(map(str.strip, cells[len(columns) :])):
                raise InputError(f"{place} has more cells than the header")
            if any(map(str.strip, cells)) and cells != headings:
                rows.append(
                    (place, {name: from_cell(cell) for name, cell in zip(columns, cells, strict=False) if name})
                )
    except csv.Error as error:
        raise InputError(f"line {above + reader.line_num} is not valid CSV ({error})") from None
    _settle_numbers(rows, DECIMAL_MARKS[delimiter])
    return rows


def _settle_numbers(rows: list[Row], usual_mark: str) -> None:
    """Writes each with a decimal point. Whether 1,200 has a decimal mark is told by the file's other numbers."""
    cells = [
        (place, row, name, row[name].strip().replace("−", "-"))
        for place, row in rows
        for name in NUMBERS
        if name in row
    ]
    clear = (_DECIMAL.fullmatch(text) for *_, text in cells if not _AMBIGUOUS.fullmatch(text))
    marks = {found["mark"] for found in clear if found and found["mark"]}
    for place, row, name, text in cells:
        if found := _AMBIGUOUS.fullmatch(text):
            if len(marks) != 1 and (marks or found[1] != usual_mark):
                either = f"{text.replace(found[1], '')} or {text.replace(',', '.')}"
                raise InputError(f"{place}: {name} {text} could be {either}; add a fourth decimal, or remove the mark")
            text = text.replace(found[1], "." if not marks or found[1] in marks else "")
        elif found := _DECIMAL.fullmatch(text):
            text = (text.replace(found["group"], "") if found["group"] else text).replace(",", ".")
        row[name] = text


def _json_rows(text: str) -> list[Row]:
    # Counted first, since an empty row takes twenty times its text's memory. A label has one list, of channels.
    if text.count("{") + text.count("[") > 3 * MAX_LABELS:
        raise InputError(TOO_MANY)
    try:
        rows = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno} is not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        rows = None
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError("it holds no list of labels")
    return [(f"label {number}", row) for number, row in enumerate(rows, 1)]


def read_rows(content: bytes) -> list[Row]:
    text = decode(content)
    rows = _json_rows(text) if text.lstrip().startswith(("[", "{")) else _csv_rows(text)
    if len(rows) > MAX_LABELS:
        raise InputError(TOO_MANY)
    if not rows:
        raise InputError("it holds no labels")
    return rows


def unknown_columns(rows: list[Row]) -> list[str]:
    return [name for name in dict.fromkeys(name for _, row in rows for name in row) if name not in COLUMNS]


def _channels(text: str) -> Any:
    try:
        return json.loads(text) if text.startswith("[") else [text]
    except (ValueError, RecursionError):
        raise InputError('channels: give one name, or a list such as ["101 VM", "102 VM"]') from None


def parse_row(row: dict[str, Any]) -> LabelRow:
    """An empty cell is set, to nothing. A column that is not there is not set."""
    given = {}
    for name in row.keys() & COLUMNS:
        value = row[name].strip() if isinstance(row[name], str) and name != "note" else row[name]
        if value not in ("", None):
            given[name] = value
        elif name not in REQUIRED:
            given[name] = LabelRow.model_fields[name].default
    for name in ("verdict", "origin"):
        if isinstance(given.get(name), str):
            given[name] = " ".join(given[name].lower().split()).replace("no oscillation", "none")
    if isinstance(given.get("channels"), str):
        given["channels"] = _channels(given["channels"])
    if isinstance(given.get("note"), str):
        given["note"] = given["note"].replace("\r\n", "\n")
    # A column of bus numbers with gaps in it is written as floats.
    if whole := re.fullmatch(r"([0-9]+)[.,]0+", str(given.get("source_bus"))):
        given["source_bus"] = whole[1]
    return LabelRow.parse(given)
