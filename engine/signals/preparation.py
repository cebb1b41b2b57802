"""From a file's own rows to what is analysed: uniform, finite, unwrapped, and with P and Q.

Channels are worked on a few at a time, so that storing a long recording takes little memory.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from engine.formats import ReadOptions, stored
from engine.formats.catalog import open_reading
from engine.formats.naming import ANGLES
from engine.formats.options import blaming
from engine.formats.reading import Reading, named_uniquely
from engine.formats.rows import ArrayFile
from engine.recording import Channel, Finding, Quantity, Recording
from engine.signals import point_on_wave
from engine.signals.cleaning import clean
from engine.signals.powers import Terminal, find_terminals, scale_to_mva
from engine.signals.thinning import build_pyramid, pyramid_length
from engine.signals.timeline import plan_timeline

_BATCH_VALUES = 250_000
# Threads pay once numpy's calls are long, and each holds a few copies of a channel.
_THREADED_SAMPLES, _MOST_THREADS, _VALUES_IN_FLIGHT = 20_000, 4, 10_000_000


class _Preparation:
    """Settles the time axis and the channels first, and then fills whatever holds them."""

    def __init__(self, source: Reading | Recording) -> None:
        self.source = source
        self.timeline = plan_timeline(source.time_s, source.rate_hz, len(source.channels))
        self.findings = [*source.findings, *self.timeline.findings]
        self.own_time_s = source.time_s if self.timeline.rows is None else source.time_s[self.timeline.rows]
        self.in_radians = self._angles_in_radians()
        own = [
            replace(channel, unit="deg") if row in self.in_radians or self._is_bare_angle(channel) else channel
            for row, channel in enumerate(source.channels)
        ]
        self.silent = self._silent_meters()
        # For each waveform's row: its fundamental, and the row of its magnitude, which its angle follows.
        self.waveforms: dict[int, tuple[float, int]] = {}
        self._add_phasors(own)
        self.channels = own
        secondary = any(finding.kind == "secondary" for finding in source.findings)
        self.terminals = [] if secondary else self._add_powers()
        self.channels = named_uniquely(self.channels)
        self.shape = (len(self.channels), len(self.timeline.time_s))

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

    def _angles_in_radians(self) -> set[int]:
        channels = self.source.channels
        stated = {row for row, channel in enumerate(channels) if channel.unit == "rad"}
        bare = [row for row, channel in enumerate(channels) if self._is_bare_angle(channel)]
        wraps = False
        for row in bare:
            values = self._own([row])[0]
            values = values[np.isfinite(values)]
            if np.abs(values).max(initial=0) > 2 * np.pi + 0.01:
                return stated
            wraps |= bool((np.abs(np.diff(values)) > 1.8 * np.pi).any())
        if bare:
            unit = "radians, since they wrap at pi" if wraps else "degrees"
            self.findings.append(Finding("assumed", f"Angles without a unit were taken as {unit}."))
        return stated | set(bare) if wraps else stated

    def _silent_meters(self) -> dict[tuple[str | None, str | None], np.ndarray]:
        """A meter that reports 0 Hz is reporting nothing, so its other zeros at those times are no readings."""
        silent = {}
        for row, channel in enumerate(self.source.channels):
            if channel.quantity == Quantity.FREQUENCY:
                values = self._own([row])[0]
                if not values.all() and np.nanmax(values) > 40 and not ((values != 0) & (values < 10)).any():
                    silent[channel.bus, channel.branch] = np.flatnonzero(values == 0)
        return silent

    def _add_phasors(self, channels: list[Channel]) -> None:
        found = point_on_wave.find_waveforms(channels, lambda row: self._own([row])[0], self.source.rate_hz)
        for row, found_hz in sorted(found.items()):
            self.waveforms[row] = (found_hz, len(channels))
            channels += point_on_wave.phasor_channels(channels[row])
            channels[row] = replace(channels[row], quantity=Quantity.WAVEFORM)
        if self.waveforms:
            nominal_hz = point_on_wave.nominal_hz(float(np.median([hz for hz, _ in self.waveforms.values()])))
            message = (
                f"{len(self.waveforms)} channels are {nominal_hz:g} Hz waveforms. Their magnitudes and angles are "
                f"analysed; there, a tone in the waveform appears at its distance from {nominal_hz:g} Hz."
            )
            self.findings.append(Finding("point_on_wave", message))

    def _level(self, row: int) -> float:
        """A channel's usual size; for a waveform's magnitude, its RMS."""
        waveform = next((own for own, (_, magnitude) in self.waveforms.items() if magnitude == row), None)
        values = np.abs(self._own([row if waveform is None else waveform])[0, :: len(self.own_time_s) // 1001 + 1])
        values = values[values > 0]
        # A sine's median size is its RMS.
        return float(np.sort(values)[len(values) // 2]) if len(values) else 0.0

    def _add_powers(self) -> list[tuple[Terminal, float, int]]:
        terminals, assumptions = [], {}
        for terminal in find_terminals(self.channels):
            to_mva, assumed = scale_to_mva(terminal, self.channels, self._level, self.source.base_mva)
            if to_mva:
                terminals.append((terminal, to_mva, len(self.channels)))
                self.channels += [terminal.active, terminal.reactive]
                assumptions[assumed] = Finding("assumed", f"P and Q were derived from the phasors, taking {assumed}.")
        self.findings += [finding for assumed, finding in assumptions.items() if assumed]
        return terminals

    def fill(self, values: Any, filled: Any, pyramid: Any, progress: Callable[[float], None]) -> None:
        def put(rows: list[int], block: np.ndarray, marks: np.ndarray) -> None:
            values[rows] = block
            if marks.any():
                filled[rows] = np.broadcast_to(marks, block.shape)
            if pyramid is not None:
                pyramid[rows] = build_pyramid(block)

        def measured(rows: list[int]) -> list[Any]:
            block, results = self._own(rows), []
            for row, own in zip(rows, block, strict=True):
                channel = self.channels[row]
                if row in self.in_radians:
                    np.degrees(own, out=own)
                silent = self.silent.get((channel.bus, channel.branch), np.empty(0, int))
                results.append(clean(own, channel, self.own_time_s, self.source.rate_hz, silent))
            block, marks = self.timeline.regrid(block, np.stack([result.filled for result in results]))
            put(rows, block, marks)
            for at, row in enumerate(rows):
                if row in self.waveforms:
                    found_hz, first = self.waveforms[row]
                    put(
                        [first, first + 1],
                        *point_on_wave.demodulate(block[at], marks[at], self.source.rate_hz, found_hz),
                    )
            return [replace(result, filled=np.empty(0)) for result in results]

        def derived(plan: tuple[Terminal, float, int]) -> None:
            terminal, to_mva, first = plan
            put([first, first + 1], terminal.power(values[terminal.rows], to_mva), filled[terminal.rows].any(axis=0))

        count, samples = len(self.source.channels), self.shape[1]
        step = max(_BATCH_VALUES // samples, 1)
        batches = [list(range(first, min(first + step, count))) for first in range(0, count, step)]
        threads = min(os.cpu_count() or 1, _MOST_THREADS, max(_VALUES_IN_FLIGHT // samples, 1))
        wrapped = 0
        with ThreadPoolExecutor(threads) as pool:
            each: Any = pool.map if samples >= _THREADED_SAMPLES else map
            for batch, results in zip(batches, each(measured, batches), strict=True):
                self.findings += [finding for result in results for finding in result.findings]
                wrapped += sum(result.wrapped for result in results)
                progress(batch[-1] / self.shape[0])
            list(each(derived, self.terminals))
        if wrapped:
            self.findings.append(Finding("unwrapped", f"Unwrapped {wrapped:,} angle{'s' * (wrapped > 1)}."))

    def recording(self, values: np.ndarray, filled: np.ndarray) -> Recording:
        findings = tuple(dict.fromkeys(self.findings))
        source, time_s = self.source, self.timeline.time_s
        return Recording(
            time_s, values, source.rate_hz, tuple(self.channels), source.start_time, filled, findings, source.base_mva
        )


def prepare(recording: Reading | Recording) -> Recording:
    work = _Preparation(recording)
    values, filled = np.empty(work.shape), np.zeros(work.shape, bool)
    work.fill(values, filled, None, lambda _: None)
    return work.recording(values, filled)


def save_recording(
    recording: Reading | Recording, folder: Path, progress: Callable[[float], None] = lambda _: None
) -> Recording:
    """Prepares a recording into a stored folder, and gives it back mapped from there."""
    work = _Preparation(recording)
    folder.mkdir(parents=True, exist_ok=True)
    work.fill(
        ArrayFile(folder / stored.VALUES, work.shape, float),
        ArrayFile(folder / stored.FILLED, work.shape, bool),
        ArrayFile(folder / stored.PYRAMID, (work.shape[0], pyramid_length(work.shape[1])), float),
        progress,
    )
    prepared = work.recording(stored.mapped(folder, stored.VALUES), stored.mapped(folder, stored.FILLED))
    stored.save_header(prepared, folder)
    return prepared


def save_prepared(recording: Recording, folder: Path) -> Recording:
    """Stores a recording that is prepared already, exactly as it is."""
    assert recording.filled is not None
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / stored.VALUES, recording.values)
    np.save(folder / stored.FILLED, recording.filled)
    np.save(folder / stored.PYRAMID, build_pyramid(recording.values))
    stored.save_header(recording, folder)
    return recording


def corrected(recording: Recording, options: ReadOptions) -> Recording:
    """A prepared recording with the user's corrections, and with what follows from them derived again."""
    if not options.has_corrections:
        return recording
    assert recording.filled is not None
    own = [row for row, channel in enumerate(recording.channels) if not channel.derived]
    reading = Reading(
        recording.time_s,
        np.where(recording.filled[own], np.nan, recording.values[own]),
        tuple(recording.channels[row] for row in own),
        recording.start_time,
        tuple(finding for finding in recording.findings if finding.kind != "assumed"),
        recording.rate_hz,
        recording.base_mva,
    )
    return prepare(reading.finished(options))


def open_prepared(paths: Sequence[Path], options: ReadOptions = ReadOptions()) -> Recording:  # noqa: B008
    """A stored folder as it stands, or raw files read and prepared."""
    if len(paths) == 1 and stored.is_stored(Path(paths[0])):
        return corrected(stored.load_recording(Path(paths[0])), options)
    reading = open_reading(paths, options)
    with blaming(Path(paths[0]).name):
        return prepare(reading)
