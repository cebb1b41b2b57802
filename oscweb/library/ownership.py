"""The stored files that the library's rows own."""

from collections.abc import Iterator
from os.path import normpath
from pathlib import Path

from engine.datasets import Manifest
from oscweb.library.models import Grid, Recording, SampleSet, Upload
from oscweb.library.sources import MANIFEST
from oscweb.runs.models import ACTIVE, Run
from oscweb.runs.storage import relative


def stored_files() -> Iterator[str]:
    for model in (Recording, SampleSet):
        yield from model.objects.values_list("folder", flat=True)
    for with_files in (Upload, Grid):
        for folder, names in with_files.objects.values_list("folder", "file_names"):
            yield from (f"{folder}/{name}" for name in names)
    for upload in Upload.objects.filter(unstored__isnull=False).select_related("run"):
        yield from (relative(upload.run.folder / folder) for folder in upload.unstored or () if upload.run)
    # A recording that is read again moves, and a run that was given its dataset still reads the old folder.
    for run in Run.objects.filter(state__in=ACTIVE).only("key"):
        for manifest in run.home.glob(f"inputs/*/{MANIFEST}"):
            for entry in Manifest.model_validate_json(manifest.read_bytes()).recordings:
                if (read := Path(normpath(manifest.parent / entry.folder))).exists():
                    yield relative(read)
