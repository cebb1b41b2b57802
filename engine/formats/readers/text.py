"""CSV, TSV and blank-separated text, with the four-header PMU (JSIS) and PSS/E layouts among them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from engine.errors import InputError
from engine.formats.delimited import read_delimited
from engine.formats.options import ReadOptions
from engine.formats.reading import Reader, Reading
from engine.formats.sources import Source


def _check_not_comtrade(rows: Sequence[Sequence[object]]) -> None:
    """Its rows are numbered, then timed, and hold raw counts that mean nothing without their scales."""
    are_counts = all(len(row) > 2 and re.fullmatch(r"[-+\d]*", "".join(map(str, row))) for row in rows if row)
    if are_counts and [str(row[0]).lstrip("0") for row in rows[:3] if row] in (["1", "2", "3"], ["", "1", "2"]):
        raise InputError("a COMTRADE .dat needs its .cfg, which names and scales its channels; give both")


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    with sources[0].open() as file:
        table = read_delimited(file, options)
        if sources[0].suffix == ".dat" and not any(heading.name for heading in table.headings):
            _check_not_comtrade(table.preview)
        reading = table.read(options)
    # A JSIS file counts seconds from the time in its name.
    stamp = re.search(r"_(\d{8}_\d{6})\.\w+$", sources[0].name)
    if stamp and table.headings[0].code and not reading.start_time:
        with suppress(ValueError):
            return replace(reading, start_time=datetime.strptime(stamp[1], "%Y%m%d_%H%M%S"))
    return reading


# Text comes under any extension, so this takes whatever no other reader wants.
READER = Reader("Delimited text", lambda name, _: name, read, bid=0)
