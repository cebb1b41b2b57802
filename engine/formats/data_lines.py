"""Parses the data lines of delimited text, once their layout is known."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from engine.errors import InputError
from engine.formats.headers import Row
from engine.recording import Finding

BLANKS = " "
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+({decimal}\d*)?$"


def split_line(line: str, separator: str) -> Row:
    line = unicodedata.normalize("NFKC", line.strip("\ufeff\r\x1a"))
    if separator == BLANKS:
        return [cell.strip("'\" ") for cell in re.findall(r"""'[^']*'|"[^"]*"|\S+""", line)]
    try:
        return [*map(str.strip, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))]
    except csv.Error:
        return [line]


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
    # The number in the file of the next line to parse.
    line: int = 1

    def frames(self, blocks: Iterator[bytes]) -> Iterator[pl.DataFrame]:
        unreadable: Counter[str] = Counter()
        for block in blocks:
            block = block.rstrip(b"\x1a\0")
            if not block.endswith(b"\n"):
                self._check_last_line(block[block.rfind(b"\n") + 1 :].decode(errors="replace"))
            frame = self._frame(single_spaced(block) if self.separator == BLANKS else block, unreadable)
            self.line += len(frame)
            yield frame
        if unreadable:
            examples = ", ".join(repr(text[:30]) for text, _ in unreadable.most_common(3))
            message = f"Cells with text such as {examples} count as missing: {unreadable.total():,} in all."
            self.findings.append(Finding("unreadable", message))

    def _check_last_line(self, line: str) -> None:
        row = split_line(line, self.separator)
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
            too_long = frame["surplus"].str.contains(r"^\s*[-+.]?\d").arg_true()
            if len(too_long):
                raise InputError(f"line {self.line + too_long[0]:,} has more values than the table has columns")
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
            stray = next((n for n, line in enumerate(block.split(b"\n")) if line.count(b'"') % 2), 0)
            cause = f"look for a quotation mark that is not closed, from line {self.line + stray:,} on"
            raise InputError(f"its rows cannot be told apart: {cause}") from None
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
