"""Delimited text, as people save it, to a stream of frames."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import numpy as np
import polars as pl

from engine.errors import InputError
from engine.formats import cells, limits
from engine.formats.headers import JUDGED_CELLS, Row, first_data_row, is_data, read_headings
from engine.formats.options import Ambiguous, ReadOptions
from engine.formats.table import Table
from engine.recording import Finding
from engine.text import encoding_of

HEAD_BYTES = 4 * limits.MAX_LINE_BYTES
BLOCK_BYTES = 2**24
HEAD_LINES = 300
BLANKS = " "
_SNIFFED_BYTES, _JUDGED_CHARACTERS = 2**16, 600
_SEPARATORS = (",", ";", "\t", "|", BLANKS)
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+({decimal}\d*)?$"


def text_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """The file as UTF-8, in blocks of whole lines."""
    head = file.read(_SNIFFED_BYTES)
    # Neither padding nor half a character at the end may speak for an encoding.
    lines = head.rpartition(b"\n")[0] or head
    encoding = encoding_of(lines)
    if "\0" in lines.decode(encoding, "replace"):
        raise InputError("it is not text, nor any format that OscWeb reads (a COMTRADE .dat needs its .cfg)")
    file.seek(0)
    # Decoding costs as much as parsing, so text that is fit already goes straight through.
    fit = encoding.lower().startswith("utf-8") and b"\n" in head
    reader: IO = file if fit else io.TextIOWrapper(file, encoding, errors="replace")
    size = HEAD_BYTES
    while block := _whole_lines(reader, size):
        yield block if fit else block.encode()
        size = BLOCK_BYTES


def _whole_lines(reader: IO, size: int) -> Any:
    def rest_of_line() -> Any:
        rest = reader.readline(limits.MAX_LINE_BYTES + 1)
        limits.check(len(rest), limits.MAX_LINE_BYTES, "bytes in a line")
        return rest

    if not isinstance(reader, io.BufferedReader):
        return reader.read(size) + rest_of_line()
    # On disk, looking ahead for the line's end saves copying the block.
    start = reader.tell()
    reader.seek(start + size)
    size += len(rest_of_line())
    reader.seek(start)
    return reader.read(size)


def _split(line: str, separator: str) -> Row:
    line = unicodedata.normalize("NFKC", line.strip("\ufeff\r\x1a"))
    if separator == BLANKS:
        return [cell.strip("'\" ") for cell in re.findall(r"""'[^']*'|"[^"]*"|\S+""", line)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return [line]


def _separator(lines: Sequence[str]) -> str:
    """The one that cuts the most lines into values."""
    filled = [line[:_JUDGED_CHARACTERS] for line in lines if re.search(r"\w", line)]
    sample = filled[-12:]

    def merit(separator: str) -> tuple[float, bool, int]:
        rows = [_split(line, separator)[:JUDGED_CELLS] for line in sample]
        in_values = sum(len(cell) for row in rows for cell in row if cells.is_value(cell) or cells.is_blank(cell))
        share = in_values / max(sum(len(cell) for row in rows for cell in row), 1)
        width = max(map(len, rows), default=0)
        # Blanks also stand inside names and timestamps, and commas inside numbers.
        fits_header = any(len(_split(line, separator)[:JUDGED_CELLS]) == width for line in filled[:1])
        return round(share - 0.02 * (separator == BLANKS), 2), fits_header, width

    return max(_SEPARATORS, key=merit)


def _has_decimal_comma(numbers: Sequence[str], separator: str, options: ReadOptions) -> bool:
    if options.decimal:
        return options.decimal == "comma"
    grouped = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
    marks = Counter(
        found[-1]
        for number in numbers
        if (found := re.findall("[.,]", number))
        and found.count(found[-1]) == 1
        and not grouped.fullmatch(number.strip("()-"))
    )
    if marks:
        return marks[","] > marks["."]
    if doubtful := next((number for number in numbers if number.count(",") == 1), None):
        raise Ambiguous(f"the comma in {doubtful} may mark decimals or thousands", "decimal", ("comma", "point"))
    return separator == ";" and not any(number.count(".") == 1 for number in numbers)


def single_spaced(block: bytes) -> bytes:
    """With one space between cells and none before the first."""
    codes = np.frombuffer(block.replace(b"\t", b" "), np.uint8)
    surplus = codes == ord(" ")
    surplus[1:] &= codes[:-1] <= ord(" ")
    return codes[~surplus].tobytes()


def to_number(text: pl.Expr, decimal_comma: bool = False) -> pl.Expr:
    """Reads numbers with thousands marks, typographic signs or Fortran exponents. Anything else is null."""
    mark, decimal = (r"\.", ",") if decimal_comma else (",", r"\.")
    text = text.str.normalize("NFKC").str.strip_chars().str.replace("−", "-", literal=True)
    text = text.str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")
    grouped = text.str.contains(_GROUPED.format(mark=f"[{mark}' ]", decimal=decimal))
    text = pl.when(grouped).then(text.str.replace_all(f"[{mark}' ]", "")).otherwise(text)
    return text.str.replace_many([",", "D", "d"], [".", "e", "e"]).cast(pl.Float64, strict=False)


