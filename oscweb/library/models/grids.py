from pathlib import Path

from django.db import models
from django.urls import reverse

from engine.grids.results import Topology
from oscweb.accounts.models import ProjectOwned
from oscweb.runs.models import Run, State
from oscweb.runs.storage import absolute


class Grid(ProjectOwned):
    """A built-in grid that the project uses, or the files of an uploaded one."""

    name = models.CharField(max_length=200)
    built_in = models.CharField(max_length=40, blank=True, editable=False)
    folder = models.CharField(max_length=200, blank=True, editable=False)
    file_names = models.JSONField(default=list, editable=False)
    digest = models.CharField(max_length=64, editable=False)
    run = models.ForeignKey(Run, models.RESTRICT, null=True, editable=False, related_name="made_grids")

    class Meta:
        ordering = ["built_in", "-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("grid", args=[self.pk])

    @property
    def sources(self) -> list[Path | str]:
        return [self.built_in] if self.built_in else [absolute(self.folder) / name for name in self.file_names]

    @property
    def raw_name(self) -> str | None:
        return next((name for name in self.file_names if name.lower().endswith(".raw")), None)

    @property
    def topology(self) -> Topology | None:
        """The buses and branches, once the files have been read."""
        return self.run.result if self.run and self.run.state == State.SUCCEEDED else None
