"""The one way in. Files are kept, a run reads them, and `arrivals` stores what it found and starts the diagnosis."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.conf import settings
from django.core.files import File
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import FileResponse, Http404

from engine.formats import ReadOptions
from oscweb.accounts.models import Project, User
from oscweb.library.diagnoses import choose_models
from oscweb.library.drops import Group, sort_drop
from oscweb.library.files import digest_of_files, name_of, storing
from oscweb.library.grids import ENDED_BADLY, add_grid
from oscweb.library.models import Dataset, Grid, Recording, Upload
from oscweb.long_writes import in_turns
from oscweb.runs.extensions import Reference, Resolved
from oscweb.runs.models import ACTIVE, Run, TrainedModel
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
    folders: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    dataset: Dataset | None = None,
    grid: Grid | None = None,
    localizer: TrainedModel | None = None,
) -> tuple[list[Upload], Grid | None]:
    """One upload for each group of files that belong together. A grid's files among them become the others' grid."""
    options = checked_options(options or {})
    groups, grid_files = sort_drop(files, folders, options)
    if grid_files:
        grid = add_grid(project, user, grid_files)
    uploads = []
    for group in groups:
        own_grid = add_grid(project, user, group.grid_files) if group.grid_files and not grid else grid
        uploads.append(
            _add(project, user, group, options, {"dataset": dataset, "grid": own_grid, "localizer": localizer})
        )
    return uploads, grid


def _add(project: Project, user: User | None, group: Group, options: dict[str, Any], choices: dict[str, Any]) -> Upload:
    files, name = group.files, group.name
    digest, names = digest_of_files(files), [name_of(file) for file in files]
    for earlier in Upload.objects.filter(project=project, digest=digest):
        # A file that could not be read may be readable under another extension.
        if earlier.status != Upload.Status.FAILED or earlier.file_names == names:
            return _repeat(earlier, user, options, {key: choice for key, choice in choices.items() if choice})
    with storing("uploads", files) as folder:
        facts = {"file_names": names, "size_bytes": sum(file.size for file in files), "digest": digest}
        upload = Upload.objects.create(project=project, created_by=user, name=name, folder=folder, **facts, **choices)
        return read_upload(upload, user, options)


def _repeat(upload: Upload, user: User | None, options: dict[str, Any], choices: dict[str, Any]) -> Upload:
    """Nothing is stored twice, but what came with the files this time is applied to what they made before."""
    Upload.objects.filter(pk=upload.pk).update(**choices)
    upload.refresh_from_db()
    upload.repeated = True
    recordings = upload.all_recordings
    if dataset := choices.pop("dataset", None):
        dataset.recordings.add(*recordings)
        dataset.sample_sets.add(*upload.sample_sets.all())
    # These choose other recordings from the same files, which must not take the place of the earlier ones.
    corrections = {name: value for name, value in options.items() if name not in ("variable", "join")}
    chooses_others = any(options.get(name) != upload.options.get(name) for name in options.keys() - corrections.keys())
    for (recording,) in in_turns(recordings, 1):
        choose_models(recording, user, **choices)
        if recording.options | corrections != recording.options and not chooses_others:
            read_again(recording, user, recording.options | corrections)
    made = len(upload.result.get("recordings", [])) + len(upload.result.get("sample_sets", []))
    complete = upload.settled and len(recordings) + upload.sample_sets.count() >= made
    if chooses_others or (not complete and (upload.status != Upload.Status.READING or options)):
        read_upload(upload, user, options)
    return upload


def _ingest(upload: Upload, user: User | None, options: Mapping[str, Any], *more: Reference) -> Run:
    source = Reference("upload", upload.pk, upload.name, upload.get_absolute_url(), upload.digest)
    ready = {"files": Resolved(upload.paths, [source, *more])}
    return submit(upload.project, user, "ingest", options, name=upload.name[:200], ready=ready)


@transaction.atomic
def read_upload(upload: Upload, user: User | None, options: Mapping[str, Any]) -> Upload:
    upload.options, upload.settled, upload.unstored = checked_options(options), False, None
    upload.run = _ingest(upload, user, upload.options)
    upload.save(update_fields=["options", "settled", "unstored", "run"])
    return upload


@transaction.atomic
def read_again(recording: Recording, user: User | None, options: Mapping[str, Any]) -> Run:
    """Read the kept upload with other options. The recording stays as it is unless that succeeds."""
    itself = Reference("recording", recording.pk, recording.name, recording.get_absolute_url())
    options = checked_options(options) | {"member": recording.member}
    recording.latest_run = _ingest(recording.upload, user, options, itself)
    recording.save(update_fields=["latest_run"])
    return recording.latest_run


def unfinished(uploads: QuerySet[Upload]) -> QuerySet[Upload]:
    """Those that are still being read, stored or diagnosed."""
    return uploads.filter(
        Q(unstored__isnull=False)
        | Q(run__state__in=ACTIVE)
        | Q(recordings__latest_run__state__in=ACTIVE)
        | Q(earlier_recordings__latest_run__state__in=ACTIVE)
    )


def unreadable(project: Project) -> QuerySet[Upload]:
    """The uploads of which nothing could be read."""
    barren = project.upload_set.filter(recordings=None, earlier_recordings=None, sample_sets=None)
    return barren.filter(run__state__in=ENDED_BADLY)


def dismiss(upload: Upload) -> None:
    """Stop asking for attention over the members of an archive that could not be read."""
    if upload.status == Upload.Status.READ:
        Upload.objects.filter(pk=upload.pk).update(settled=True)


def file_response(upload: Upload, number: int) -> FileResponse:
    if number >= len(upload.file_names):
        raise Http404
    return FileResponse(upload.paths[number].open("rb"), as_attachment=True, content_type="application/octet-stream")
