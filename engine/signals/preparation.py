"""From a file's own rows to what is analysed: uniform, finite, unwrapped, and with P and Q."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from engine.formats import ReadOptions, stored
from engine.formats.catalog import open_reading
from engine.formats.options import blaming
from engine.formats.reading import Reading
from engine.formats.rows import ArrayFile
from engine.recording import Recording
from engine.signals.pipeline import Pipeline, Store
from engine.signals.thinning import build_pyramid, pyramid_length


def prepare(recording: Reading | Recording) -> Recording:
    work = Pipeline(recording)
    values, filled = np.empty(work.shape), np.zeros(work.shape, bool)
    work.fill(Store(values, filled))
    return work.recording(values, filled)


def save_recording(
    recording: Reading | Recording, folder: Path, progress: Callable[[float], None] = lambda _: None
) -> Recording:
    """Prepares a recording into a stored folder, and gives it back mapped from there."""
    work = Pipeline(recording)
    folder.mkdir(parents=True, exist_ok=True)
    store = Store(
        ArrayFile(folder / stored.VALUES, work.shape, float),
        ArrayFile(folder / stored.FILLED, work.shape, bool),
        ArrayFile(folder / stored.PYRAMID, (work.shape[0], pyramid_length(work.shape[1])), float),
    )
    work.fill(store, progress)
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
