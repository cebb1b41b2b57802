"""The steps of preparation, done on a few channels at a time so that a long recording takes little memory."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from engine.formats.naming import ANGLES
from engine.formats.reading import Reading, named_uniquely
from engine.formats.rows import ArrayFile
from engine.recording import Channel, Finding, Quantity, Recording
from engine.signals.cleaning import Cleaned, clean
from engine.signals.phasor_plan import PhasorPlan
from engine.signals.powers import Terminal, find_terminals, scale_to_mva
from engine.signals.thinning import build_pyramid
from engine.signals.timeline import plan_timeline
from engine.threads import CORES

_BATCH_VALUES, _CACHED_SAMPLES = 250_000, 2**14
# Threads pay once numpy's calls are long, and each holds a copy or two of a channel.
_THREADED_SAMPLES, _MOST_THREADS, _VALUES_IN_FLIGHT = 20_000, 4, 20_000_000


@dataclass(frozen=True)
class Store:
    """Arrays, or files that stand in for them. `filled` starts as all False."""

    values: np.ndarray | ArrayFile
    filled: np.ndarray | ArrayFile
    pyramid: ArrayFile | None = None

    def put(self, rows: list[int], values: np.ndarray, filled: np.ndarray) -> None:
        self.values[rows] = values
        if filled.any():
            self.filled[rows] = np.broadcast_to(filled, values.shape)
        if self.pyramid is not None:
            self.pyramid[rows] = build_pyramid(values)


class Pipeline:
    """Settles the time axis and the channels first, and then fills whatever holds them."""

    def __init__(self, source: Reading | Recording) -> None:
        self.source = source
        self.timeline = plan_timeline(source.time_s, source.rate_hz, len(source.channels))
        self.findings = [*source.findings, *self.timeline.findings]
        self.own_time_s = source.time_s if self.timeline.rows is None else source.time_s[self.timeline.rows]
        self.in_radians, self.doubtful = self._angle_units()
        own = [
            replace(channel, unit="deg") if row in self.in_radians or self._is_bare_angle(channel) else channel
            for row, channel in enumerate(source.channels)
        ]
        self.silent = self._silent_meters()
        self.phasors = PhasorPlan(own, lambda row: self._own([row])[0], source.rate_hz)
        self.channels = self.phasors.channels
        self.findings += self.phasors.findings
        secondary = any(finding.kind == "secondary" for finding in source.findings)
        self.terminals = [] if secondary else self._add_powers()
        self.channels = named_uniquely(self.channels)
        self.shape = (len(self.channels), len(self.timeline.time_s))
        self.resolutions = np.zeros(len(self.channels))

    def _own(self, rows: Sequence[int]) -> np.ndarray:
        """A copy of the file's values in the rows that are kept."""
        values = np.asarray(self.source.values[list(rows)], float)
        filled = getattr(self.source, "filled", None)
        if filled is not None:
            values[filled[list(rows)]] = np.nan
        return values if self.timeline.rows is None else values.take(self.timeline.rows, axis=1)

    @staticmethod
    def _is_bare_angle(channel: Channel) -> bool:
        return channel.quantity in ANGLES and not channel.unit

    def _angle_units(self) -> tuple[set[int], set[int]]:
        """The rows that are in radians, and those that may be in either unit."""
        channels = self.source.channels
        stated = {row for row, channel in enumerate(channels) if channel.unit == "rad"}
        bare = [row for row, channel in enumerate(channels) if self._is_bare_angle(channel)]
        wraps = False
        for row in bare:
            values = self._own([row])[0]
            values = values[np.isfinite(values)]
            if np.abs(values).max(initial=0) > 2 * np.pi + 0.01:
                return stated, set()
            wraps |= bool((np.abs(np.diff(values)) > 1.8 * np.pi).any())
        if wraps:
            self.findings.append(Finding("assumed", "Angles without a unit wrap at pi, and were taken as radians."))
            return stated | set(bare), set()
        if bare:
            message = "Angles without a unit may be degrees or radians. They are shown as degrees, and give no power."
            self.findings.append(Finding("assumed", message))
        return stated, set(bare)

    def _silent_meters(self) -> dict[tuple[str | None, str | None], np.ndarray]:
        """A meter that reports 0 Hz is reporting nothing, so its other zeros at those times are no readings."""
        silent = {}
        for row, channel in enumerate(self.source.channels):
            if channel.quantity == Quantity.FREQUENCY:
                values = self._own([row])[0]
                if not values.all() and np.nanmax(values) > 40 and not ((values != 0) & (values < 10)).any():
                    silent[channel.bus, channel.branch] = np.flatnonzero(values == 0)
        return silent

    def _level(self, row: int) -> float:
        """A channel's usual size; for a waveform's magnitude, its RMS."""
        waveform = self.phasors.waveforms.get(row)
        values = np.abs(self._own([waveform.rows[0] if waveform else row])[0, :: len(self.own_time_s) // 1001 + 1])
        values = values[values > 0] / (3**0.5 if waveform and waveform.between_phases else 1)
        # A sine's median size is its RMS.
        return float(np.sort(values)[len(values) // 2]) if len(values) else 0.0

    def _add_powers(self) -> list[tuple[Terminal, float, int]]:
        terminals, assumptions = [], {}
        for terminal in [*find_terminals(self.channels[: len(self.source.channels)]), *self.phasors.terminals()]:
            to_mva, assumed = scale_to_mva(terminal, self.channels, self._level, self.source.base_mva)
            if to_mva and self.doubtful.isdisjoint(terminal.rows):
                terminals.append((terminal, to_mva, len(self.channels)))
                self.channels += [terminal.active, terminal.reactive]
                assumptions[assumed] = Finding("assumed", f"P and Q were derived from the phasors, taking {assumed}.")
        self.findings += [finding for assumed, finding in assumptions.items() if assumed]
        return terminals

    def fill(self, store: Store | None, progress: Callable[[float], None] = lambda _: None) -> None:
        """Without a store, it only makes the findings."""
        count, samples = len(self.source.channels), self.shape[1]
        step = max(_BATCH_VALUES // samples, 1)
        batches = [list(range(first, min(first + step, count))) for first in range(0, count, step)]
        wrapped = 0
        with ThreadPoolExecutor(min(CORES, _MOST_THREADS, _VALUES_IN_FLIGHT // samples or 1)) as pool:
            each: Any = pool.map if samples >= _THREADED_SAMPLES else map
            for batch, (findings, wraps) in zip(batches, each(partial(self._clean, store), batches), strict=True):
                self.findings += findings
                wrapped += wraps
                progress(batch[-1] / self.shape[0])
            if store:
                list(each(partial(self._put_phasors, store), self.phasors.waveforms))
                list(each(partial(self._put_powers, store), self.terminals))
        if wrapped:
            self.findings.append(Finding("unwrapped", f"Unwrapped {wrapped:,} angle{'s' * (wrapped > 1)}."))
        self.findings = list(dict.fromkeys(self.findings))

    def _clean(self, store: Store | None, rows: list[int]) -> tuple[list[Finding], int]:
        """Gives what cleaning found, and how many angles it unwrapped."""
        block, results = self._own(rows), []
        for row, own in zip(rows, block, strict=True):
            channel = self.channels[row]
            if row in self.in_radians:
                np.degrees(own, out=own)
            silent = self.silent.get((channel.bus, channel.branch), np.empty(0, int))
            results.append(self._clean_span(own, channel, silent))
        if store:
            store.put(rows, *self.timeline.regrid(block, np.stack([each.filled for each in results])))
        return [finding for result in results for finding in result.findings], sum(each.wrapped for each in results)

    def _clean_span(self, values: np.ndarray, channel: Channel, silent: np.ndarray) -> Cleaned:
        """One recorder among several is not at fault for starting later than another, or ending sooner."""
        if not any(finding.kind == "joined" for finding in self.source.findings):
            return clean(values, channel, self.own_time_s, self.source.rate_hz, silent)
        finite = np.isfinite(values)
        start, stop = int(finite.argmax()), len(values) - int(finite[::-1].argmax())
        silent = silent[(silent >= start) & (silent < stop)] - start
        cleaned = clean(values[start:stop], channel, self.own_time_s[start:stop], self.source.rate_hz, silent)
        values[:start], values[stop:] = values[start], values[stop - 1]
        return replace(cleaned, filled=np.pad(cleaned.filled, (start, len(values) - stop), constant_values=True))

    def _put_phasors(self, store: Store, first: int) -> None:
        own, derived = list(self.phasors.waveforms[first].rows), [first, first + 1, first + 2]
        parts, filled, resolutions = self.phasors.derive(first, store.values[own, :], store.filled[own, :].max(axis=0))
        self.resolutions[derived] = resolutions
        store.put(derived, parts, filled)

    def _put_powers(self, store: Store, plan: tuple[Terminal, float, int]) -> None:
        terminal, to_mva, first = plan
        powers, filled = np.empty((2, self.shape[1])), np.empty(self.shape[1], bool)
        resolutions, own = self.resolutions[terminal.rows], self.resolutions[first : first + 2]
        for start in range(0, self.shape[1], _CACHED_SAMPLES):
            span = slice(start, start + _CACHED_SAMPLES)
            phasors = store.values[terminal.rows, span]
            powers[0, span], powers[1, span] = terminal.power(phasors, to_mva)
            filled[span] = store.filled[terminal.rows, span].max(axis=0)
            if resolutions.any():
                own[:] = max(own[0], terminal.resolution(phasors, resolutions, to_mva))
        store.put([first, first + 1], powers, filled)

    def recording(self, values: np.ndarray, filled: np.ndarray) -> Recording:
        findings = tuple(self.findings)
        channels = tuple(
            replace(channel, resolution=float(least)) if least else channel
            for channel, least in zip(self.channels, self.resolutions, strict=True)
        )
        source, time_s = self.source, self.timeline.time_s
        return Recording(time_s, values, source.rate_hz, channels, source.start_time, filled, findings, source.base_mva)
