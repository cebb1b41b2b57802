"""Columns that count, tell the time again or number a device, and so measure nothing."""

import re

import numpy as np

from engine.formats import cells

TERMINAL = re.compile(
    r"(?i)((term|terminal|pmu|unit|device|station|substation|bus|line|site|signal|point|tag|channel|sensor|measurement"
    r"|variable|quantity)[ _]?(id|name|key|no|number)?|id|name|id[ _]?code)(?<!unit)"
)
IDENTIFIER = re.compile(r"(?i)(id|no|number|code|key)$")
_COUNTER = re.compile(
    r"(?i)year|month|day|hour|min(ute)?|(m|milli|micro|nano|frac)sec(ond)?s?|[mun]s|index|idx|sample|row|no\.?|n|#"
    r"|unnamed: 0|__index_level_0__"
)
_FEWEST_COUNTS = 8


def is_bookkeeping(name: str) -> bool:
    is_clock = len(name) > 1 and cells.is_time_name(name)
    return bool(is_clock or _COUNTER.fullmatch(name) or (TERMINAL.fullmatch(name) and IDENTIFIER.search(name)))


def counters(values: np.ndarray) -> list[int]:
    """Of channels by samples, those that rise by the same amount in each row, but for starting again."""
    steps = np.diff(values)
    found = []
    for row in np.flatnonzero((steps > 0).sum(axis=1) >= max(_FEWEST_COUNTS, 0.75 * steps.shape[1])):
        own, rises, falls = values[row], steps[row][steps[row] > 0], steps[row][steps[row] < 0]
        step = np.median(rises)
        is_count = not (own % 1).any() or (len(falls) and 0 <= own.min() <= step and 1 - 2 * step < own.max() < 1)
        # Milliseconds at 120 rows a second rise by 8 or 9, and a lost row doubles a step.
        if is_count and (np.abs(rises / step - 1) < 0.13).mean() > 0.9 and (falls < -3 * step).all():
            found.append(int(row))
    return found
