"""A dataset as runs and exports see it: a manifest of hashes and labels, fixed at one moment."""

import hashlib
import json
import multiprocessing
import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from django.conf import settings
from django.db.models import Prefetch, QuerySet
from django.http import FileResponse

from engine import datasets as engine
from engine.errors import InputError
from engine.samples import ARRAYS, HEADER
from oscweb.library.files import digest_of_texts, download_name
from oscweb.library.label_files import PortableLabel
from oscweb.library.labelling import disputed
from oscweb.library.models import Dataset, Label, Recording, SampleSet

EXPORT_FORMATS = ("parquet", "npz")


def with_labels(recordings: QuerySet[Recording]) -> QuerySet[Recording]:
    return recordings.prefetch_related(Prefetch("labels", Label.objects.filter(deleted=False)))


def by_event(labels: Sequence[Label], keep_disputed: bool = False) -> Iterator[tuple[float, Label]]:
    """One recording's labels, in order, each with the start of its event.

    Labels that overlap are one event, so that no split can put the same samples on both of its sides.
    """
    left_out = set() if keep_disputed else disputed(labels)
    event_start_s = reach_s = float("-inf")
    for label in labels:
        if label.start_s >= reach_s:
            event_start_s = label.start_s
        reach_s = max(reach_s, label.end_s)
        if label.pk not in left_out:
            yield event_start_s, label


def recording_digest(recording: Recording) -> str:
    """Changes when the recording is read with other options."""
    options = json.dumps(recording.options, sort_keys=True)
    return digest_of_texts(recording.digest, options) if recording.options else recording.digest


def sample_set_digest(sample_set: SampleSet) -> str:
    if not sample_set.digest:
        digests = []
        for path in [sample_set.path / HEADER, *sorted((sample_set.path / ARRAYS).iterdir())]:
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        sample_set.digest = digest_of_texts(*digests)
        sample_set.save(update_fields=["digest"])
    return sample_set.digest


def members(datasets: Sequence[Dataset]) -> tuple[list[Recording], list[SampleSet]]:
    """Each once, however many of the datasets hold it."""
    recordings = Recording.objects.filter(datasets__in=datasets).distinct().order_by("pk")
    sample_sets = SampleSet.objects.filter(datasets__in=datasets).distinct().order_by("pk")
    return list(with_labels(recordings)), list(sample_sets)


def manifest_of(
    recordings: list[Recording], sample_sets: list[SampleSet], beside: Path | None = None, keep_disputed: bool = False
) -> engine.Manifest:
    """Its folders are relative to `beside`, where it will be written, or else absolute."""

    def entry(row: Recording | SampleSet, digest: str) -> dict[str, object]:
        return {"name": row.name, "folder": os.path.relpath(row.path, beside) if beside else row.path, "sha256": digest}

    def labels(recording: Recording) -> list[dict[str, object]]:
        return [
            PortableLabel.of(label)
            | {"event": f"{recording.digest[:16]}@{event_start_s:.6f}", "source_bus": label.source_bus or None}
            for event_start_s, label in by_event(list(recording.labels.all()), keep_disputed)
        ]

    return engine.Manifest.model_validate(
        {
            "recordings": [entry(row, recording_digest(row)) | {"labels": labels(row)} for row in recordings],
            "sample_sets": [entry(row, sample_set_digest(row)) for row in sample_sets],
        }
    )


def export_response(dataset: Dataset, file_format: str) -> FileResponse:
    if file_format not in EXPORT_FORMATS:
        raise InputError(f"format: choose {' or '.join(EXPORT_FORMATS)}")
    with tempfile.TemporaryDirectory(dir=settings.FILE_UPLOAD_TEMP_DIR) as folder:
        path = Path(folder) / f"dataset.{file_format}"
        manifest = manifest_of(*members([dataset]), keep_disputed=True)
        # In a process of its own, so that a large one costs the pages neither memory nor time.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as exporter:
            exporter.submit(engine.export_dataset, manifest, path).result()
        # The open file outlives its folder, and goes when the response is closed.
        return FileResponse(path.open("rb"), as_attachment=True, filename=download_name(dataset.name, file_format))
