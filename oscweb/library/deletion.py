"""Deleting rows and their files, but never files that something kept, or a run under way, still reads."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from engine.errors import InputError
from oscweb.charts.wording import counted
from oscweb.library.models import Dataset, Grid, Label, Recording, SampleSet, Upload
from oscweb.long_writes import in_turns
from oscweb.runs import lifecycle
from oscweb.runs.models import ACTIVE, Input, Run, TrainedModel
from oscweb.runs.storage import absolute, remove_on_commit

DELETED_AT_ONCE = 100


def runs_reading(rows: Sequence[Any]) -> QuerySet[Run]:
    """`rows` are of one model."""
    kind = rows[0]._meta.verbose_name if rows else ""
    return Run.objects.filter(
        pk__in=Input.objects.filter(kind=kind, object_id__in=[row.pk for row in rows]).values("run")
    )


def in_use(rows: Sequence[Any]) -> Run | None:
    return runs_reading(rows).filter(state__in=ACTIVE).first()


def models_from(rows: Sequence[Any]) -> QuerySet[TrainedModel]:
    """Those trained on the rows, and on whatever was made with such a model."""
    runs: set[int] = set()
    newest = set(runs_reading(rows).values_list("pk", flat=True))
    while newest:
        runs |= newest
        newest = set(Input.objects.filter(made_by__in=newest).values_list("run", flat=True)) - runs
    return TrainedModel.objects.filter(run__in=runs)


def _only_in(datasets: Sequence[Dataset]) -> list[SampleSet]:
    others = Dataset.objects.exclude(pk__in=[dataset.pk for dataset in datasets])
    return list(SampleSet.objects.filter(datasets__in=datasets).exclude(datasets__in=others).distinct())


def consequences(rows: Sequence[Any]) -> dict[str, Any]:
    """What to tell whoever is about to delete them."""
    effects = []
    if isinstance(rows[0], Recording):
        labels = Label.objects.filter(recording__in=rows, deleted=False).count()
        effects.append("The uploaded files and the diagnoses go too.")
        if labels:
            effects.append(f"{counted(labels, 'label')} will be lost.")
    elif isinstance(rows[0], Dataset):
        effects.append("Its recordings and their labels are kept.")
        if sample_sets := _only_in(rows):
            effects.append(f"Sample sets that are in no other dataset go too: {', '.join(map(str, sample_sets))}.")
    elif isinstance(rows[0], Grid):
        users = Recording.objects.filter(grid__in=rows).count()
        effects.append(f"It is used by {counted(users, 'recording')}. Diagnoses are kept, but lose their heatmap.")
    return {"effects": effects, "models": models_from(rows)}


def delete(rows: Sequence[Any]) -> None:
    """`rows` are of one model. If one of them cannot go, none does."""
    for some in in_turns(rows, DELETED_AT_ONCE):
        _check(some)
    for some in in_turns(rows, DELETED_AT_ONCE):
        _delete(some)


def _own_kinds(row: Any) -> list[str]:
    """These runs exist only for the object that they read, and so go with it."""
    return ["inspect-grid"] if isinstance(row, Grid) else ["ingest", "diagnose"]


def _check(rows: Sequence[Any]) -> None:
    if busy := runs_reading(rows).filter(state__in=ACTIVE).exclude(kind__in=_own_kinds(rows[0])).first():
        raise InputError(f"Run {busy.pk} ({busy}) is reading this. Wait for it to end, or cancel it.")
    if isinstance(rows[0], Upload) and _spent(row.pk for row in rows).count() < len(rows):
        raise InputError("An upload is kept as long as what it made is: delete its recordings and sample sets.")


@transaction.atomic
def _delete(rows: Sequence[Any]) -> None:
    _check(rows)
    first = rows[0]
    own = runs_reading(rows).filter(kind__in=_own_kinds(first))
    # A run that is finishing locks its own row and then these. Taking them in that order too avoids a deadlock.
    lifecycle.cancel(own)
    own_runs = list(own.values_list("pk", flat=True))
    if isinstance(first, Dataset):
        delete(_only_in(rows))
    uploads = {row.upload_id for row in rows if isinstance(row, Recording | SampleSet) and row.upload_id}
    if isinstance(first, Recording):
        uploads.update(Upload.objects.filter(earlier_recordings__in=rows).values_list("pk", flat=True))
    type(first).objects.filter(pk__in=[row.pk for row in rows]).delete()
    Run.objects.filter(pk__in=own_runs).delete()
    delete(list(_spent(uploads).filter(earlier_recordings=None)))


def _spent(upload_ids: Iterable[int]) -> QuerySet[Upload]:
    """Those of the uploads that nothing stored was read from."""
    return Upload.objects.filter(pk__in=list(upload_ids), recordings=None, sample_sets=None, unstored__isnull=True)


def remove_files(instance: Upload | Recording | SampleSet | Grid, **_: Any) -> None:
    """A signal's receiver, so that files also go when their project is deleted."""
    # Samples that a run made are also its results, and go with it.
    is_result = isinstance(instance, SampleSet) and instance.upload_id is None
    if instance.folder and not is_result:
        remove_on_commit(absolute(instance.folder))
