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


def read_csv(stream: IO[bytes]) -> list[list[Any]]:
    """One window a line. An empty cell is a missing sample."""
    lines = [
        line for line in str(charset_normalizer.from_bytes(stream.read()).best() or "").splitlines() if line.strip()
    ]
    separator = next((mark for mark in ";\t" if lines and mark in lines[0]), ",")
    try:
        cells = csv.reader(lines, delimiter=separator)
        rows = [[cell.strip().replace(",", ".") or None for cell in row] for row in cells if any(row)]
    except csv.Error as error:
        raise InputError(f"windows: not CSV ({error})") from None
    first = [cell for cell in rows[0] if cell] if rows else []
    # Column numbers, as pandas writes them, would pass for a window.
    if first and (
        first == list(map(str, range(len(first)))) or all(cell[0].isalpha() for cell in first if cell != "nan")
    ):
        raise InputError("windows: send one window on each line, with no header line and no index column")
    return rows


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
