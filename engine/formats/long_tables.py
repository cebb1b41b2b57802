"""Tables with one row for each terminal and time."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from engine.formats import limits
from engine.formats.bookkeeping import IDENTIFIER, TERMINAL
from engine.formats.headers import Heading
from engine.formats.rates import MOST_REPEATS, estimate_rate_hz
from engine.formats.reading import Reading
from engine.formats.rows import Picked, Spool
from engine.formats.units import split_unit

_VALUE = re.compile(r"(?i)_?(value|val|reading)")


def terminal_columns(
    time_s: np.ndarray, labels: dict[int, pl.Series], headings: Sequence[Heading], numeric: np.ndarray
) -> list[int]:
    """The columns that tell a long table's terminals apart; none for a wide table."""
    counts = {row: label.n_unique() for row, label in labels.items()}
    varied = [row for row, count in counts.items() if 1 < count <= min(limits.MAX_CHANNELS, len(time_s) // 2)]
    named = [row for row in varied if TERMINAL.fullmatch(headings[row].name)]
    if not varied:
        return []

    def tell_apart(rows: list[int]) -> bool:
        frame = pl.DataFrame({"time": time_s, **{str(row): labels[row] for row in rows}})
        return frame.n_unique() > (1 - MOST_REPEATS / 10) * len(time_s)

    if tell_apart([]):
        # Terminals whose clocks differ a little share no time. A column of numbers called "signal" is no terminal.
        return [row for row in named if IDENTIFIER.search(headings[row].name) or not numeric[row]][:1]
    choices = [*([row] for row in named), named, *([row] for row in varied), varied]
    return next(filter(tell_apart, choices), [])


def widened(
    long: Reading, headings: Sequence[Heading], labels: Sequence[pl.Series]
) -> tuple[list[Heading], Reading, np.ndarray]:
    """One channel for each terminal and column: their headings, the reading, and a glance at its values."""
    parts = [pl.lit(label).cast(pl.String).fill_null("").str.replace(r"\.0$", "") for label in labels]
    terminal_of_row = pl.select(pl.concat_str(parts, separator=" ")).to_series()
    terminals = terminal_of_row.unique(maintain_order=True).to_list()
    codes = terminal_of_row.cast(pl.Enum(terminals)).to_physical().to_numpy()
    time_s, slots = _shared_times(long.time_s, codes == np.bincount(codes).argmax())
    limits.check_shape(len(terminals) * len(headings), len(time_s))
    limits.check(len(terminals) * len(time_s), 50 * len(codes) + 10**6, "cells for a long table of this many rows")
    holders: list[Spool] = []
    for row in range(len(headings)):
        wide = np.full((len(terminals), len(time_s)), np.nan)
        wide[codes, slots] = long.values[[row]][0]
        holders.append(spool := Spool(len(terminals)))
        spool.append(wide)
    picks = [(holder, code) for code in range(len(terminals)) for holder in holders]
    return (
        [_at_terminal(heading, terminal) for terminal in terminals for heading in headings],
        replace(long, time_s=time_s, values=Picked(picks)),
        np.array([holder.glance[code] for holder, code in picks]),
    )


def _shared_times(time_s: np.ndarray, of_busiest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One time axis for all terminals, and each row's place on it. Times under half a step apart are one."""
    times, slots = np.unique(time_s, return_inverse=True)
    steps_s = np.diff(np.unique(time_s[of_busiest]))
    if not len(steps_s) or len(times) <= 1.5 * len(steps_s):
        return times, slots
    rate_hz = estimate_rate_hz(time_s[of_busiest])
    ticks, slots = np.unique(np.rint((time_s - time_s[of_busiest][0]) * rate_hz), return_inverse=True)
    return time_s[of_busiest][0] + ticks / rate_hz, slots


def _at_terminal(heading: Heading, terminal: str) -> Heading:
    name, unit = split_unit(heading.name)
    return Heading(terminal, heading.unit or unit) if _VALUE.fullmatch(name) else replace(heading, place=terminal)
