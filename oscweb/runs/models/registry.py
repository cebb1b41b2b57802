"""The model registry's one table."""

import hashlib
from functools import cached_property, lru_cache
from pathlib import Path
from typing import get_args

from django.db import models
from django.urls import reverse

from engine.errors import InputError
from engine.learning.weights import BUNDLED, CARD, WEIGHTS, ModelCard, ModelKind, read_card
from oscweb.accounts.models import ProjectOwned
from oscweb.runs.models.run import Run
from oscweb.runs.storage import absolute

MODEL_KINDS = get_args(ModelKind)


class TrainedModel(ProjectOwned):
    kind = models.CharField(max_length=10, choices=[(kind, kind) for kind in MODEL_KINDS])
    name = models.CharField(max_length=200)
    # Counts the project's models of one kind and name.
    version = models.PositiveIntegerField(default=1)
    # Empty for the model that ships in the package.
    path = models.CharField(max_length=200, blank=True)
    run = models.ForeignKey(Run, models.RESTRICT, null=True, related_name="made_models")
    is_default = models.BooleanField(default=False)

    class Meta:
        ordering = ["kind", "-id"]
        constraints = [
            models.UniqueConstraint(fields=["project", "kind", "name", "version"], name="one_model_by_version"),
            models.UniqueConstraint(
                fields=["project", "kind"], condition=models.Q(is_default=True), name="one_default"
            ),
        ]

    def __str__(self) -> str:
        return self.name if self.is_bundled else f"{self.name} v{self.version}"

    def get_absolute_url(self) -> str:
        return reverse("model", args=[self.pk])

    @property
    def is_bundled(self) -> bool:
        return not self.path

    @property
    def folder(self) -> Path:
        return BUNDLED / self.kind if self.is_bundled else absolute(self.path)

    @cached_property
    def card(self) -> ModelCard:
        return read_card(self.folder)

    @property
    def digest(self) -> str:
        """Names the exact weights, which for a bundled model change with an upgrade."""
        return _digest(self.folder)

    @property
    def model_version(self) -> str | None:
        """A detector's hash, as its results give it."""
        from engine.detection.detector import load_detector

        try:
            return load_detector(self.folder).version if self.kind == "detector" else None
        except InputError:
            return None


@lru_cache(maxsize=256)
def _digest(folder: Path) -> str:
    return hashlib.sha256((folder / CARD).read_bytes() + (folder / WEIGHTS).read_bytes()).hexdigest()