@dataclass
class Body:
    """Parses blocks of data lines into frames whose columns are named by their numbers."""

    separator: str
    numeric: Sequence[bool]
    decimal_comma: bool
    findings: list[Finding]

    def frames(self, blocks: Iterator[bytes]) -> Iterator[pl.DataFrame]:
        unreadable: Counter[str] = Counter()
        for block in blocks:
            block = block.rstrip(b"\x1a")
            if not block.endswith(b"\n"):
                self._check_last_line(block[block.rfind(b"\n") + 1 :].decode(errors="replace"))
            yield self._frame(single_spaced(block) if self.separator == BLANKS else block, unreadable)
        if unreadable:
            examples = ", ".join(repr(text[:30]) for text, _ in unreadable.most_common(3))
            message = f"Cells with text such as {examples} count as missing: {unreadable.total():,} in all."
            self.findings.append(Finding("unreadable", message))

    def _check_last_line(self, line: str) -> None:
        row = _split(line, self.separator)
        if len(row) < len(self.numeric) and re.match(r"\s*\"?[-+.\d]", line):
            raise InputError(f"it is cut short: its last line has {len(row)} of {len(self.numeric)} values")

    def _read(self, block: bytes, numeric: Sequence[bool]) -> pl.DataFrame:
        schema = {str(column): pl.Float64 if number else pl.String for column, number in enumerate(numeric)}
        frame = pl.read_csv(
            block,
            has_header=False,
            separator=self.separator,
            schema={**schema, "surplus": pl.String},
            decimal_comma=self.decimal_comma and self.separator != ",",
            encoding="utf8-lossy",
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
        )
        if frame["surplus"].null_count() < len(frame):
            too_long = frame.filter(pl.col("surplus").str.contains(r"^\s*[-+.]?\d"))
            if len(too_long):
                raise InputError(f"the row that starts {too_long[0, 0]} has more values than the table has columns")
        return frame.drop("surplus")

    def _frame(self, block: bytes, unreadable: Counter[str]) -> pl.DataFrame:
        try:
            # Beside decimal commas, a point may mark thousands.
            if not (self.decimal_comma and b"." in block):
                return self._read(block, self.numeric)
        except pl.exceptions.PolarsError:
            pass
        try:
            texts = self._read(block, [False] * len(self.numeric))
        except pl.exceptions.PolarsError:
            raise InputError("its rows cannot be told apart: look for a quotation mark that is not closed") from None
        names = [str(column) for column, number in enumerate(self.numeric) if number]
        plain = pl.col(names).str.replace(r"\.", "?").str.replace(",", ".") if self.decimal_comma else pl.col(names)
        frame = texts.with_columns(plain.cast(pl.Float64, strict=False))
        for name in names:
            odd = (frame[name].is_null() & texts[name].is_not_null()).arg_true()
            if len(odd):
                text = texts[name].gather(odd)
                numbers = pl.select(to_number(pl.lit(text), self.decimal_comma)).to_series()
                frame = frame.with_columns(frame[name].scatter(odd, numbers))
                words = text.filter(numbers.is_null()).str.strip_chars()
                unreadable.update(dict(words.filter(words != "").value_counts(sort=True).head(100).iter_rows()))
        return frame


def _with_one_line_headings(block: bytes) -> bytes:
    """A spreadsheet saves a wrapped heading with its line break, in quotes."""
    top = block[:_SNIFFED_BYTES]
    joined = re.sub(rb'"[^"]{0,200}"(?=[,;\t\r\n])', lambda quoted: re.sub(rb"[\r\n]", b" ", quoted[0]), top)
    return block if joined == top else joined + block[_SNIFFED_BYTES:]


def _word_by_column(words: Row, data: Row) -> Row:
    """Blanks also stand inside headings and timestamps. A row that still does not fit would misname the columns."""
    row: Row = []
    for word in words[words[:1] in (["#"], ["%"]) :]:
        if row and len(words) > len(data) and word.startswith(("(", "[")):
            row[-1] += f" {word}"
        else:
            row.append(word)
    if len(row) == len(data) - 1 and all(map(cells.is_moment, data[:2])):
        row.insert(0, "date")
    return row if len(row) == len(data) else []


def read_delimited(file: IO[bytes], options: ReadOptions) -> Table:
    blocks = text_blocks(file)
    first = _with_one_line_headings(next(blocks, b""))
    head = first.split(b"\n", HEAD_LINES)[:HEAD_LINES]
    lines = [line.decode(errors="replace") for line in head]
    limits.check(max(map(len, head), default=0), limits.MAX_LINE_BYTES, "bytes in a line")
    separator = _separator(lines)
    start = first_data_row([_split(line[:_JUDGED_CHARACTERS], separator)[:JUDGED_CELLS] for line in lines])
    above = [_split(line, separator) for line in lines[:start]]
    spread = lines[start : start + 4] + lines[start + 4 :: HEAD_LINES // 8]
    sample = [row for line in spread if is_data(row := _split(line, separator))]
    width = Counter(map(len, sample)).most_common(1)[0][0]
    # Rows may leave out their last, empty cells.
    width = max([width, *(len(row) for row in above[-1:] if separator != BLANKS and len(row) > width)])
    if separator == BLANKS:
        above = [_word_by_column(row, sample[0]) for row in above]
    headings = read_headings(above, width)
    columns = list(zip(*((row + [""] * width)[:width] for row in sample), strict=True))
    numeric = [any(map(cells.is_number, column)) or all(map(cells.is_blank, column)) for column in columns]
    preview = [_split(line, separator) for line in lines[max(start - 4, 0) : start + 8]]
    try:
        numbers = [cell for column in columns[:JUDGED_CELLS] for cell in column if cells.is_number(cell)]
        body = Body(separator, numeric, _has_decimal_comma(numbers, separator, options), [])
    except Ambiguous as doubt:
        doubt.preview = preview
        raise
    data = first[sum(len(line) + 1 for line in head[:start]) :].removeprefix(b"\xef\xbb\xbf")
    return Table(headings, body.frames(chain([data], blocks)), preview, body.findings)
