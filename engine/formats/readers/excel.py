"""Workbooks. A worksheet is read as the text file that it would be saved as, titles and header rows included."""

import csv
import io
import zipfile
from collections.abc import Sequence
from datetime import timedelta
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from engine.errors import InputError
from engine.formats import limits
from engine.formats.delimited import HEAD_LINES, read_delimited
from engine.formats.headers import is_data
from engine.formats.options import ReadOptions, choose
from engine.formats.reading import Reader, Reading, by_suffix
from engine.formats.sources import Source, checked_members
from engine.formats.workbook_size import check_sheets

_FEWEST_DATA_ROWS = 8


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, timedelta):
        return repr(cell.total_seconds())
    return str(int(cell)) if isinstance(cell, bool) else " ".join(str(cell).split())


def _data_rows(sheet: CalamineSheet) -> int:
    rows = islice(sheet.iter_rows(), HEAD_LINES) if sheet.height else ()
    return sum(is_data([_text(cell) for cell in row]) for row in rows)


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    content = sources[0].read()
    with sources[0].open():
        if content.startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            unpacked_bytes = sum(member.file_size for member in checked_members(archive, sources[0]))
            limits.check(unpacked_bytes, limits.MAX_LOADED_BYTES, "bytes in a workbook")
            check_sheets(archive)
        elif not content.startswith(b"\xd0\xcf"):
            # Many tools write text and call it .xls.
            return read_delimited(io.BytesIO(content), options).read(options)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [options.variable] if options.variable in book.sheet_names else book.sheet_names
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except CalamineError:
        raise InputError("the workbook cannot be opened: it is damaged, cut short or locked by a password") from None
    counts = {name: _data_rows(sheet) for name, sheet in sheets.items()}
    if not any(counts.values()):
        raise InputError("no worksheet has rows of numbers")
    fewest = min(_FEWEST_DATA_ROWS, max(counts.values()))
    name = choose([name for name in sheets if counts[name] >= fewest], options.variable, "variable", "worksheets")
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(map(_text, row) for row in sheets[name].iter_rows())
    return read_delimited(io.BytesIO(text.getvalue().encode("utf-8-sig")), options).read(options)


READER = Reader("Workbook", by_suffix(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read)
