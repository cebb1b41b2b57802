"""From a file's own times to a uniform axis."""

from dataclasses import dataclass

import numpy as np

from engine.errors import InputError
from engine.formats import limits
from engine.formats.rates import off_grid
from engine.recording import Finding
from engine.signals.cleaning import bridge

# A time this near its place on the grid, in samples, was only rounded. Interpolating to it would add a false tone.
_ROUNDING = 0.35
_MOST_STRAYS = 0.01
# Gaps may stretch a recording to this many times its rows, or to this many samples.
_MOST_STRETCH, _FREE_SAMPLES = 20, 500_000
_LISTED_GAPS = 50


@dataclass(frozen=True)
class Timeline:
    time_s: np.ndarray
    findings: tuple[Finding, ...]
    # The file's rows that are kept, in order; None for all of them as they stand.
    rows: np.ndarray | None
    in_gap: np.ndarray
    # Where each kept row lies on the axis, in samples, if the steps are uneven. Else they fill all but the gaps.
    places: np.ndarray | None = None

    def regrid(self, values: np.ndarray, filled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Puts finite values of the kept rows on the axis."""
        if self.places is not None:
            return self._interpolated(values, filled, self.places)
        if not self.in_gap.any():
            return values, filled
        shape, own = (len(values), len(self.time_s)), ~self.in_gap
        spread, marked = np.empty(shape), np.ones(shape, bool)
        for row in range(len(values)):
            spread[row][own], marked[row][own] = values[row], filled[row]
            bridge(spread[row], self.in_gap, self.time_s)
        return spread, marked

    def _interpolated(
        self, values: np.ndarray, filled: np.ndarray, places: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        from scipy.interpolate import Akima1DInterpolator

        samples = np.arange(len(self.time_s))
        straight = np.stack([np.interp(samples, places, row) for row in values])
        marked = np.stack([np.interp(samples, places, row) > 0 if row.any() else self.in_gap for row in filled])
        # Straight lines flatten a wave's peaks by an amount that beats with the grid.
        curve = Akima1DInterpolator(places, values, axis=1, method="makima", extrapolate=True)
        return np.where(self.in_gap, straight, curve(samples)), marked | self.in_gap


def plan_timeline(time_s: np.ndarray, rate_hz: float, channels: int) -> Timeline:
    findings, rows = [], None
    if backward := int(np.count_nonzero(time_s[1:] < time_s[:-1])):
        rows = np.argsort(time_s, kind="stable")
        time_s = time_s[rows]
        findings.append(Finding("unordered", f"Time steps backward {backward:,} times; the rows were sorted."))
    _check_stretch(time_s, rate_hz, channels)
    first_s = time_s[0]
    even, places, kept, worst = _places(time_s, rate_hz)
    if not kept.all():
        repeat_s = float(time_s[np.argmin(kept)])
        message = f"{np.count_nonzero(~kept):,} rows repeat a time, first at {repeat_s:g} s; one of each was kept."
        findings.append(Finding("repeated_time", message, None, repeat_s, repeat_s))
        rows, time_s, places = np.flatnonzero(kept) if rows is None else rows[kept], time_s[kept], places[kept]
    if len(time_s) < 2:
        raise InputError("it has fewer than two different times")
    gaps = np.flatnonzero(np.diff(places) > 1) if even else _uneven_gaps(np.diff(places))
    if not even:
        findings.append(Finding("resampled", f"The time step is uneven; values were interpolated to {rate_hz:g} Hz."))
    elif worst > 0.005:
        message = f"Times stray from an even {rate_hz:g} Hz by up to {worst / rate_hz * 1e3:.2g} ms and were evened."
        findings.append(Finding("jitter", message))
    findings += _gap_findings(time_s[gaps], time_s[gaps + 1])
    axis_s = first_s + np.arange(int(places[-1] + 1e-6) + 1.0) / rate_hz
    edges = np.zeros(len(axis_s) + 1, np.int8)
    edges[np.floor(places[gaps]).astype(int) + 1] += 1
    edges[np.ceil(places[gaps + 1]).astype(int)] -= 1
    return Timeline(axis_s, tuple(findings), rows, edges.cumsum(dtype=np.int8)[:-1] > 0, None if even else places)


def _places(time_s: np.ndarray, rate_hz: float) -> tuple[bool, np.ndarray, np.ndarray, float]:
    """Whether the times lie on a grid, each one's place in samples, which to keep, and how far the worst strays."""
    distances = off_grid(time_s, rate_hz)
    slots = np.rint((time_s - time_s[0]) * rate_hz - distances + distances[0])
    kept = _best_of_each(slots, np.abs(distances, out=distances))
    strays = (distances > _ROUNDING)[kept]
    if strays.mean() <= _MOST_STRAYS and not (strays[1:] & strays[:-1]).any() and kept.mean() > 0.5:
        return True, slots, kept, float(distances.max(where=kept, initial=0))
    places = (time_s - time_s[0]) * rate_hz
    return False, places, np.append(np.diff(places) > 1e-6, True), 0.5


def _uneven_gaps(steps: np.ndarray) -> np.ndarray:
    """A solver's long steps come in runs, whereas a gap stands out from the steps on both sides."""
    around = np.pad(steps, 1, constant_values=1)
    return np.flatnonzero((steps > 2.5) & (steps > 2.5 * np.maximum(around[:-2], around[2:])))


def _best_of_each(slots: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Marks the row nearest to each slot, or the last of equals: simulators write both sides of a switching."""
    ends = np.append(slots[1:] > slots[:-1], True)
    if ends.all():
        return ends
    best = np.zeros_like(ends)
    best[np.lexsort((-distances, slots))[ends]] = True
    return best


def _check_stretch(time_s: np.ndarray, rate_hz: float, channels: int) -> None:
    samples = (time_s[-1] - time_s[0]) * rate_hz
    if samples > max(_MOST_STRETCH * len(time_s), min(_FREE_SAMPLES, 100 * _FREE_SAMPLES // channels)):
        at = int(np.argmax(np.diff(time_s)))
        raise InputError(
            f"its time jumps from {time_s[at]:g} s to {time_s[at + 1]:g} s, so it would be nearly all gap; "
            "correct that time or split the file there"
        )
    limits.check_shape(channels, int(samples))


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
