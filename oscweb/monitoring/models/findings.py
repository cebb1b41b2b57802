"""What uploads, scans and monitors have found."""

from pathlib import Path
from typing import Self

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse

from engine.results import VERDICTS
from oscweb.accounts.models import Project, ProjectOwned, ProjectQuerySet
from oscweb.library.models import Recording, Upload
from oscweb.monitoring.models.watches import Monitor, Scan
from oscweb.runs.models import Run
from oscweb.runs.storage import absolute
from oscweb.runs.templatetags.charts import number

_TITLES = {"forced": "Forced oscillation", "natural": "Natural oscillation", "inconclusive": "Oscillation"}


class Finding(models.Model):
    project_path = "project"

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    # Retention goes by this, since the data's own clock may be wrong.
    created_at = models.DateTimeField(auto_now_add=True)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        abstract = True


class EventQuerySet(ProjectQuerySet):
    def counted(self) -> Self:
        """Each episode once, as its latest diagnosis has it."""
        return self.filter(superseded=False, same_as=None)


class LoggedEvent(Finding):
    """One episode of an oscillation. It outlives the scan or the monitor that found it."""

    class Origin(models.TextChoices):
        UPLOAD = "upload"
        SCAN = "scan"
        MONITOR = "monitor"

    origin = models.CharField(max_length=10, choices=Origin)
    origin_name = models.CharField(max_length=255)
    recording = models.ForeignKey(Recording, models.CASCADE, null=True, related_name="logged_events")
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    scan = models.ForeignKey(Scan, models.SET_NULL, null=True, related_name="events")
    monitor = models.ForeignKey(Monitor, models.SET_NULL, null=True, related_name="events")

    start_time = models.DateTimeField()
    end_time = models.DateTimeField()
    dated = models.BooleanField(default=True, help_text="If not, its file has no clock, and it is dated by its upload.")
    frequency_hz = models.FloatField()
    damping_percent = models.FloatField(null=True)
    amplitude = models.FloatField(help_text="The peak; peak to peak is twice this.")
    unit = models.TextField(blank=True)
    verdict = models.CharField(max_length=12, choices=[(name, name) for name in VERDICTS])
    source = models.TextField(blank=True, help_text="The likeliest source, in words.")
    # The engine's event, whole.
    details = models.JSONField()

    group = models.BigIntegerField(default=0, help_text="Repeats of one oscillation share it.")
    ongoing = models.BooleanField(default=False)
    superseded = models.BooleanField(default=False, help_text="Its recording has been diagnosed again since.")
    same_as = models.ForeignKey(
        "self", models.SET_NULL, null=True, related_name="+", help_text="The entry that has this very episode already."
    )
    excerpt = models.CharField(max_length=200, blank=True)
    # What the excerpt became, once someone has opened it.
    upload = models.ForeignKey(Upload, models.SET_NULL, null=True, related_name="+")

    objects = EventQuerySet.as_manager()  # type: ignore[misc]

    class Meta:
        ordering = ["-start_time", "-pk"]
        indexes = [models.Index(fields=["project", name]) for name in ("start_time", "frequency_hz", "group")]

    def __str__(self) -> str:
        return f"{_TITLES[self.verdict]} at {self.frequency_hz:.3g} Hz"

    def get_absolute_url(self) -> str:
        return reverse("logged-event", args=[self.pk])

    @property
    def size(self) -> str:
        return f"{number(float(f'{2 * self.amplitude:.3g}'))} {self.unit}".strip()

    @property
    def summary(self) -> str:
        damping = self.verdict == "natural" and self.damping_percent is not None
        words = f"{self}, {self.size} peak to peak" + (f", {self.damping_percent:z.1f}% damping." if damping else ".")
        return words + (f" Likeliest source: {self.source}." if self.source else "")

    @property
    def duration_s(self) -> float:
        return (self.end_time - self.start_time).total_seconds()

    @property
    def excerpt_path(self) -> Path:
        return absolute(self.excerpt)

    @property
    def repeats(self) -> EventQuerySet:
        """Its group, itself included."""
        return LoggedEvent.objects.counted().filter(project=self.project_id, group=self.group)


class ModeEstimates(Finding):
    """The mode meter's answer for one window of a scan or a monitor."""

    scan = models.ForeignKey(Scan, models.CASCADE, null=True, related_name="estimates")
    monitor = models.ForeignKey(Monitor, models.CASCADE, null=True, related_name="estimates")
    # The middle of the window.
    time = models.DateTimeField()
    # The engine's AmbientMode for each.
    modes = models.JSONField()

    class Meta:
        ordering = ["time"]
        constraints = [
            models.UniqueConstraint(fields=[owner, "time"], name=f"one_estimate_a_window_of_a_{owner}")
            for owner in ("scan", "monitor")
        ]


class NamedMode(ProjectOwned):
    """Whatever mode is found within the band goes by this name, in every scan and monitor of the project."""

    name = models.CharField(max_length=100, help_text="Such as “North–South A”.")
    low_hz = models.FloatField("from (Hz)", validators=[MinValueValidator(0.01), MaxValueValidator(1000)])
    high_hz = models.FloatField("to (Hz)", validators=[MinValueValidator(0.01), MaxValueValidator(1000)])

    class Meta:
        ordering = ["low_hz"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if None in (self.low_hz, self.high_hz):
            return
        if not self.low_hz < self.high_hz:
            raise ValidationError("The band must end above where it starts.")
        others = NamedMode.objects.filter(project=self.project_id).exclude(pk=self.pk)
        if others.filter(name=self.name).exists():
            raise ValidationError("Another mode has that name.")
        if other := others.filter(low_hz__lt=self.high_hz, high_hz__gt=self.low_hz).first():
            raise ValidationError(f"The band overlaps that of {other}, {other.low_hz:g} to {other.high_hz:g} Hz.")


class Minute(Finding):
    """A monitor's largest band RMS in one minute, and how much of the data came."""

    monitor = models.ForeignKey(Monitor, models.CASCADE, related_name="minutes")
    time = models.DateTimeField()
    rms = models.JSONField()
    unit = models.TextField(blank=True)
    received_percent = models.FloatField()

    class Meta:
        ordering = ["time"]
        constraints = [models.UniqueConstraint(fields=["monitor", "time"], name="one_row_a_minute")]


class Problem(Finding):
    """Something wrong with the data, which a scan or a monitor noted and went on from."""

    scan = models.ForeignKey(Scan, models.CASCADE, null=True, related_name="problems")
    monitor = models.ForeignKey(Monitor, models.CASCADE, null=True, related_name="problems")
    file = models.TextField(blank=True)
    message = models.TextField()

    class Meta:
        ordering = ["pk"]
