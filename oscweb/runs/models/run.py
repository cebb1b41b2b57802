"""A run's row is the truth about it; a Celery message only tells a worker to take the next one."""

import json
import os
import uuid
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from django.db import models
from django.urls import reverse
from django.utils import timezone

from engine.errors import InputError
from engine.jobs import all_jobs
from engine.results import RESULT, load_result
from oscweb.accounts.models import Project, ProjectOwned, ProjectQuerySet
from oscweb.runs.storage import absolute, unpack

# How long a worker may stay silent before its run is given to another.
LEASE = timedelta(seconds=float(os.environ.get("OSCWEB_LEASE_S", 15)))
LOG_TAIL_BYTES = 32_000
QUEUES = ("quick", "training")


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (State.QUEUED, State.RUNNING)


class Tag(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    name = models.CharField(max_length=50)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_tag_by_name")]


class Sweep(ProjectOwned):
    """A grid of settings, submitted as one group of runs."""

    name = models.CharField(max_length=200)
    kind = models.CharField(max_length=50)
    grid = models.JSONField()

    class Meta:
        ordering = ["-id"]

    def get_absolute_url(self) -> str:
        return f"{reverse('runs', args=[self.project_id])}?sweep={self.pk}"


class RunQuerySet(ProjectQuerySet):
    def made_from(self, kind: str, object_id: object) -> Self:
        return self.filter(pk__in=Input.objects.filter(kind=kind, object_id=str(object_id)).values("run"))


class Run(ProjectOwned):
    key = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    kind = models.CharField(max_length=50)
    name = models.CharField(max_length=200, blank=True)
    tags = models.ManyToManyField(Tag, related_name="runs")
    sweep = models.ForeignKey(Sweep, models.SET_NULL, null=True, related_name="runs")

    # Every setting, with ids for stored inputs; `paths` holds what those ids meant when the run was submitted.
    settings = models.JSONField(default=dict)
    paths = models.JSONField(default=dict)
    seed = models.PositiveIntegerField(default=0)
    device = models.CharField(max_length=4, default="auto")
    queue = models.CharField(max_length=10)
    idempotency_key = models.CharField(max_length=200, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    # The token of the worker that holds the run: each claim raises it.
    attempt = models.PositiveIntegerField(default=0)
    interruptions = models.PositiveIntegerField(default=0)
    lease_ends_at = models.DateTimeField(null=True)
    progress = models.FloatField(default=0)
    step = models.CharField(max_length=200, blank=True)
    error = models.TextField(blank=True)

    worker = models.CharField(max_length=200, blank=True)
    hardware = models.CharField(max_length=200, blank=True)
    versions = models.JSONField(default=dict)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    # Spent in attempts that were interrupted.
    earlier_time = models.DurationField(default=timedelta)

    objects = RunQuerySet.as_manager()  # type: ignore[misc]

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["state", "queue"]), models.Index(fields=["project", "-id"])]
        constraints = [
            models.UniqueConstraint(
                fields=["project", "idempotency_key"], condition=~models.Q(idempotency_key=""), name="one_run_by_key"
            )
        ]

    def __str__(self) -> str:
        return self.name or self.kind_title

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def kind_title(self) -> str:
        return all_jobs()[self.kind].title if self.kind in all_jobs() else self.kind

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE

    @property
    def duration_s(self) -> float | None:
        """Of all its attempts together."""
        if not self.started_at:
            return self.earlier_time.total_seconds() or None
        return (self.earlier_time + (self.finished_at or timezone.now()) - self.started_at).total_seconds()

    @property
    def time_left_s(self) -> float | None:
        if self.state != State.RUNNING or self.progress < 0.02 or not self.duration_s:
            return None
        return self.duration_s * (1 - self.progress) / self.progress

    @property
    def home(self) -> Path:
        """Holds the inputs, log, curves and checkpoints, and a folder for each attempt."""
        return absolute(f"runs/{self.key}")

    @property
    def folder(self) -> Path:
        return self.home / f"attempt-{self.attempt}"

    @property
    def checkpoints(self) -> Path:
        return self.home / "checkpoints"

    @property
    def log_file(self) -> Path:
        return self.home / "log.txt"

    @property
    def curves_file(self) -> Path:
        return self.home / "curves.jsonl"

    @cached_property
    def result(self) -> Any:
        """Of its job's `result_type`, and empty until it has succeeded."""
        return load_result(self.folder) if self.state == State.SUCCEEDED and (self.folder / RESULT).is_file() else {}

    def stored_paths(self, field: str) -> list[Path]:
        return [path for path in map(unpack, self.paths[field]) if isinstance(path, Path)]

    def files(self) -> dict[str, Path]:
        found = sorted(self.folder.rglob("*")) if self.state == State.SUCCEEDED else []
        return {path.relative_to(self.folder).as_posix(): path for path in found if path.is_file()}

    def log_tail(self) -> str:
        if not self.log_file.is_file():
            return ""
        with self.log_file.open("rb") as log:
            log.seek(max(0, self.log_file.stat().st_size - LOG_TAIL_BYTES))
            return log.read().decode(errors="replace")

    def curves(self) -> dict[str, dict[int, float | None]]:
        """Each metric by step. A later attempt's value replaces an earlier one's."""
        curves: dict[str, dict[int, float | None]] = {}
        for line in self.curves_file.read_bytes().splitlines() if self.curves_file.is_file() else []:
            try:
                step, values = json.loads(line)
            except ValueError:
                continue  # Still being written, or cut short by a kill.
            for name, value in values.items():
                curves.setdefault(name, {})[step] = value
        return {name: dict(sorted(points.items())) for name, points in curves.items()}

    def made(self) -> list[Any]:
        """The rows of any app that point at this run under a `related_name` that begins with "made_"."""
        names = [link.related_name for link in self._meta.related_objects if link.related_name]
        found = [getattr(self, name, None) for name in names if name.startswith("made_")]
        return [row for rows in found if rows for row in (rows.all() if hasattr(rows, "all") else [rows])]

    def discard(self) -> None:
        """Delete the run and its files, unless something stored still lives in them."""
        try:
            self.delete()
        except models.RestrictedError as error:
            names = ", ".join(sorted(map(str, error.restricted_objects)))
            raise InputError(f"delete what this run made first: {names}") from None

    def set_tags(self, names: list[str]) -> None:
        self.tags.set([Tag.objects.get_or_create(project_id=self.project_id, name=name)[0] for name in names])


class Input(models.Model):
    """An object that a run read, as it was then. It outlives the object, as the run's data snapshot."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="inputs")
    field = models.CharField(max_length=100)
    kind = models.CharField(max_length=30)
    object_id = models.CharField(max_length=100)
    label = models.TextField()
    url = models.TextField(blank=True)
    digest = models.TextField(blank=True)
    made_by = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="uses")

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["kind", "object_id"])]
