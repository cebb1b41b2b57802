"""The two ways to watch a grid: a scan of an archive, and a monitor of live data."""

import json
import uuid
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import ClassVar

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from engine.streams.results import Glance
from oscweb.accounts.models import ProjectOwned, ProjectQuerySet
from oscweb.library.models import Grid
from oscweb.runs.models import Run, State

# Unless a monitor sets its own. A PDC's files come a minute or more apart.
STREAM_SILENCE_S, FOLDER_SILENCE_S = 60, 600


class Scan(ProjectOwned):
    name = models.CharField(max_length=200)
    folder = models.CharField(max_length=1000, help_text="A folder on the server. Its subfolders are read too.")
    # The engine's ReadOptions.
    options = models.JSONField(default=dict, blank=True)
    grid = models.ForeignKey(Grid, models.SET_NULL, null=True, blank=True, related_name="+")
    # A worker that gathers the parts' results holds the scan until then.
    lease_ends_at = models.DateTimeField(null=True, editable=False)
    finished_at = models.DateTimeField(null=True, editable=False)
    files = models.PositiveIntegerField(default=0, editable=False)
    start_time = models.DateTimeField(null=True, editable=False)
    end_time = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("scan", args=[self.pk])

    @property
    def runs(self) -> list[Run | None]:
        return [part.run for part in self.parts.all()]

    @property
    def state(self) -> State:
        if self.finished_at:
            return State.SUCCEEDED
        states = {run.state if run else State.CANCELLED for run in self.runs}
        if states == {State.QUEUED}:
            return State.QUEUED
        if states & {State.QUEUED, State.RUNNING}:
            return State.RUNNING
        return next((state for state in (State.FAILED, State.CANCELLED) if state in states), State.RUNNING)

    @property
    def is_active(self) -> bool:
        return self.state in (State.QUEUED, State.RUNNING)

    @property
    def progress(self) -> float:
        runs = self.runs
        return 1.0 if self.finished_at else sum(run.progress for run in runs if run) / max(len(runs), 1)

    @property
    def error(self) -> str:
        return next((run.error for run in self.runs if run and run.state == State.FAILED), "")


class ScanPart(models.Model):
    project_path: ClassVar[str] = "scan__project"

    scan = models.ForeignKey(Scan, models.CASCADE, related_name="parts")
    # From 1.
    number = models.PositiveIntegerField()
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["number"]


class Monitor(ProjectOwned):
    key = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    name = models.CharField(max_length=200)
    source = models.CharField(
        "stream or folder",
        max_length=1000,
        help_text="A C37.118 stream such as tcp://HOST:4712/ID, where ID is its IDCODE, or a folder on the server.",
    )
    options = models.JSONField(default=dict, blank=True)
    enabled = models.BooleanField(default=True)
    silence_s = models.PositiveIntegerField(
        "silence before an alert (s)",
        null=True,
        blank=True,
        validators=[MinValueValidator(5), MaxValueValidator(7 * 24 * 3600)],
        help_text=f"{STREAM_SILENCE_S} for a stream and {FOLDER_SILENCE_S} for a folder, unless given.",
    )
    retention_days = models.PositiveIntegerField(
        "retention (days)",
        default=30,
        validators=[MinValueValidator(1), MaxValueValidator(3660)],
        help_text="How long trends, data problems and closed alerts are kept. Events and labels are always kept.",
    )

    # The token of the worker that follows it: each claim, and each change, raises it.
    token = models.PositiveIntegerField(default=0, editable=False)
    lease_ends_at = models.DateTimeField(null=True, editable=False)
    # When it was last started or pointed elsewhere, and when data last came.
    started_at = models.DateTimeField(default=timezone.now, editable=False)
    heard_at = models.DateTimeField(null=True, editable=False)
    # When the latest piece that has been looked at came, in seconds since 1970.
    seen_until_s = models.FloatField(null=True, editable=False)
    problem = models.TextField(blank=True, editable=False)
    counts = models.JSONField(default=dict, editable=False)

    class Meta:
        ordering = ["name", "pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("monitor", args=[self.pk])

    @property
    def kind(self) -> str:
        return "folder" if self.source.startswith("/") else "stream"

    @property
    def patience(self) -> timedelta:
        return timedelta(seconds=self.silence_s or (FOLDER_SILENCE_S if self.kind == "folder" else STREAM_SILENCE_S))

    @property
    def is_silent(self) -> bool:
        return max(self.heard_at or self.started_at, self.started_at) < timezone.now() - self.patience

    @property
    def is_followed(self) -> bool:
        return bool(self.lease_ends_at and self.lease_ends_at > timezone.now())

    @property
    def state(self) -> str:
        if not self.enabled:
            return "paused"
        if self.is_silent:
            return "silent"
        is_heard = self.heard_at and self.heard_at > self.started_at
        return "receiving" if is_heard and self.is_followed and not self.problem else "waiting"

    @property
    def trouble(self) -> str:
        if not self.enabled:
            return ""
        return self.problem if self.is_followed else "No worker is following it yet."

    @property
    def scratch(self) -> Path:
        """The last half hour of a stream, and what its page draws. It is no part of a backup."""
        return scratch_root() / str(self.key)

    @property
    def glance_file(self) -> Path:
        return self.scratch / "glance.json"

    @property
    def glance(self) -> Glance | None:
        with suppress(FileNotFoundError):
            return json.loads(self.glance_file.read_bytes())
        return None


def scratch_root() -> Path:
    return Path(settings.FILES_DIR).parent / "streams"
