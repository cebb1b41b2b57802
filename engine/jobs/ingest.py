"""The files of one upload in; stored recordings and sample sets, or a question, out."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NotRequired, TypeVar

from typing_extensions import TypedDict

from engine.context import Context
from engine.errors import InputError
from engine.formats import Ambiguous, ReadOptions, arrays
from engine.formats.catalog import find_file_sets, naming_left_out
from engine.formats.file_sets import FileSet
from engine.formats.joining import whole_recordings
from engine.formats.options import Question, blaming, choose
from engine.jobs import Job
from engine.recording import Recording
from engine.results import Versioned
from engine.samples import SampleSet
from engine.settings import RecordingFiles, setting

Saved = TypeVar("Saved")


class IngestSettings(ReadOptions):
    files: RecordingFiles = setting(..., "Files or archives of one recording or many.", flag="files", min_length=1)


class Shelved(TypedDict):
    name: str
    folder: str
    samples: int
    rate_hz: float


class StoredRecording(Shelved):
    """`sha256` and `labels` are those that a dataset's export carried."""

    files: list[str]
    format: str
    duration_s: float
    start_time: str | None
    channels: int
    findings: int
    sha256: str | None
    labels: list[dict[str, str | float | None]]
    # The same for files with the same channels, before any correction.
    layout: NotRequired[str]


class StoredSampleSet(Shelved):
    origin: str
    layout: str


class Failure(TypedDict):
    name: str
    message: str


class Ingested(Versioned):
    recordings: list[StoredRecording]
    sample_sets: list[StoredSampleSet]
    failed: list[Failure]
    question: Question | None
    # The files that were passed over as no recordings.
    left_out: NotRequired[list[str]]


