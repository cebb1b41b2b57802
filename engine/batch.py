"""Verdicts on many things at once: each row of an array, and each recording's strongest event."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from engine.context import Context
from engine.datasets import load_datasets
from engine.detection.detector import Detector, verdicts
from engine.errors import InputError
from engine.events.finder import find_events
from engine.formats import Ambiguous, ReadOptions, arrays
from engine.formats.catalog import FileSet, find_file_sets, group_files
from engine.recording import Recording
from engine.signals.preparation import prepare
from engine.threads import CORES, on_this_thread
from engine.verdicts.training import recording_of, sighting_of

# Another process takes about a second to start.
_WORTH_PROCESSES_S = 2
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
_TASKS_PER_ARCHIVE = 100


@dataclass(frozen=True)
class Item:
    item: str
    # In an array.
    row: int | None = None
    # "none" for a recording with no oscillation, and None after an error.
    verdict: str | None = None
    p_forced: float | None = None
    frequency_hz: float | None = None
    error: str | None = None


# With the name and the row that an error is listed under.
Task = tuple[str, Callable[[], list[Item]], int | None]


def classify_all(
    files: Sequence[Path], datasets: Sequence[Path], rate_hz: float | None, detector: Detector, context: Context
) -> list[Item]:
    tasks = [*_file_tasks(files, rate_hz, detector), *_dataset_tasks(datasets, rate_hz, detector)]
    items = []
    for number, done in enumerate(_outcomes(tasks), 1):
        items += done
        context.progress(number / len(tasks), f"Classified {done[-1].item}" if done else "Classifying")
    return items


def _outcomes(tasks: Sequence[Task]) -> Iterator[list[Item]]:
    """In order. A short recording keeps the interpreter busy, so only processes can share out many of them."""
    for number, task in enumerate(tasks):
        started_s = time.perf_counter()
        yield _attempt(*task)
        rest = tasks[number + 1 :]
        if min(CORES, len(rest)) > 1 and (time.perf_counter() - started_s) * len(rest) > _WORTH_PROCESSES_S:
            yield from _on_all_cores(rest)
            return


def _on_all_cores(tasks: Sequence[Task]) -> Iterator[list[Item]]:
    """This process works from the front, without waiting for the others to start, and they from the back."""
    from joblib.externals.loky import ProcessPoolExecutor

    count = min(CORES, len(tasks)) - 1
    # A process pool takes several tasks ahead, which could not be taken back. The threads hand it one at a time.
    others, feeders = ProcessPoolExecutor(count, env=_ONE_THREAD), ThreadPoolExecutor(count)
    try:
        futures = [feeders.submit(lambda own: others.submit(_attempt, *own).result(), task) for task in tasks[::-1]]
        for task, future in zip(tasks, futures[::-1], strict=True):
            yield _own_share(task) if future.cancel() else future.result()
    finally:
        feeders.shutdown(wait=False, cancel_futures=True)
        others.shutdown(kill_workers=True)


@on_this_thread()
def _own_share(task: Task) -> list[Item]:
    return _attempt(*task)


def _attempt(name: str, work: Callable[[], list[Item]], row: int | None = None) -> list[Item]:
    try:
        return work()
    except InputError as error:
        return [Item(name, row, error=str(error))]


def _file_tasks(files: Sequence[Path], rate_hz: float | None, detector: Detector) -> Iterator[Task]:
    # The parts of one recording lie in one folder.
    for key, names in group_files(map(str, files)).items():
        name, paths = Path(key).name, [Path(each) for each in names]
        try:
            sets = find_file_sets(paths)
        except InputError as error:
            yield name, partial(list, [Item(name, error=str(error))]), None
            continue
        labels = [name if len(sets) == 1 and not paths[0].is_dir() else f"{name}/{found.name}" for found in sets]
        step = 1 + len(sets) // _TASKS_PER_ARCHIVE
        for first in range(0, len(sets), step):
            yield name, partial(_of_members, paths, first, labels[first : first + step], rate_hz, detector), None


def _of_members(
    paths: list[Path], first: int, labels: list[str], rate_hz: float | None, detector: Detector
) -> list[Item]:
    """An open archive cannot be sent to another process, so each task lists it again."""
    sets = zip(labels, find_file_sets(paths)[first:], strict=False)
    return [
        item for label, found in sets for item in _attempt(label, partial(_of_files, label, found, rate_hz, detector))
    ]


def _dataset_tasks(datasets: Sequence[Path], rate_hz: float | None, detector: Detector) -> Iterator[Task]:
    dataset = load_datasets(datasets, rate_hz)
    for found in dataset.recordings:
        yield found.name, partial(_of_recording, found.name, None, found.recording, detector), None
    for name, samples in zip(dataset.sample_set_names, dataset.sample_sets, strict=True):
        yield name, partial(_of_array, name, samples.x, samples.rate_hz, detector), None


def _of_files(name: str, found: FileSet, rate_hz: float | None, detector: Detector) -> list[Item]:
    if found.sources[0].suffix in arrays.SUFFIXES:
        held = arrays.load_arrays(found.sources[0])
        if arrays.holds_windows(held):
            return _of_array(name, arrays.windows_of(held), arrays.rate_of(held, rate_hz), detector)
    options = ReadOptions()
    try:
        reading = found.read(options).finished(options)
    except Ambiguous as doubt:
        # The rate is for files that have none, and must not replace the others' times.
        if doubt.option != "rate_hz" or not rate_hz:
            raise
        options = ReadOptions(rate_hz=rate_hz)
        reading = found.read(options).finished(options)
    return _of_recording(name, None, prepare(reading), detector)


def _of_array(name: str, x: np.ndarray, rate_hz: float, detector: Detector) -> list[Item]:
    if x.ndim == 3:
        tasks = [(name, partial(_of_event, name, row, event, rate_hz, detector), row) for row, event in enumerate(x)]
        return [item for done in _outcomes(tasks) for item in done]
    p_forced, problems = detector.classify_or_explain(x, rate_hz)
    return [
        Item(name, row, error=problems[row]) if row in problems else Item(name, row, verdict, p)
        for row, (verdict, p) in enumerate(zip(verdicts(p_forced).tolist(), p_forced.round(6).tolist(), strict=True))
    ]


def _of_event(name: str, row: int, channels: np.ndarray, rate_hz: float, detector: Detector) -> list[Item]:
    if channels.dtype.kind not in "fiu":
        raise InputError(f"it must hold real numbers, not {channels.dtype.name}")
    return _of_recording(name, row, prepare(recording_of(channels.astype(float), rate_hz)), detector)


def _of_recording(name: str, row: int | None, recording: Recording, detector: Detector) -> list[Item]:
    if not (events := find_events(recording)):
        return [Item(name, row, "none")]
    verdict = detector.judge(sighting_of(events[0], recording), recording.rate_hz)
    return [Item(name, row, verdict.verdict, verdict.p_forced, events[0].frequency_hz)]
