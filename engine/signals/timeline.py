"""From a file's own times to a uniform axis."""

from dataclasses import dataclass

import numpy as np

from engine.errors import InputError
from engine.formats import limits
from engine.formats.rates import off_grid
from engine.recording import Finding

# A time this near its place on the grid, in samples, was only rounded. Interpolating to it would add a false tone.
_ROUNDING = 0.35
_MOST_STRAYS = 0.01
# Gaps may stretch a recording to this many times its rows, or to this many samples.
_MOST_STRETCH, _FREE_SAMPLES = 20, 500_000
_LISTED_GAPS = 50


@dataclass(frozen=True)
class Timeline:
    time_s: np.ndarray
    rate_hz: float
    # The file's rows that are kept, in order; None for all of them as they stand.
    rows: np.ndarray | None
    # Where each kept row lies on the axis, in samples: whole numbers, unless the steps are uneven.
    places: np.ndarray
    in_gap: np.ndarray
    findings: tuple[Finding, ...]

    def regrid(self, values: np.ndarray, filled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Puts finite values of the kept rows on the axis."""
        samples = np.arange(len(self.time_s)) if self.places.dtype.kind == "f" or self.in_gap.any() else None
        if samples is None:
            return values, filled
        straight = np.stack([np.interp(samples, self.places, row) for row in values])
        marked = np.stack([np.interp(samples, self.places, row) > 0 if row.any() else self.in_gap for row in filled])
        if self.places.dtype.kind == "f":
            from scipy.interpolate import Akima1DInterpolator

            # Straight lines flatten a wave's peaks by an amount that beats with the grid.
            curve = Akima1DInterpolator(self.places, values, axis=1, method="makima", extrapolate=True)
            straight = np.where(self.in_gap, straight, curve(samples))
        return straight, marked | self.in_gap


def plan_timeline(time_s: np.ndarray, rate_hz: float, channels: int) -> Timeline:
    findings = []
    rows = np.arange(len(time_s))
    if backward := int(np.count_nonzero(np.diff(time_s) < 0)):
        rows = np.argsort(time_s, kind="stable")
        findings.append(Finding("unordered", f"Time steps backward {backward:,} times; the rows were sorted."))
    offsets = off_grid(time_s[rows], rate_hz)
    places = (time_s[rows] - time_s[rows[0]]) * rate_hz
    _check_stretch(time_s[rows], places, channels)
    slots = np.rint(places - offsets + offsets[0]).astype(np.int64)
    kept = _best_of_each(slots, np.abs(offsets))
    strays = np.abs(offsets[kept]) > _ROUNDING
    even = strays.mean() <= _MOST_STRAYS and not (strays[1:] & strays[:-1]).any() and kept.mean() > 0.5
    if even:
        places = slots
    else:
        kept = np.append(np.diff(places) > 1e-6, True)
    if not kept.all():
        first_s = float(time_s[rows[np.argmin(kept)]])
        message = f"{np.count_nonzero(~kept):,} rows repeat a time, first at {first_s:g} s; one of each was kept."
        findings.append(Finding("repeated_time", message, None, first_s, first_s))
    rows, places = rows[kept], places[kept]
    if len(rows) < 2:
        raise InputError("it has fewer than two different times")
    axis_s = time_s.min() + np.arange(int(places[-1] + 1e-6) + 1) / rate_hz
    steps = np.diff(places)
    if even:
        gaps = np.flatnonzero(steps > 1)
        if (worst := float(np.abs(offsets[kept]).max())) > 0.005:
            message = (
                f"Times stray from an even {rate_hz:g} Hz by up to {worst / rate_hz * 1e3:.2g} ms and were evened."
            )
            findings.append(Finding("jitter", message))
    else:
        # A solver's long steps come in runs, whereas a gap stands out from the steps on both sides.
        around = np.pad(steps, 1, constant_values=1)
        gaps = np.flatnonzero((steps > 2.5) & (steps > 2.5 * np.maximum(around[:-2], around[2:])))
        findings.append(Finding("resampled", f"The time step is uneven; values were interpolated to {rate_hz:g} Hz."))
    edges = np.zeros(len(axis_s) + 1, np.int8)
    edges[np.floor(places[gaps]).astype(int) + 1] += 1
    edges[np.ceil(places[gaps + 1]).astype(int)] -= 1
    findings += _gap_findings(time_s[rows[gaps]], time_s[rows[gaps + 1]])
    unchanged = not backward and kept.all()
    return Timeline(axis_s, rate_hz, None if unchanged else rows, places, edges.cumsum()[:-1] > 0, tuple(findings))


def _best_of_each(slots: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Marks the row nearest to each slot, or the last of equals: simulators write both sides of a switching."""
    ends = np.append(np.diff(slots) > 0, True)
    if ends.all():
        return ends
    best = np.zeros_like(ends)
    best[np.lexsort((-distances, slots))[ends]] = True
    return best


def _check_stretch(time_s: np.ndarray, places: np.ndarray, channels: int) -> None:
    if places[-1] > max(_MOST_STRETCH * len(places), min(_FREE_SAMPLES, 100 * _FREE_SAMPLES // channels)):
        at = int(np.argmax(np.diff(time_s)))
        raise InputError(
            f"its time jumps from {time_s[at]:g} s to {time_s[at + 1]:g} s, so it would be nearly all gap; "
            "correct that time or split the file there"
        )
    limits.check_shape(channels, int(places[-1]))


def _gap_findings(starts_s: np.ndarray, ends_s: np.ndarray) -> list[Finding]:
    lengths_s = ends_s - starts_s
    longest = np.argsort(-lengths_s, kind="stable")
    findings = [
        Finding("gap", f"No rows from {start_s:g} s to {end_s:g} s; the gap was bridged.", None, start_s, end_s)
        for start_s, end_s in sorted((float(starts_s[n]), float(ends_s[n])) for n in longest[:_LISTED_GAPS])
    ]
    if len(rest := longest[_LISTED_GAPS:]):
        findings.append(
            Finding("gap", f"{len(rest):,} shorter gaps, {lengths_s[rest].sum():g} s in all, were bridged.")
        )
    return findings
