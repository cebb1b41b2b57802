import math
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from django.db import models
from django.urls import reverse

from engine import recording as signals
from engine.diagnosis_results import DiagnosedEvent
from engine.errors import InputError
from engine.formats.stored import load_recording
from engine.results import VERDICTS
from oscweb.accounts.models import ProjectOwned, ProjectQuerySet
from oscweb.library.models.grids import Grid
from oscweb.runs.models import Run, State, TrainedModel
from oscweb.runs.storage import absolute


class Upload(ProjectOwned):
    """Files that belong together, kept byte for byte whether or not they could be read."""

    class Status(models.TextChoices):
        READING = "reading"
        QUESTION = "question"
        FAILED = "failed"
        READ = "read"

    name = models.CharField(max_length=255)
    folder = models.CharField(max_length=200)
    file_names = models.JSONField()
    size_bytes = models.BigIntegerField()
    digest = models.CharField(max_length=64, db_index=True)
    # The answers to questions about the files: the engine's ReadOptions.
    options = models.JSONField(default=dict)
    # What its recordings are to join and be diagnosed with.
    dataset = models.ForeignKey("Dataset", models.SET_NULL, null=True, related_name="+")
    grid = models.ForeignKey(Grid, models.SET_NULL, null=True, related_name="+")
    localizer = models.ForeignKey(TrainedModel, models.SET_NULL, null=True, related_name="+")
    run = models.ForeignKey(Run, models.RESTRICT, null=True, related_name="+")
    # Recordings in it that the project had already, from other files.
    earlier_recordings = models.ManyToManyField("Recording", related_name="later_uploads")
    # Of an archive's members that could not be read, the message for each.
    unread = models.JSONField(default=dict)
    # The folders, in its run's, of the recordings that were read and have no row yet. Null when there are none.
    unstored = models.JSONField(null=True)
    # Nothing about it needs anyone's attention.
    settled = models.BooleanField(default=False)
    # Known only to the request that brought the same files again.
    repeated = False

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("upload", args=[self.pk])

    @property
    def paths(self) -> list[Path]:
        return [absolute(self.folder) / name for name in self.file_names]

    @property
    def result(self) -> dict[str, Any]:
        return self.run.result if self.run else {}

    @property
    def status(self) -> str:
        if self.run is None or self.run.is_active or self.unstored:
            return self.Status.READING
        if self.run.state != State.SUCCEEDED:
            return self.Status.FAILED
        return self.Status.QUESTION if self.result.get("question") else self.Status.READ

    @property
    def problems(self) -> list[str]:
        if self.run and self.status == self.Status.FAILED:
            return [self.run.error or "Reading was cancelled."]
        return list(self.unread.values())

    @property
    def trouble(self) -> str:
        """Its question or its first problem, without its own name."""
        question = self.result.get("question")
        return (question["message"] if question else next(iter(self.problems), "")).removeprefix(f"{self.name}: ")

    @property
    def chosen_models(self) -> dict[str, Any]:
        return {name: chosen for name in ("grid", "localizer") if (chosen := getattr(self, name))}

    @property
    def all_recordings(self) -> list["Recording"]:
        return [*self.recordings.all(), *self.earlier_recordings.all()]


class RecordingQuerySet(ProjectQuerySet):
    def labelled(self) -> Self:
        return self.filter(pk__in=self.model.objects.filter(labels__deleted=False))

    def unlabelled(self) -> Self:
        return self.exclude(pk__in=self.model.objects.filter(labels__deleted=False))


