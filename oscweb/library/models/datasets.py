from pathlib import Path

from django.db import models
from django.urls import reverse

from oscweb.accounts.models import ProjectOwned
from oscweb.library.models.recordings import Recording, Upload
from oscweb.runs.models import Run
from oscweb.runs.storage import absolute


class SampleSet(ProjectOwned):
    """Many samples in one immutable folder, which lies in that of the run that made or read them."""

    CLASSES = ("forced", "natural", "unlabelled")

    name = models.CharField(max_length=255)
    run = models.ForeignKey(Run, models.RESTRICT, editable=False, related_name="made_sample_sets")
    upload = models.ForeignKey(Upload, models.RESTRICT, null=True, editable=False, related_name="sample_sets")
    folder = models.CharField(max_length=300, editable=False)
    # Filled in when a run first uses it.
    digest = models.CharField(max_length=64, blank=True, editable=False)
    origin = models.CharField(max_length=10, editable=False)
    layout = models.CharField(max_length=10, editable=False)
    rate_hz = models.FloatField(editable=False)
    duration_s = models.FloatField(editable=False, help_text="Of one sample.")
    samples = models.PositiveIntegerField(editable=False)
    forced = models.PositiveIntegerField(editable=False)
    natural = models.PositiveIntegerField(editable=False)
    events = models.PositiveIntegerField(editable=False)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("sample-set", args=[self.pk])

    @property
    def path(self) -> Path:
        return absolute(self.folder)

    @property
    def unlabelled(self) -> int:
        return self.samples - self.forced - self.natural

    @property
    def by_class(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in self.CLASSES}


class Dataset(ProjectOwned):
    name = models.CharField(max_length=255)
    description = models.TextField(max_length=2000, blank=True)
    recordings = models.ManyToManyField(Recording, blank=True, related_name="datasets")
    sample_sets = models.ManyToManyField(SampleSet, blank=True, related_name="datasets")

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("dataset", args=[self.pk])
