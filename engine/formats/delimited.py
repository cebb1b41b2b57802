"""Delimited text, as people save it, to a stream of frames."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import IO, Any

import polars as pl

from engine.errors import InputError
from engine.formats import cells, limits
from engine.formats.data_lines import BLANKS, Body, split_line
from engine.formats.headers import (
    JUDGED_CELLS,
    LONGEST_PREAMBLE,
    Heading,
    Row,
    first_data_row,
    in_pairs,
    is_data,
    read_headings,
)
from engine.formats.options import Ambiguous, ReadOptions
from engine.formats.stat_words import STAT_NAME
from engine.formats.table import Table
from engine.text import encoding_of

HEAD_BYTES = 4 * limits.MAX_LINE_BYTES
BLOCK_BYTES = 2**24
HEAD_LINES = 300
_SNIFFED_BYTES, _JUDGED_CHARACTERS = 2**16, 600
_SEPARATORS = (",", ";", "\t", "|", BLANKS)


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


def _separator(lines: Sequence[str]) -> str:
    """The one that cuts the most lines into values."""
    filled = [line[:_JUDGED_CHARACTERS] for line in lines if re.search(r"\w", line)]
    sample = filled[-12:]

    def merit(separator: str) -> tuple[float, bool, int]:
        rows = [split_line(line, separator)[:JUDGED_CELLS] for line in sample]
        in_values = sum(len(cell) for row in rows for cell in row if cells.is_value(cell) or cells.is_blank(cell))
        share = in_values / max(sum(len(cell) for row in rows for cell in row), 1)
        width = max(map(len, rows), default=0)
        # Blanks also stand inside names and timestamps, and commas inside numbers.
        fits_header = any(len(split_line(line, separator)[:JUDGED_CELLS]) == width for line in filled[:1])
        return round(share - 0.02 * (separator == BLANKS), 2), fits_header, width

    # All that are absent cut the lines alike, so the first stands for them.
    text = "".join(filled)
    absent = [each for each in _SEPARATORS if each != BLANKS and each not in text]
    return max((each for each in _SEPARATORS if each not in absent[1:]), key=merit)


def _has_decimal_comma(numbers: Sequence[str], separator: str, options: ReadOptions) -> bool:
    if options.decimal:
        return options.decimal == "comma"
    grouped = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
    marks = Counter(
        mark
        for number in numbers
        if number.count(mark := "," if number.rfind(",") > number.rfind(".") else ".") == 1
        and not grouped.fullmatch(number.strip("()-"))
    )
    if marks:
        return marks[","] > marks["."]
    if doubtful := next((number for number in numbers if number.count(",") == 1), None):
        raise Ambiguous(f"the comma in {doubtful} may mark decimals or thousands", "decimal", ("comma", "point"))
    return separator == ";" and not any(number.count(".") == 1 for number in numbers)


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


def _check_commas(above: Sequence[Row], data: Row, line: int) -> None:
    """Between commas, a decimal comma cuts each number in two."""
    names = next((row for row in reversed(above) if len(row) > 1 and any(map(cells.is_time_name, row))), data)
    numbers = list(filter(cells.is_number, data[1:]))
    if max(map(len, above[-2:]), default=0) <= len(names) < sum(map(bool, data)) and "." not in "".join(numbers):
        raise InputError(
            f"line {line} has {len(data)} cells and its header {len(names)}, as when decimal commas stand between "
            "commas; export it with decimal points, or with semicolons between the cells"
        )


def _is_hexadecimal(heading: Heading, column: Sequence[str]) -> bool:
    """A STAT word may be written 0xA000, A000 or A0 00."""
    if not STAT_NAME.search(heading.name):
        return False
    written = [cell for cell in column if cell]
    fits = all(re.fullmatch(r"(?i)0x[\da-f]+|[\da-f]{2} ?[\da-f]{2}", cell) for cell in written)
    return fits and any(re.search(r"(?i)^0|[a-f ]", cell) for cell in written)


def _data_start(lines: Sequence[str], separator: str) -> int:
    def among(some: Sequence[str]) -> int:
        return first_data_row([split_line(line[:_JUDGED_CHARACTERS], separator)[:JUDGED_CELLS] for line in some])

    # Splitting every line of the head costs more than parsing a minute file, and most headers are short.
    if len(lines) > LONGEST_PREAMBLE + 20 and all(
        re.match(r'\s*"?[-+.\d]', line) for line in lines[LONGEST_PREAMBLE:-1]
    ):
        with suppress(InputError):
            if (start := among([*lines[: LONGEST_PREAMBLE + 10], *lines[-11:]])) <= LONGEST_PREAMBLE:
                return start
    return among(lines)


def read_delimited(file: IO[bytes], options: ReadOptions) -> Table:
    blocks = text_blocks(file)
    first = _with_one_line_headings(next(blocks, b""))
    head = first.split(b"\n", HEAD_LINES)[:HEAD_LINES]
    lines = [line.decode(errors="replace") for line in head]
    limits.check(max(map(len, head), default=0), limits.MAX_LINE_BYTES, "bytes in a line")
    separator = _separator(lines)
    start = _data_start(lines, separator)
    above = [split_line(line, separator) for line in lines[:start]]
    spread = lines[start : start + 4] + lines[start + 4 :: HEAD_LINES // 8]
    sample = [row for line in spread if is_data(row := split_line(line, separator))]
    width = Counter(map(len, sample)).most_common(1)[0][0]
    # Rows may leave out their last, empty cells.
    width = max([width, *(len(row) for row in above[-1:] if separator != BLANKS and len(row) > width)])
    if separator == BLANKS:
        above = [_word_by_column(row, sample[0]) for row in above]
    if separator == ",":
        _check_commas(above, sample[0], start + 1)
    headings = in_pairs(above, (sample[0] + [""] * width)[:width]) or read_headings(above, width)
    columns = list(zip(*((row + [""] * width)[:width] for row in sample), strict=True))
    numeric = [any(map(cells.is_number, column)) or all(map(cells.is_blank, column)) for column in columns]
    in_hex = [n for n, column in enumerate(columns) if _is_hexadecimal(headings[n], column)]
    numeric = [is_numeric and n not in in_hex for n, is_numeric in enumerate(numeric)]
    preview = [split_line(line, separator) for line in lines[max(start - 4, 0) : start + 8]]
    try:
        numbers = [cell for column in columns[:JUDGED_CELLS] for cell in column if cells.is_number(cell)]
        body = Body(separator, numeric, _has_decimal_comma(numbers, separator, options), [], start + 1)
    except Ambiguous as doubt:
        doubt.preview = preview
        raise
    data = first[sum(len(line) + 1 for line in head[:start]) :].removeprefix(b"\xef\xbb\xbf")
    frames = body.frames(chain([data], blocks))
    if in_hex:
        digits = pl.col(map(str, in_hex)).str.replace_all(r"0[xX]|\s", "")
        frames = (frame.with_columns(digits.str.to_integer(base=16, strict=False)) for frame in frames)
    return Table(headings, frames, preview, body.findings, start + 1)
