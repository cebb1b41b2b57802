"""Turns a user's request into queued runs, with their inputs frozen."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django.core.files import File
from django.db import IntegrityError, transaction
from pydantic import Field

from engine.context import RunOptions
from engine.errors import InputError
from engine.jobs import find_job
from engine.settings import stored_input
from oscweb.accounts.models import Project, User
from oscweb.runs.extensions import IMPLIED_SETTINGS, SOURCES, Resolved
from oscweb.runs.kinds import ids_model, is_upload, takes_default_model, takes_many_paths, upload_fields
from oscweb.runs.lifecycle import NO_GPU, gpu_available
from oscweb.runs.models import Input, Run, Sweep, TrainedModel
from oscweb.runs.storage import pack, remove, unpack
from oscweb.runs.uploads import digest_of, keep_uploads
from oscweb.runs.waking import wake

MAX_SWEEP_RUNS = 200
Uploads = Mapping[str, Sequence[File]]


class KeyReused(InputError):
    """An idempotency key came back with a different request."""


class Options(RunOptions):
    name: str = Field("", max_length=200)


def submit(
    project: Project,
    user: User | None,
    kind: str,
    settings: Mapping[str, Any] | None = None,
    *,
    ready: Mapping[str, Resolved] | None = None,
    uploads: Uploads | None = None,
    idempotency_key: str = "",
    **options: Any,
) -> Run:
    """Queue a run. `settings` holds ids for stored inputs; `ready` and `uploads` give fields their files directly.

    `options` are the name, the seed and the device.
    """
    settings, uploads = settings or {}, uploads or {}
    run = _new_run(project, user, kind, options)
    if idempotency_key:
        files = {field: [(file.name, digest_of(file)) for file in files] for field, files in uploads.items()}
        request = json.dumps([kind, settings, run.name, run.seed, run.device, files], sort_keys=True)
        run.idempotency_key, run.request_digest = idempotency_key, hashlib.sha256(request.encode()).hexdigest()
        if earlier := _earlier(run):
            return earlier
    try:
        with _removed_on_failure([run]):
            _insert([run], _freeze(run, settings, {**(ready or {}), **_keep(run, uploads)}), run.queue)
    except IntegrityError:
        if idempotency_key and (earlier := _earlier(run)):
            return earlier
        raise
    return run


def submit_sweep(
    project: Project,
    user: User,
    kind: str,
    settings: Mapping[str, Any],
    grid: Mapping[str, list[Any]],
    *,
    name: str = "",
    uploads: Uploads | None = None,
    **options: Any,
) -> Sweep:
    """Queue one run for each combination in `grid`, which may also vary the seed. All are queued, or none."""
    if not grid or not 0 < math.prod(map(len, grid.values())) <= MAX_SWEEP_RUNS:
        raise InputError(f"a sweep takes 1 to {MAX_SWEEP_RUNS} combinations of at least one setting")
    _check_storable(grid)
    name = Options.parse({"name": name or f"{find_job(kind).title}, sweep"}).name
    sweep = Sweep(project=project, created_by=user, name=name, kind=kind, grid=grid)
    runs: list[Run] = []
    inputs: list[Input] = []
    with _removed_on_failure(runs):
        for values in itertools.product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            own = {"name": f"{name}: {', '.join(f'{key}={value}' for key, value in point.items())}"[:200]}
            own |= {"seed": point.pop("seed")} if "seed" in point else {}
            runs.append(run := _new_run(project, user, kind, options | own))
            run.sweep = sweep
            inputs += _freeze(run, {**settings, **point}, _keep(run, uploads or {}))
        _insert([sweep, *runs], inputs, runs[0].queue)
    return sweep


def job_values(run: Run) -> dict[str, Any]:
    """The run's settings as its job takes them, with paths in place of ids."""
    fields = find_job(run.kind).settings.model_fields
    values = {
        name: value
        for name, value in run.settings.items()
        if name not in fields or not (stored_input(fields[name]) or is_upload(fields[name]))
    }
    for name, entries in run.paths.items():
        paths = [str(unpack(entry)) for entry in entries]
        if paths:
            values[name] = paths if takes_many_paths(fields[name]) else paths[0]
    return values