class Recording(ProjectOwned):
    name = models.CharField(max_length=255)
    upload = models.ForeignKey(Upload, models.RESTRICT, editable=False, related_name="recordings")
    # Its name among the upload's recordings.
    member = models.TextField(editable=False)
    # Of its files' bytes, and of the measurements that were read from them.
    digest = models.CharField(max_length=64, editable=False)
    fingerprint = models.CharField(max_length=64, default="", editable=False, db_index=True)
    options = models.JSONField(default=dict, editable=False)
    ingest = models.ForeignKey(Run, models.RESTRICT, editable=False, related_name="made_recordings")
    folder = models.CharField(max_length=300, editable=False)

    samples = models.BigIntegerField(editable=False)
    channel_count = models.PositiveIntegerField(editable=False)
    rate_hz = models.FloatField(editable=False)
    start_s = models.FloatField(editable=False)
    end_s = models.FloatField(editable=False)
    start_time = models.DateTimeField(null=True, editable=False)

    grid = models.ForeignKey(Grid, models.SET_NULL, null=True, blank=True, related_name="recordings")
    localizer = models.ForeignKey(TrainedModel, models.SET_NULL, null=True, blank=True, related_name="+")
    # Corrections to the match by name: a meter's bus or branch, to the grid's, or to "" to leave it out.
    matches = models.JSONField(default=dict, blank=True)
    conclusions = models.TextField(max_length=20_000, blank=True)

    # The latest work on it, which may be under way or have failed, and the diagnosis whose results are shown.
    latest_run = models.ForeignKey(Run, models.SET_NULL, null=True, editable=False, related_name="+")
    diagnosis = models.ForeignKey(Run, models.RESTRICT, null=True, editable=False, related_name="made_diagnoses")
    # Of its strongest event, for sorting and filtering. The verdict is "none" without one, and empty until diagnosed.
    verdict = models.CharField(max_length=12, blank=True, editable=False)
    frequency_hz = models.FloatField(null=True, editable=False)
    # From 0 to 1, for the event that the model is least sure of.
    certainty = models.FloatField(null=True, editable=False)

    objects = RecordingQuerySet.as_manager()  # type: ignore[misc]

    class Meta:
        ordering = ["-pk"]
        constraints = [models.UniqueConstraint(fields=["project", "digest"], name="recording_stored_once")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("recording", args=[self.pk])

    @property
    def path(self) -> Path:
        return absolute(self.folder)

    @cached_property
    def signal(self) -> signals.Recording:
        return load_recording(self.path)

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def present_labels(self) -> models.QuerySet:
        return self.labels.filter(deleted=False)

    @property
    def found_events(self) -> list[DiagnosedEvent]:
        """In full, as its diagnosis gave them."""
        return self.diagnosis.result["events"] if self.diagnosis else []

    def rounded_s(self, time_s: float) -> float:
        """To as many decimals as tell one sample from the next."""
        return round(time_s, max(2, math.ceil(math.log10(self.rate_hz))))

    def channel_numbers(self, names: Iterable[str]) -> list[int]:
        numbers = {channel.name: number for number, channel in enumerate(self.signal.channels)}
        try:
            return [numbers[name] for name in names]
        except KeyError as error:
            raise InputError(f"{self.name} has no channel called {error}") from None


class Event(models.Model):
    """An oscillation that the recording's diagnosis found. A new diagnosis replaces these; labels stay."""

    project_path: ClassVar[str] = "recording__project"

    recording = models.ForeignKey(Recording, models.CASCADE, related_name="events")
    # 0 for the strongest.
    rank = models.PositiveIntegerField()
    start_s = models.FloatField()
    end_s = models.FloatField()
    frequency_hz = models.FloatField()
    damping_percent = models.FloatField(null=True)
    amplitude = models.FloatField(help_text="The peak; peak to peak is twice this.")
    unit = models.TextField(blank=True)
    verdict = models.CharField(max_length=12, choices=[(name, name) for name in VERDICTS])
    p_forced = models.FloatField(null=True)
    summary = models.TextField()
    sources = models.JSONField(default=list)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["recording_id", "rank"]

    def as_label(self) -> dict[str, Any]:
        """What a label takes from it, in numbers short enough to edit."""
        span = {name: self.recording.rounded_s(getattr(self, name)) for name in ("start_s", "end_s")}
        return span | {"frequency_hz": float(f"{self.frequency_hz:.4g}")}
