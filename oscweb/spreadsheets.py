"""CSV downloads in which users' text stays text."""

import csv
import re
from collections.abc import Iterable, Sequence

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from engine.tables import FORMULA_STARTS, as_cell


def from_cell(text: str) -> str:
    """The text that `as_cell` was given."""
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def as_resaved(text: str) -> str:
    """The same for a text and for what a spreadsheet saves it as, where it takes it for a number: 007 and 7.0 are 7."""
    text = text.strip()
    return f"{float(text.replace(',', '.')):.15g}" if re.fullmatch(r"[0-9]+([.,][0-9]+)?", text) else text


def csv_response(filename: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> HttpResponse:
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, filename) or ""
    writer = csv.writer(response)
    writer.writerow(map(as_cell, header))
    writer.writerows(map(as_cell, row) for row in rows)
    return response
