"""SEL's compressed ASCII event reports (.cev): pairs of lines that name and give facts, then a row for each sample."""

import csv
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise, takewhile

import numpy as np

from engine.errors import InputError
from engine.formats import limits
from engine.formats.headers import Heading
from engine.formats.meanings import understood
from engine.formats.options import ReadOptions
from engine.formats.reading import Reader, Reading, by_suffix
from engine.formats.rows import Spool
from engine.formats.sources import Source
from engine.formats.units import split_unit
from engine.recording import Finding
from engine.text import decode

_WAVEFORM = re.compile(r"[VI](?!DC)\w*")
_TRIGGER_TIME = ("YEAR", "MONTH", "DAY", "HOUR", "MIN", "SEC")


def _heading(name: str) -> Heading:
    unit = {"I": "A", "V": "kV"}[name[0]] if _WAVEFORM.fullmatch(name) else ""
    # A letter after the phase names the winding or the terminal, as in IAW.
    terminal = re.fullmatch(r"([VI])([ABC])([A-Z])", split_unit(name)[0])
    if terminal and terminal[3] not in "ABCN":
        return Heading(name, unit, phase=terminal[2].lower(), branch=terminal[3])
    return Heading(name, unit)


def _samples(rows: Sequence[list[str]], first: int, channels: int) -> np.ndarray:
    """Channels by samples. `first` is the number of the first row's line."""
    values = np.empty((len(rows), channels))
    for at, row in enumerate(rows):
        try:
            values[at] = [np.nan if "$" in cell else float(cell) for cell in row[:channels]]
            if len(row) < channels + 2:
                raise ValueError
        except ValueError:
            raise InputError(f"line {first + at} is cut short, or is not {channels} numbers") from None
    return values.T


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    text = re.sub(r"[\x00-\x08\x1a]", "", decode(sources[0].read().split(b"\0")[0]))
    limits.check(max(map(len, text.splitlines()), default=0), limits.MAX_LINE_BYTES // 8, "bytes in a line")
    rows = [[cell.strip() for cell in next(csv.reader([line]), [])] for line in text.splitlines()]
    header = next((at for at, row in enumerate(rows) if "TRIG" in row and not re.match(r"[-+\d]", row[0])), 0)
    above = [row for row in rows[:header] if row]
    facts = {name: cell for pair in pairwise(above) for name, cell in zip(*pair, strict=False)}
    try:
        # The relay samples in step with the frequency that it measures.
        per_cycle = float(facts["SAM/CYC_A"])
        rate_hz = per_cycle * float(facts["FREQ"])
        samples = per_cycle * float(facts.get("NUM_OF_CYC", 0))
        trigger = datetime(*(int(facts[name]) for name in _TRIGGER_TIME))  # type: ignore[arg-type]
        trigger += timedelta(milliseconds=float(facts.get("MSEC", 0)))
        step_s = 1 / rate_hz
    except (KeyError, ValueError, ArithmeticError):
        raise InputError("it is cut short or no SEL event report: its date, rate or channels are missing") from None
    names = rows[header][: rows[header].index("TRIG")]
    body = list(takewhile(lambda row: row and re.match(r"[-+.\d$]", row[0]), rows[header + 1 :]))
    values = _samples(body, header + 2, len(names))
    if len(body) < max(samples - per_cycle, 2):
        raise InputError(f"it is cut short: it holds {len(body):,} of {samples:,.0f} samples")
    values[[bool(_WAVEFORM.match(name)) for name in names]] *= 2**0.5
    spool = Spool(len(names))
    spool.append(values)
    before = next((at for at, row in enumerate(body) if ">" in row[len(names)]), 0)
    finding = Finding("assumed", "The relay divides its samples by √2, so that a peak reads as RMS; that was undone.")
    start_time = trigger - timedelta(seconds=before * step_s)
    reading = Reading(np.arange(len(body)) * step_s, spool, (), start_time, (finding,), rate_hz)
    return understood(list(map(_heading, names)), reading, spool.glance)


READER = Reader("SEL event report", by_suffix(".cev"), read)