def _new_run(project: Project, user: User | None, kind: str, given: Mapping[str, Any]) -> Run:
    options = Options.parse(given)
    if options.device == "cuda" and not gpu_available():
        raise InputError(NO_GPU)
    # A GPU run always joins the training queue, where the GPU workers are.
    queue = "training" if options.device == "cuda" else find_job(kind).queue or "quick"
    return Run(project=project, created_by=user, kind=kind, queue=queue, **options.model_dump())


def _earlier(run: Run) -> Run | None:
    earlier = Run.objects.filter(project=run.project, idempotency_key=run.idempotency_key).first()
    if earlier and earlier.request_digest != run.request_digest:
        raise KeyReused(f"this idempotency key was used for a different request (run {earlier.pk})")
    return earlier


def _keep(run: Run, uploads: Uploads) -> dict[str, Resolved]:
    job = find_job(run.kind)
    fields = job.settings.model_fields
    for name, files in uploads.items():
        if name not in upload_fields(job):
            raise InputError(f"{job.name} takes no uploaded files")
        if len(files) > 1 and not takes_many_paths(fields[name]):
            raise InputError(f"{name}: send one file")
    return {name: keep_uploads(files, run.home / "inputs" / name) for name, files in uploads.items() if files}


def _freeze(run: Run, given: Mapping[str, Any], ready: dict[str, Resolved]) -> list[Input]:
    """Resolve the ids, validate the settings, and note both on the run."""
    job = find_job(run.kind)
    _check_storable(given)
    if implied := IMPLIED_SETTINGS.get(job.name):
        given = {**implied(run.project, given), **given}
    ids = ids_model(job.name).model_validate(dict(given)).model_dump()
    for name, field in job.settings.model_fields.items():
        if is_upload(field) and name in given:
            raise InputError(f"{name}: send this as an uploaded file")
        if name in ready or not (stored := stored_input(field)):
            continue
        if ids[name] is None and takes_default_model(name, stored):
            defaults = TrainedModel.objects.filter(project=run.project, kind=stored.kind, is_default=True)
            ids[name] = defaults.values_list("pk", flat=True).first()
        elif ids[name] is None and not field.is_required() and field.default:
            (ids[name],) = field.default
        if chosen := [str(one) for one in (ids[name] if stored.many else [ids[name]]) if one is not None]:
            folder = run.home / "inputs" / name
            folder.mkdir(parents=True)
            ready[name] = SOURCES[stored.kind].resolve(run.project, list(dict.fromkeys(chosen)), folder)
            ids[name] = [_plain_id(one) for one in chosen] if stored.many else _plain_id(chosen[0])
    run.paths = {name: [pack(path) for path in resolved.paths] for name, resolved in ready.items()}
    run.settings = dict(given)
    checked = job.settings.model_validate(job_values(run)).model_dump(mode="json")
    run.settings = {name: value for name, value in checked.items() if not is_upload(job.settings.model_fields[name])}
    run.settings |= ids
    return [used.as_input(run, field) for field, resolved in ready.items() for used in resolved.references]


def _plain_id(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _check_storable(given: Mapping[str, Any]) -> None:
    try:
        text = json.dumps(dict(given), default=str, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise InputError("settings must hold finite numbers and valid Unicode") from None
    # PostgreSQL cannot store them.
    if rb"\u0000" in text:
        raise InputError("settings cannot hold NUL characters")


@contextmanager
def _removed_on_failure(runs: list[Run]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        for run in runs:
            remove(run.home)
        raise


@transaction.atomic
def _insert(rows: Sequence[Run | Sweep], inputs: list[Input], queue: str) -> None:
    """Apart from the slower resolving, because on SQLite a transaction holds up every heartbeat."""
    for row in rows:
        row.save()
    Input.objects.bulk_create(inputs)
    transaction.on_commit(lambda: wake(queue))
