"""Windows as a request carries them: JSON, .npy or CSV."""

import csv
import io
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from pydantic_core import from_json
from rest_framework.parsers import BaseParser

from engine.errors import InputError
from engine.text import encoding_of
from oscweb.api_errors import TooLarge

MAX_BODY_BYTES = 256 * 2**20
MAX_WINDOWS = 100_000
# As many as the largest body holds in single precision. Text can be denser: "0," is a sample.
MAX_SAMPLES = MAX_BODY_BYTES // 4
# No detector takes a longer window. Text is parsed a row at a time, so this bounds the memory that parsing takes.
MAX_ROW_SAMPLES = 2**20
ENCODING_SHOWS_IN_BYTES = 2**16


class TooMuch(TooLarge):
    default_detail = (
        f"One call takes at most {MAX_BODY_BYTES // 2**20} MiB, {MAX_WINDOWS:,} windows and {MAX_SAMPLES:,} samples; "
        "send more as a run."
    )


def _check_row(separators: int) -> None:
    if separators >= MAX_ROW_SAMPLES:
        raise TooLarge(f"A row may hold at most {MAX_ROW_SAMPLES:,} samples; upload a longer one as a recording.")


def read_npy(stream: IO[bytes]) -> np.ndarray:
    try:
        return np.lib.format.read_array(stream, allow_pickle=False)
    except Exception:  # NumPy has no one error for a damaged header.
        raise InputError("windows: not a complete .npy file of numbers") from None


def _csv_lines(body: bytes) -> tuple[Iterator[str], str]:
    """With decimal points, and their separator."""
    text = io.TextIOWrapper(io.BytesIO(body), encoding_of(body[:ENCODING_SHOWS_IN_BYTES]), "replace")
    first = next((line for line in text.read(ENCODING_SHOWS_IN_BYTES).splitlines() if line), "")
    separator = next((mark for mark in ";\t" if mark in first), ",")
    if body.count(separator.encode()) > MAX_SAMPLES:
        raise TooMuch

    def lines() -> Iterator[str]:
        text.seek(0)
        for number, line in enumerate(text):
            # Some programs put a blank line after each row.
            if number > 2 * MAX_WINDOWS:
                raise TooMuch
            _check_row(line.count(separator))
            yield line if separator == "," else line.replace(",", ".")

    return lines(), separator


def read_csv(stream: IO[bytes]) -> list[np.ndarray | None]:
    """One window a line, and None for a line that is not numbers. An empty cell is a missing sample."""
    lines, separator = _csv_lines(stream.read())
    rows, first_column, filled = [], [], 0
    try:
        for cells in filter(None, csv.reader(lines, delimiter=separator)):
            rows.append(_numbers([cell.strip() or "nan" for cell in cells]))
            first_column.append(cells[0].strip() or "nan")
            filled = len(rows) if any(cells) else filled
    except csv.Error as error:
        raise InputError(f"windows: not CSV ({error})") from None
    # A spreadsheet leaves empty rows at the end. One in the middle counts, so that later windows keep their place.
    del rows[filled:]
    # Column and row numbers, as pandas writes them, would pass for samples.
    if rows and (rows[0] is None or _counts_up(rows[0]) or _counts_up(_numbers(first_column))):
        raise InputError("windows: send one window of numbers on each line, with no header and no index column")
    return rows


def _numbers(cells: list[Any]) -> np.ndarray | None:
    try:
        return np.array(cells, dtype=float)
    except (ValueError, TypeError, OverflowError):
        return None


def _counts_up(cells: np.ndarray | None) -> bool:
    values = np.empty(0) if cells is None else cells[~np.isnan(cells)]
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def read_json(body: bytes) -> Any:
    """Each innermost list becomes an array, or None if it is not numbers. Lists would take four times the room."""
    if body.count(b"]") > MAX_WINDOWS + 1 or body.count(b",") > MAX_SAMPLES:
        raise TooMuch
    rows: list[np.ndarray | None] = []
    # The body with each of those lists replaced by [its number].
    outline, done = bytearray(), 0
    while end := body.find(b"]", done) + 1:
        if (start := body.rfind(b"[", done, end)) < 0:
            outline += body[done:end]
        else:
            _check_row(body.count(b",", start, end))
            outline += body[done:start] + b"[%d]" % len(rows)
            rows.append(_numbers(from_json(body[start:end])))
        done = end
    outline += body[done:]
    if outline.count(b",") > 2 * MAX_WINDOWS:
        raise TooMuch

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: filled(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return rows[value[0]] if len(value) == 1 and isinstance(value[0], int) else list(map(filled, value))
        return value

    return filled(from_json(outline))


class JsonParser(BaseParser):
    """Several times as fast as the standard library's, on long lists of numbers."""

    media_type = "application/json"

    def parse(self, stream: IO[bytes], media_type: Any = None, parser_context: Any = None) -> dict[str, Any]:
        try:
            body = read_json(stream.read())
        except ValueError as error:
            # Its place would be one within a row, or within the outline.
            raise InputError(f"the body is not JSON: {str(error).partition(' at line')[0]}") from None
        if not isinstance(body, dict):
            raise InputError('the body must be an object: {"rate_hz": ..., "windows": [[...], ...]}')
        return body


class NpyParser(BaseParser):
    media_type = "application/x-npy"

    def parse(self, stream: IO[bytes], media_type: Any = None, parser_context: Any = None) -> dict[str, Any]:
        return {"windows": read_npy(stream)}


class BinaryParser(NpyParser):
    media_type = "application/octet-stream"


class CsvParser(BaseParser):
    media_type = "text/csv"

    def parse(self, stream: IO[bytes], media_type: Any = None, parser_context: Any = None) -> dict[str, Any]:
        return {"windows": read_csv(stream)}
