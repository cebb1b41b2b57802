"""What is recorded around runs: scores, comments and the workers."""

import re
from typing import Any, ClassVar, Self

from django.conf import settings
from django.db import models
from django.db.models.functions import Now

from oscweb.accounts.models import Project, ProjectQuerySet
from oscweb.runs.models.run import LEASE, Run

# A classifier's accuracy is among them, since it is that of telling a generator's windows from real ones.
_BETTER_LOW = re.compile("loss|error|distance|index|gap|wasserstein|copies|classifier_accuracy", re.IGNORECASE)


def shortfall(metric: str, value: Any) -> Any:
    """Least for the best value of a metric. `value` is a number, or a database expression."""
    if metric.endswith("_ratio"):
        return (value - 1) * (value - 1)
    return value if _BETTER_LOW.search(metric) else -value


class Metric(models.Model):
    """A name that some run of the project has reported."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    name = models.CharField(max_length=200)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_metric_by_name")]


class Score(models.Model):
    """A headline figure of a run's result, or the best value on one of its curves."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="scores")
    metric = models.ForeignKey(Metric, models.CASCADE, related_name="scores", db_index=False)
    value = models.FloatField()
    # Where on the curve; None for a headline figure.
    step = models.BigIntegerField(null=True)

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["metric", "value", "run"])]


class Comment(models.Model):
    project_path: ClassVar[str] = "run__project"

    run = models.ForeignKey(Run, models.CASCADE, related_name="comments")
    created_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
    text = models.TextField(max_length=10_000)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["id"]


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> Self:
        return self.filter(seen_at__gt=Now() - 2 * LEASE)


class Worker(models.Model):
    name = models.CharField(max_length=200, primary_key=True)
    queue = models.CharField(max_length=10)
    cpu = models.CharField(max_length=200)
    gpu = models.CharField(max_length=200, blank=True)
    started_at = models.DateTimeField(auto_now_add=True)
    seen_at = models.DateTimeField()

    objects = WorkerQuerySet.as_manager()

    class Meta:
        ordering = ["queue", "name"]

    @property
    def node(self) -> str:
        """The Celery worker's name. One that takes two queues' runs has a row for each, named `queue:node`."""
        return self.name.removeprefix(f"{self.queue}:")

    @property
    def takes_gpu_runs(self) -> bool:
        return bool(self.gpu) and self.queue == "training"
