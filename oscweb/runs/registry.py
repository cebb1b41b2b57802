"""Trained models: how they enter a project, become its default, and leave it."""

import uuid
from functools import partial
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import Max
from django.http import FileResponse
from django.utils.text import slugify

from engine.errors import InputError
from engine.learning.weights import BUNDLED, CARD, read_card
from oscweb.accounts.models import Project, User
from oscweb.runs.extensions import Reference, Resolved, Source
from oscweb.runs.model_files import pack_model, unpack_model
from oscweb.runs.models import Input, Run, TrainedModel
from oscweb.runs.models.registry import MODEL_KINDS
from oscweb.runs.storage import absolute, relative, remove


def add_bundled_models(project: Project) -> None:
    # A localizer knows one grid, so none is the default until a project chooses it.
    TrainedModel.objects.bulk_create(
        TrainedModel(project=project, kind=kind, name=f"Bundled {kind}", is_default=kind != "localizer")
        for kind in MODEL_KINDS
        if (BUNDLED / kind / CARD).is_file()
    )


def register_trained_model(run: Run) -> None:
    if (run.folder / CARD).is_file():
        _register(run.project, run.created_by, run.name, run.folder, run)


@transaction.atomic
def _register(project: Project, user: User | None, name: str, folder: Path, run: Run | None = None) -> TrainedModel:
    kind = read_card(folder).kind
    same = {"project": project, "kind": kind, "name": name or kind.capitalize()}
    _lock(project)
    latest = TrainedModel.objects.filter(**same).aggregate(version=Max("version", default=0))["version"]
    return TrainedModel.objects.create(**same, version=latest + 1, path=relative(folder), run=run, created_by=user)


def _lock(project: Project) -> None:
    Project.objects.select_for_update(no_key=True).get(pk=project.pk)


@transaction.atomic
def set_default(model: TrainedModel, is_default: bool = True) -> None:
    """Promote a model, or step it down in favour of the bundled one."""
    _lock(model.project)
    same_kind = TrainedModel.objects.filter(project=model.project, kind=model.kind)
    if is_default:
        same_kind.update(is_default=False)
        same_kind.filter(pk=model.pk).update(is_default=True)
    elif same_kind.filter(pk=model.pk, is_default=True).update(is_default=False) and model.kind != "localizer":
        same_kind.filter(path="").update(is_default=True)
    model.refresh_from_db(fields=["is_default"])


@transaction.atomic
def delete_model(model: TrainedModel) -> None:
    if model.is_bundled:
        raise InputError("a bundled model cannot be deleted")
    set_default(model, False)
    model.delete()


def export_model(model: TrainedModel) -> FileResponse:
    return FileResponse(pack_model(model.folder), as_attachment=True, filename=f"{slugify(str(model))}.zip")


def import_model(project: Project, user: Any, upload: Any, name: str = "") -> TrainedModel:
    folder = absolute(f"models/{uuid.uuid4()}")
    folder.mkdir(parents=True)
    try:
        unpack_model(upload, folder)
        return _register(project, user, name or Path(upload.name).stem[:200], folder)
    except BaseException:
        remove(folder)
        raise


def lineage(run: Run | None, seen: frozenset[int] = frozenset()) -> list[dict[str, Any]]:
    """What a run read, and in turn what the runs that made those things read."""
    if run is None or run.pk in seen:
        return []
    inputs = Input.objects.filter(run=run).select_related("made_by")
    return [{"input": used, "inputs": lineage(used.made_by, seen | {run.pk})} for used in inputs]


def model_source(kind: str) -> Source:
    return Source(partial(_choices, kind), partial(_resolve, kind))


def _choices(kind: str, project: Project) -> list[tuple[int, str]]:
    return [(model.pk, str(model)) for model in TrainedModel.objects.filter(project=project, kind=kind)]


def _resolve(kind: str, project: Project, ids: list[str], folder: Path) -> Resolved:
    known = TrainedModel.objects.filter(project=project, kind=kind)
    if not ids[0].isdecimal() or not (model := known.filter(pk=ids[0]).first()):
        raise InputError(f"this project has no {kind} with the id {ids[0]}")
    used = Reference(kind, model.pk, str(model), model.get_absolute_url(), model.digest, model.run)
    return Resolved([model.folder], [used])
