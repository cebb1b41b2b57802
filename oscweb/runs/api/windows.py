"""Windows as a request carries them: JSON, .npy or CSV."""

import csv
from typing import IO, Any

import charset_normalizer
import numpy as np
from pydantic_core import from_json
from rest_framework.parsers import BaseParser

from engine.errors import InputError


def read_npy(stream: IO[bytes]) -> np.ndarray:
    try:
        return np.lib.format.read_array(stream, allow_pickle=False)
    except Exception:  # NumPy has no one error for a damaged header.
        raise InputError("windows: not a complete .npy file of numbers") from None


def read_csv(stream: IO[bytes]) -> list[np.ndarray | None]:
    """One window a line, and None for a line that is not numbers. An empty cell is a missing sample."""
    lines = str(charset_normalizer.from_bytes(stream.read()).best() or "").strip("\r\n").splitlines()
    separator = next((mark for mark in ";\t" if lines and mark in lines[0]), ",")
    if separator != ",":
        lines = [line.replace(",", ".") for line in lines]
    try:
        table = [cells for cells in csv.reader(lines, delimiter=separator) if cells]
    except csv.Error as error:
        raise InputError(f"windows: not CSV ({error})") from None
    # A spreadsheet leaves empty rows at the end. One in the middle counts, so that later windows keep their place.
    while table and not any(table[-1]):
        table.pop()
    rows = list(map(_numbers, table))
    # Column and row numbers, as pandas writes them, would pass for samples.
    if rows and (rows[0] is None or _counts_up(rows[0]) or _counts_up(_numbers([cells[0] for cells in table]))):
        raise InputError("windows: send one window of numbers on each line, with no header and no index column")
    return rows


def _numbers(cells: list[str]) -> np.ndarray | None:
    try:
        return np.array([cell.strip() or "nan" for cell in cells], dtype=float)
    except ValueError:
        return None


def _counts_up(cells: np.ndarray | None) -> bool:
    values = np.empty(0) if cells is None else cells[~np.isnan(cells)]
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


class JsonParser(BaseParser):
    """Several times as fast as the standard library's, on long lists of numbers."""

    media_type = "application/json"

    def parse(self, stream: IO[bytes], media_type: Any = None, parser_context: Any = None) -> dict[str, Any]:
        try:
            body = from_json(stream.read())
        except ValueError as error:
            raise InputError(f"the body is not JSON: {error}") from None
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
