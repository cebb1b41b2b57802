"""The one way in. Files are kept, a run reads them, and `arrivals` stores what it found and starts the diagnosis."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.conf import settings
from django.core.files import File
from django.db import transaction
from django.http import FileResponse, Http404

from engine.errors import InputError
from engine.formats import ReadOptions, group_files
from oscweb.accounts.models import Project, User
from oscweb.library.diagnoses import choose_models
from oscweb.library.files import check_names, digest_of_files, name_of, storing
from oscweb.library.grids import add_grid, is_grid_file
from oscweb.library.models import Dataset, Grid, Recording, Upload
from oscweb.runs.extensions import Reference, Resolved
from oscweb.runs.models import Run, TrainedModel
from oscweb.runs.submission import submit


def limits() -> dict[str, int]:
    """For one request. The engine's own limits then hold for each recording."""
    return {"bytes": settings.MAX_REQUEST_BYTES, "files": settings.DATA_UPLOAD_MAX_NUMBER_FILES}


def checked_options(given: Mapping[str, Any]) -> dict[str, Any]:
    return ReadOptions.parse(given).model_dump(mode="json", exclude_defaults=True)


def add_uploads(
    project: Project,
    user: User | None,
    files: Sequence[File],
    *,
    options: Mapping[str, Any] | None = None,
    dataset: Dataset | None = None,
    grid: Grid | None = None,
    localizer: TrainedModel | None = None,
) -> tuple[list[Upload], Grid | None]:
    """One upload for each group of files that belong together. A grid's files among them become the others' grid."""
    check_names(files)
    options = checked_options(options or {})
    by_name = {name_of(file): file for file in files if not is_grid_file(file)}
    if grid_files := list(filter(is_grid_file, files)):
        grid = add_grid(project, user, grid_files)
    if len(by_name) + len(grid_files) < len(files):
        names = [name_of(file) for file in files]
        raise InputError(f"Two files are called {max(names, key=names.count)}: upload them apart, or in one zip.")
    choices = {"dataset": dataset, "grid": grid, "localizer": localizer}
    groups = group_files(by_name).items()
    return [
        _add(project, user, key, [by_name[name] for name in names], options, choices) for key, names in groups
    ], grid


def _add(
    project: Project, user: User | None, name: str, files: list[File], options: dict[str, Any], choices: dict[str, Any]
) -> Upload:
    digest, names = digest_of_files(files), [name_of(file) for file in files]
    for earlier in Upload.objects.filter(project=project, digest=digest):
        # A file that could not be read may be readable under another extension.
        if earlier.status != Upload.Status.FAILED or earlier.file_names == names:
            return _repeat(earlier, user, options, {key: choice for key, choice in choices.items() if choice})
    with storing("uploads", files) as folder:
        facts = {"file_names": names, "size_bytes": sum(file.size for file in files), "digest": digest}
        upload = Upload.objects.create(project=project, created_by=user, name=name, folder=folder, **facts, **choices)
        return read_upload(upload, user, options)


@transaction.atomic
def _repeat(upload: Upload, user: User | None, options: dict[str, Any], choices: dict[str, Any]) -> Upload:
    """Nothing is stored twice, but what came with the files this time is applied to what they made before."""
    Upload.objects.filter(pk=upload.pk).update(**choices)
    upload.refresh_from_db()
    upload.repeated = True
    recordings = list(upload.recordings.all())
    if dataset := choices.pop("dataset", None):
        dataset.recordings.add(*recordings)
        dataset.sample_sets.add(*upload.sample_sets.all())
    for recording in recordings:
        choose_models(recording, user, **choices)
        if recording.options | options != recording.options:
            read_again(recording, user, recording.options | options)
    made = len(upload.result.get("recordings", [])) + len(upload.result.get("sample_sets", []))
    complete = upload.settled and len(recordings) + upload.sample_sets.count() >= made
    if not complete and (upload.status != Upload.Status.READING or options):
        read_upload(upload, user, options)
    return upload


def _ingest(upload: Upload, user: User | None, options: Mapping[str, Any], *more: Reference) -> Run:
    source = Reference("upload", upload.pk, upload.name, upload.get_absolute_url(), upload.digest)
    ready = {"files": Resolved(upload.paths, [source, *more])}
    return submit(upload.project, user, "ingest", options, name=upload.name[:200], ready=ready)


@transaction.atomic
def read_upload(upload: Upload, user: User | None, options: Mapping[str, Any]) -> Upload:
    upload.options, upload.settled = checked_options(options), False
    upload.run = _ingest(upload, user, upload.options)
    upload.save(update_fields=["options", "settled", "run"])
    return upload


@transaction.atomic
def read_again(recording: Recording, user: User | None, options: Mapping[str, Any]) -> Run:
    """Read the kept upload with other options. The recording stays as it is unless that succeeds."""
    itself = Reference("recording", recording.pk, recording.name, recording.get_absolute_url())
    options = checked_options(options) | {"member": recording.member}
    recording.latest_run = _ingest(recording.upload, user, options, itself)
    recording.save(update_fields=["latest_run"])
    return recording.latest_run


def dismiss(upload: Upload) -> None:
    """Stop asking for attention over the members of an archive that could not be read."""
    if upload.status == Upload.Status.READ:
        Upload.objects.filter(pk=upload.pk).update(settled=True)


def file_response(upload: Upload, number: int) -> FileResponse:
    if number >= len(upload.file_names):
        raise Http404
    return FileResponse(upload.paths[number].open("rb"), as_attachment=True, content_type="application/octet-stream")
