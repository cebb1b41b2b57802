"""Several recorders' files of one event, joined by their clocks."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

import numpy as np

from engine.errors import InputError
from engine.formats import limits
from engine.formats.naming import ANGLES
from engine.formats.rates import estimate_rate_hz
from engine.formats.reading import Reading
from engine.formats.rows import Picked, Spool
from engine.recording import Finding, Quantity

# A time this near a sample of the common axis, in samples, is taken as on it.
_ON_THE_AXIS = 1e-3
# A step longer than this many of the recorder's longest usual ones is a gap.
_GAP_STEPS = 1.5
_VALUES_AT_ONCE = 1_000_000


def join_recorders(parts: dict[str, Reading]) -> Reading:
    """One recording at the fastest rate, from the first start to the last end. `parts` are by file, each with a clock.

    A recorder's channels are NaN outside its own span. Names that repeat get their station before them.
    """
    zero = min(part.start_time for part in parts.values() if part.start_time)
    times_s = {name: part.time_s + ((part.start_time or zero) - zero).total_seconds() for name, part in parts.items()}
    stations = {name: next((c.bus for c in part.channels if c.bus), None) for name, part in parts.items()}
    findings = _line_up(times_s, stations)
    rates_hz = {name: part.rate_hz or estimate_rate_hz(part.time_s) for name, part in parts.items()}
    fastest = max(rates_hz, key=rates_hz.__getitem__)
    rate_hz, first_s = rates_hz[fastest], min(time_s.min() for time_s in times_s.values())
    # The fastest recorder keeps its own samples.
    first_s = times_s[fastest][0] - np.floor((times_s[fastest][0] - first_s) * rate_hz + _ON_THE_AXIS) / rate_hz
    samples = int((max(time_s.max() for time_s in times_s.values()) - first_s) * rate_hz + _ON_THE_AXIS) + 1
    limits.check_shape(sum(len(part.channels) for part in parts.values()), samples)

    names = Counter(name for part in parts.values() for name in {channel.name for channel in part.channels})
    channels, picks = [], []
    for name, part in parts.items():
        own = stations[name] if list(stations.values()).count(stations[name]) == 1 else None
        repeats = any(names[channel.name] > 1 for channel in part.channels)
        label = own or name.rpartition("/")[2]
        for channel in part.channels:
            # Files that name no station, or all the same one, are told apart by their own names.
            bus = channel.bus if own or channel.branch or channel.quantity is Quantity.STATUS else label
            channels.append(replace(channel, name=f"{label} {channel.name}", bus=bus) if repeats else channel)
        moved = _OnAxis(part, (times_s[name] - first_s) * rate_hz, samples)
        picks += [(moved, row) for row in range(len(part.channels))]
    listed = ", ".join(f"{stations[name] or name} at {rates_hz[name]:g} Hz" for name in parts)
    findings.append(Finding("joined", f"{len(parts)} recorders were joined by their clocks: {listed}."))
    findings += [finding for part in parts.values() for finding in part.findings]
    start_time = zero + timedelta(seconds=float(first_s))
    time_s = np.arange(samples) / rate_hz
    return Reading(time_s, Picked(picks), tuple(channels), start_time, tuple(dict.fromkeys(findings)), rate_hz)


def _line_up(times_s: dict[str, np.ndarray], stations: dict[str, str | None]) -> list[Finding]:
    """Moves, in place, each record that overlaps none of the others to the start of the one that overlaps most."""
    spans = {name: (time_s.min(), time_s.max()) for name, time_s in times_s.items()}
    overlaps = {name: sum(a < end and start < b for a, b in spans.values()) for name, (start, end) in spans.items()}
    anchor, findings = max(overlaps, key=overlaps.__getitem__), []
    for name in (name for name, count in overlaps.items() if count <= 1 and name != anchor):
        if not stations[name] or list(stations.values()).count(stations[name]) > 1:
            raise InputError(f"{name} and {anchor} have different times, so they are not one recording")
        off_s = spans[name][0] - spans[anchor][0]
        times_s[name] = times_s[name] - off_s
        message = f"The clock of {name} is {off_s:+,.1f} s from that of {anchor}. They were taken to start together."
        findings.append(Finding("assumed", message))
    return findings


@dataclass(frozen=True)
class _OnAxis:
    """A recorder's channels on the common axis, where its own samples lie at `places`."""

    part: Reading
    places: np.ndarray
    samples: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.part.channels), self.samples

    def __getitem__(self, rows: Sequence[int]) -> np.ndarray:
        moved, slots = np.full((len(rows), self.samples), np.nan), np.rint(self.places).astype(int)
        if abs(self.places - slots).max() < _ON_THE_AXIS and np.median(np.diff(slots)) == 1:
            moved[:, slots] = self.part.values[list(rows)]
        else:
            first, between = self._interpolated
            moved[:, first : first + between.shape[1]] = between[list(rows)]
        return moved

    @cached_property
    def _interpolated(self) -> tuple[int, Spool]:
        """The first sample of the axis that the recorder covers, and its channels from there."""
        channels, (places, kept) = self.part.channels, np.unique(self.places, return_index=True)
        values, steps = self.part.values[list(range(len(channels)))][:, kept], np.diff(places)
        missing = ~np.isfinite(values)
        for own, lost, channel in zip(values, missing, channels, strict=True):
            if channel.quantity in ANGLES:
                own[~lost] = np.unwrap(own[~lost], period=2 * np.pi if channel.unit == "rad" else 360)
            own[lost] = 0 if lost.all() else np.interp(places[lost], places[~lost], own[~lost])
        signals = np.array([channel.quantity is not Quantity.STATUS for channel in channels])
        curves = _spline(places, values[signals])
        # A recorder may change its rate, so a gap is a step that is longer than both its neighbours.
        gaps = steps > _GAP_STEPS * np.maximum(np.r_[steps[:1], steps[:-1]], np.r_[steps[1:], steps[-1:]])
        lost_steps = missing[:, 1:] | missing[:, :-1] | gaps
        first, spool = max(int(np.ceil(places[0] - _ON_THE_AXIS)), 0), Spool(len(channels))
        wanted = np.arange(first, min(places[-1] + _ON_THE_AXIS, self.samples))
        for at in np.array_split(wanted, 1 + len(wanted) * len(channels) // _VALUES_AT_ONCE):
            before = np.clip(np.searchsorted(places, at, "right") - 1, 0, len(places) - 2)
            block = values[:, before]
            block[signals] = curves(at)
            block[lost_steps[:, before]] = np.nan
            spool.append(block)
        return first, spool


def _spline(places: np.ndarray, values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Of the fifth degree, so that a tone at a third of the recorder's rate keeps its size and casts no image."""
    from scipy.interpolate import make_interp_spline

    return make_interp_spline(places, values, min(5, len(places) - 1), axis=1, check_finite=False)
