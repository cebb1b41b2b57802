"""An alert is one episode. Each message about it, to each destination, is a row that is kept until it is sent."""

from typing import ClassVar, Self

from django.db import models
from django.urls import reverse
from django.utils import timezone

from oscweb.accounts.models import ProjectOwned, ProjectQuerySet, User
from oscweb.monitoring.models.findings import Finding, LoggedEvent
from oscweb.monitoring.models.watches import Monitor


class Destination(ProjectOwned):
    name = models.CharField(max_length=100, help_text="Such as “Control room”. Everyone in the project sees it.")
    # It may hold passwords and tokens, so no page, answer or message has any part of it.
    url = models.CharField("address", max_length=2000)
    service = models.CharField(max_length=100, editable=False)
    # Where its administrator reached OscWeb, for links when OSCWEB_URL is not set.
    site = models.CharField(max_length=300, editable=False)

    class Meta:
        ordering = ["name", "pk"]

    def __str__(self) -> str:
        return self.name


class AlertQuerySet(ProjectQuerySet):
    def open(self) -> Self:
        return self.filter(cleared_at=None)

    def unacknowledged(self) -> Self:
        return self.filter(acknowledged_at=None)


class Alert(Finding):
    class Kind(models.TextChoices):
        OSCILLATION = "oscillation"
        DAMPING = "damping"
        SILENCE = "silence"

    monitor = models.ForeignKey(Monitor, models.CASCADE, related_name="alerts")
    kind = models.CharField(max_length=12, choices=Kind)
    event = models.OneToOneField(LoggedEvent, models.SET_NULL, null=True, related_name="alert")
    frequency_hz = models.FloatField(null=True)
    title = models.TextField()
    text = models.TextField()
    cleared_at = models.DateTimeField(null=True)
    cleared_text = models.TextField(blank=True)
    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")

    objects = AlertQuerySet.as_manager()  # type: ignore[misc]

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["monitor"], condition=models.Q(kind="silence", cleared_at=None), name="one_open_silence"
            )
        ]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("alert", args=[self.pk])

    @property
    def delivery_state(self) -> str:
        """The worst of its messages' states; empty if it has none."""
        states = {delivery.state for delivery in self.deliveries.all()}
        return next((state for state in ("failed", "retrying", "sending", "delivered") if state in states), "")


class Delivery(models.Model):
    project_path: ClassVar[str] = "alert__project"

    class Stage(models.TextChoices):
        RAISED = "raised"
        CLEARED = "cleared"

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="deliveries")
    destination = models.ForeignKey(Destination, models.CASCADE, related_name="deliveries")
    stage = models.CharField(max_length=10, choices=Stage)
    attempts = models.PositiveIntegerField(default=0)
    # None once it has been delivered or given up.
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)
    delivered_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["alert", "destination", "stage"], name="one_message_a_stage")]

    @property
    def state(self) -> str:
        if self.delivered_at:
            return "delivered"
        return "failed" if self.due_at is None else "retrying" if self.error else "sending"
