"""How the ids that a run is given become the files that its job reads."""

from pathlib import Path
from typing import Any

from django.db.models import Count
from django.http import JsonResponse

from engine.datasets import Manifest
from engine.errors import InputError
from engine.grids import BUILT_IN
from oscweb.accounts.models import Project
from oscweb.charts.wording import counted
from oscweb.library.datasets import manifest_of, members, recording_digest
from oscweb.library.files import digest_of_texts
from oscweb.library.grids import choose_grid, grid_choices
from oscweb.library.ids import picked
from oscweb.library.models import Dataset, Recording
from oscweb.runs.extensions import Reference, Resolved, Source
from oscweb.runs.models import Run

MANIFEST = "manifest.json"


def _find(model: Any, project: Project, key: str) -> Any:
    row = picked(model.objects.filter(project=project), key)
    if row is None:
        raise InputError(f"this project has no {model._meta.verbose_name} with the id {key}")
    return row


def reference(row: Any, digest: str = "", **more: Any) -> Reference:
    return Reference(row._meta.verbose_name, row.pk, row.name, row.get_absolute_url(), digest, **more)


def _resolve_recording(project: Project, ids: list[str], folder: Path) -> Resolved:
    recording = _find(Recording, project, ids[0])
    return Resolved([recording.path], [reference(recording, recording_digest(recording))])


def _resolve_grid(project: Project, ids: list[str], folder: Path) -> Resolved:
    if ids[0] in BUILT_IN:
        return Resolved(ids, [Reference("grid", ids[0], BUILT_IN[ids[0]])])
    grid = choose_grid(project, None, ids[0])
    return Resolved(grid.sources, [reference(grid, grid.digest)])


def _dataset_choices(project: Project) -> list[tuple[int, str]]:
    datasets = project.dataset_set.annotate(recording_count=Count("recordings")).prefetch_related("sample_sets")
    choices = []
    for dataset in datasets.order_by("-pk"):
        sizes = {"recording": dataset.recording_count, "sample": sum(row.samples for row in dataset.sample_sets.all())}
        size = " and ".join(counted(count, noun) for noun, count in sizes.items() if count)
        choices.append((dataset.pk, f"{dataset} ({size or 'empty'})"))
    return choices


def _resolve_datasets(project: Project, ids: list[str], folder: Path) -> Resolved:
    datasets = [_find(Dataset, project, key) for key in ids]
    recordings, sample_sets = members(datasets)
    if not recordings and not sample_sets:
        raise InputError(f"{datasets[0].name} is empty: add recordings or samples to it first")
    manifest = manifest_of(recordings, sample_sets, beside=folder)
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    entries = zip([*recordings, *sample_sets], [*manifest.recordings, *manifest.sample_sets], strict=True)
    digests = {row: digest_of_texts(entry.model_dump_json(exclude={"name", "folder"})) for row, entry in entries}
    references = []
    for dataset in datasets:
        own = [*dataset.recordings.all(), *dataset.sample_sets.all()]
        references.append(reference(dataset, digest_of_texts(*sorted(digests.get(row, "") for row in own))))
    references += [reference(row, row.digest, made_by=None if row.upload_id else row.run) for row in sample_sets]
    references += [reference(row, digests[row]) for row in recordings]
    return Resolved([folder / MANIFEST], references)


def snapshot_response(run: Run) -> JsonResponse:
    """The recordings, labels and sample sets that a run was given, by the setting that named them."""
    snapshot = {
        path.parent.name: Manifest.model_validate_json(path.read_bytes()).model_dump(
            mode="json", exclude={kind: {"__all__": {"folder"}} for kind in ("recordings", "sample_sets")}
        )
        for field in run.paths
        for path in run.stored_paths(field)
        if path == run.home / "inputs" / field / MANIFEST
    }
    return JsonResponse(snapshot, headers={"Content-Disposition": f'attachment; filename="run-{run.pk}-snapshot.json"'})


SOURCES = {
    "recording": Source(lambda project: list(project.recording_set.values_list("pk", "name")), _resolve_recording),
    "dataset": Source(_dataset_choices, _resolve_datasets),
    "grid": Source(grid_choices, _resolve_grid),
}
