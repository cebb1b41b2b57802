"""Samples that a PMU's STAT word (IEEE C37.118.2) disowns are no measurements."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from engine.formats.naming import Meaning
from engine.formats.rows import Change, Changed, Rows
from engine.recording import Finding, Quantity

DATA_ERROR, SYNC_LOST = 0xC000, 0x2000
STAT_NAME = re.compile(r"(?i)(?<![a-z])(status[ _]?(flags?|word)?|stat|flags?|sf)$|:[A-Z]{0,4}S$|(?-i:[a-z]Status$)")
# COMTRADE keeps each bit in a channel of its own.
_BITS = {"DTVLD": 0x8000, "PMUERR": 0x4000, "SYNC": SYNC_LOST}
_BIT_NAME = re.compile(rf"(?i)(.*?)[ _:.-]*({'|'.join(_BITS)})")


def _words(meanings: Sequence[Meaning], values: Rows) -> dict[str, np.ndarray]:
    """Each PMU's STAT words, by what its channels' names start with."""
    words: dict[str, np.ndarray] = {}
    flags = [(row, one, _BIT_NAME.fullmatch(one.name)) for row, one in enumerate(meanings) if one.quantity == "status"]
    # A relay may have a SYNC of its own, but no DTVLD.
    pmus = {bit[1] for _, _, bit in flags if bit and bit[2].upper() == "DTVLD"}
    for row, one, bit in flags:
        if bit and bit[1] in pmus:
            pmu, weight = STAT_NAME.sub("", bit[1]), _BITS[bit[2].upper()]
        elif word := STAT_NAME.search(one.name):
            pmu, weight = one.name[: word.start()], 1
        else:
            continue
        pmu = re.sub(r"^\[\d+\] ", "", pmu).strip(" _:.-/").casefold()
        words[pmu] = words.get(pmu, 0) | np.nan_to_num(values[[row]][0], posinf=0, neginf=0).astype(np.int64) * weight
    return words


def without_disowned(meanings: Sequence[Meaning], values: Rows, time_s: np.ndarray, findings: list[Finding]) -> Rows:
    """The values, with NaN where their PMU reports an error or has lost its clock."""
    words, changes = _words(meanings, values), dict[int, Change]()
    for pmu, word in words.items():
        if not (word & (DATA_ERROR | SYNC_LOST)).any():
            continue
        signals = [row for row, one in enumerate(meanings) if one.quantity != Quantity.STATUS]
        rows = [row for row in signals if _is_of(meanings[row], pmu)] or (signals if len(words) == 1 else [])
        who = f"The STAT word of {meanings[rows[0]].bus}" if rows and pmu and meanings[rows[0]].bus else "The STAT word"
        # A clock that runs free throughout makes no jump, and a meter with no antenna would be lost whole.
        if never_locked := (word & SYNC_LOST).all():
            message = f"{who} says that it was never synchronized: its angles cannot be compared with other PMUs'."
            findings.append(Finding("unreadable", message))
        bad = word & (DATA_ERROR if never_locked else DATA_ERROR | SYNC_LOST) != 0
        if bad.any():
            start_s, end_s = float(time_s[bad].min()), float(time_s[bad].max())
            message = (
                f"{who} marks {bad.sum():,} samples between {start_s:g} s and {end_s:g} s as bad or unsynchronized; "
                "they count as missing."
            )
            findings.append(Finding("unreadable", message, None, start_s, end_s))
            changes |= {row: Change([row], partial(_without, bad)) for row in rows}
    return Changed(values, changes) if changes else values


def _without(bad: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(bad, np.nan, values)


def _is_of(meaning: Meaning, pmu: str) -> bool:
    name = meaning.name.casefold()
    starts_so = name.startswith(pmu) and (not pmu or not meaning.name[len(pmu) : len(pmu) + 1].isalnum())
    return starts_so or (meaning.bus or "").casefold() == pmu