class _Shelf:
    """Stores what is read in numbered folders, and lists it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.listed: Ingested = {"recordings": [], "sample_sets": [], "failed": [], "question": None}

    @property
    def is_empty(self) -> bool:
        return not (self.listed["recordings"] or self.listed["sample_sets"])

    def _save(self, place: str, save: Callable[[Path], Saved]) -> Saved:
        try:
            return save(self.folder / place)
        except BaseException:
            shutil.rmtree(self.folder / place, ignore_errors=True)
            raise

    def put_recording(
        self, save: Callable[[Path], Recording], name: str, files: list[str], format: str
    ) -> StoredRecording:
        place = f"recordings/{len(self.listed['recordings']) + 1}"
        recording = self._save(place, save)
        stored: StoredRecording = {
            "name": name,
            "folder": place,
            "files": files,
            "format": format,
            "samples": len(recording.time_s),
            "rate_hz": recording.rate_hz,
            "duration_s": recording.duration_s,
            "start_time": recording.start_time.isoformat() if recording.start_time else None,
            "channels": len(recording.channels),
            "findings": len(recording.findings),
            "sha256": None,
            "labels": [],
        }
        self.listed["recordings"].append(stored)
        return stored

    def put_sample_set(self, name: str, found: SampleSet) -> None:
        place = f"sample_sets/{len(self.listed['sample_sets']) + 1}"
        self._save(place, found.save)
        shelved: Shelved = {"name": name, "folder": place, "samples": len(found), "rate_hz": found.rate_hz}
        self.listed["sample_sets"].append({**shelved, "origin": found.origin, "layout": found.layout})


def _name(found: FileSet, settings: IngestSettings) -> str:
    has_variables = found.reader.title in ("Workbook", "MATLAB", "NumPy")
    return f"{found.name} [{settings.variable}]" if settings.variable and has_variables else found.name


def _ingest(found: FileSet, settings: IngestSettings, shelf: _Shelf, context: Context) -> None:
    from engine.datasets import import_dataset
    from engine.signals.preparation import corrected, save_prepared, save_recording

    context.progress(0, f"Reading {found.name}")
    files = [source.name for source in found.sources]
    if imported := import_dataset(found.sources[0]):
        manifest, dataset = imported
        for entry, labelled in zip(manifest.recordings, dataset.recordings, strict=True):
            if settings.member in (None, found.name, entry.name):
                recording = corrected(labelled.recording, settings)
                stored = shelf.put_recording(partial(save_prepared, recording), entry.name, files, "Dataset")
                stored["labels"] = [label.model_dump(mode="json") for label in entry.labels]
                stored["sha256"] = None if settings.has_corrections else entry.sha256
        for set_entry, samples in zip(manifest.sample_sets, dataset.sample_sets, strict=True):
            if settings.member in (None, found.name, set_entry.name):
                shelf.put_sample_set(set_entry.name, samples)
        if shelf.is_empty:
            raise InputError(f"the dataset holds no {settings.member or 'recording or sample set'}")
        return
    if found.reader.title == "NumPy" and not settings.variable:
        held = arrays.load_arrays(found.sources[0])
        if arrays.holds_windows(held):
            shelf.put_sample_set(found.name, arrays.to_sample_set(held, settings.rate_hz))
            return
    as_read = found.read(settings)
    reading = as_read.finished(settings)

    def save(folder: Path) -> Recording:
        return save_recording(reading, folder, lambda done: context.progress(0.5 + done / 2, f"Cleaning {found.name}"))

    shelf.put_recording(save, _name(found, settings), files, found.reader.title)["layout"] = as_read.layout


def _ingest_each(found: FileSet, settings: IngestSettings, shelf: _Shelf, context: Context) -> list[InputError]:
    """Each worksheet of a workbook is a recording of its own. Gives what went wrong."""
    name = _name(found, settings)
    try:
        with blaming(name):
            _ingest(found, settings, shelf, context)
    except InputError as error:
        is_of_sheets = found.reader.title == "Workbook" and not settings.variable
        if isinstance(error, Ambiguous) and error.option == "variable" and is_of_sheets:
            sheets = [settings.model_copy(update={"variable": sheet}) for sheet in error.choices]
            return [error for sheet in sheets for error in _ingest_each(found, sheet, shelf, context)]
        shelf.listed["failed"].append({"name": name, "message": str(error)})
        return [error]
    return []


def _without_variable(settings: IngestSettings, sets: list[FileSet]) -> IngestSettings:
    """A member such as `book.xlsx [March]` names a file and the worksheet or variable in it."""
    for found in sets:
        if (member := settings.member or "").startswith(f"{found.name} [") and member.endswith("]"):
            variable = settings.variable or member[len(found.name) + 2 : -1]
            return settings.model_copy(update={"member": found.name, "variable": variable})
    return settings


def run(settings: IngestSettings, context: Context) -> Ingested:
    shelf, errors = _Shelf(context.folder), []
    sets = find_file_sets(settings.files, shelf.listed.setdefault("left_out", []))
    settings = _without_variable(settings, sets)
    sets = whole_recordings(sets, settings)
    try:
        # In the export of a dataset, a member is one of the things that the one file holds.
        if settings.member and len(sets) > 1:
            choose([found.name for found in sets], settings.member, "member", "recordings")
        for number, found in enumerate(sets):
            errors += _ingest_each(found, settings, shelf, context.stage(number / len(sets), (number + 1) / len(sets)))
        # One answer applies to every file, so it is asked for only where it cannot spoil those that were read.
        if shelf.is_empty:
            raise next((error for error in errors if isinstance(error, Ambiguous)), errors[0])
    except Ambiguous as doubt:
        return {**shelf.listed, "failed": [], "question": doubt.question}
    return shelf.listed


def describe(result: Ingested) -> str:
    if question := result["question"]:
        return str(Ambiguous(question["message"], question["option"], question["choices"]))
    lines = [
        f"{made['folder']}: {made['name']}, {made['samples']:,} samples at {made['rate_hz']:g} Hz"
        for made in (*result["recordings"], *result["sample_sets"])
    ]
    lines += [f"Not read: {failure['message']}" for failure in result["failed"]]
    return "\n".join([*lines, *([naming_left_out(left_out)] if (left_out := result.get("left_out")) else [])])


JOB = Job(
    "ingest",
    "Read an upload",
    "Read, clean and store recordings and arrays of windows.",
    IngestSettings,
    run,
    describe,
    queue="quick",
    needs_out=True,
    imports=("engine.datasets", "engine.signals.preparation"),
)
