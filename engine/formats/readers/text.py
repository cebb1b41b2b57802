"""CSV, TSV and blank-separated text, with the four-header PMU (JSIS) and PSS/E layouts among them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from engine.formats.delimited import read_delimited
from engine.formats.options import ReadOptions
from engine.formats.reading import Reader, Reading
from engine.formats.sources import Source


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    with sources[0].open() as file:
        table = read_delimited(file, options)
        reading = table.read(options)
    # A JSIS file counts seconds from the time in its name.
    stamp = re.search(r"_(\d{8}_\d{6})\.\w+$", sources[0].name)
    if stamp and table.headings[0].code and not reading.start_time:
        with suppress(ValueError):
            return replace(reading, start_time=datetime.strptime(stamp[1], "%Y%m%d_%H%M%S"))
    return reading


# Text comes under any extension, so this takes whatever no other reader wants.
READER = Reader("Delimited text", lambda name, _: name, read, bid=0)
