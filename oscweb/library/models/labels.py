import math
from typing import Any, ClassVar

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from oscweb.accounts.models import ProjectQuerySet, User
from oscweb.charts.wording import seconds
from oscweb.library.models.recordings import Event, Recording

SAME_FREQUENCY = 0.05


class Label(models.Model):
    """What a person, or the simulator, says of a span. What the model says of it is an Event."""

    class Verdict(models.TextChoices):
        FORCED = "forced"
        NATURAL = "natural"
        NONE = "none", "No oscillation"

    class Origin(models.TextChoices):
        PERSON = "person"
        SUGGESTION = "suggestion", "Accepted suggestion"
        SIMULATOR = "simulator"

    project_path: ClassVar[str] = "recording__project"
    CONTENT = ("start_s", "end_s", "verdict", "channels", "source_bus", "frequency_hz", "note")
    # All that a change can touch.
    STATE = (*CONTENT, "deleted", "author", "origin")

    recording = models.ForeignKey(Recording, models.CASCADE, related_name="labels")
    start_s = models.FloatField("from (s)")
    end_s = models.FloatField("to (s)")
    verdict = models.CharField(max_length=10, choices=Verdict.choices)
    channels = models.JSONField(default=list, blank=True, help_text="None means all of them.")
    source_bus = models.CharField(max_length=100, blank=True)
    frequency_hz = models.FloatField(
        "frequency (Hz)", null=True, blank=True, validators=[MinValueValidator(1e-6), MaxValueValidator(1e6)]
    )
    note = models.TextField(max_length=2000, blank=True)
    # A name rather than an account: it outlives the account, and travels with an export.
    author = models.CharField(max_length=150, editable=False)
    origin = models.CharField(max_length=10, choices=Origin.choices, default=Origin.PERSON, editable=False)
    imported = models.BooleanField(default=False, editable=False)
    version = models.PositiveIntegerField(default=1, editable=False)
    # A deleted label stays, for its history and for undo.
    deleted = models.BooleanField(default=False, editable=False)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["recording_id", "start_s", "pk"]

    def __str__(self) -> str:
        return f"the label {self.shown('verdict')} from {seconds(self.start_s)} to {seconds(self.end_s)} s"

    @property
    def content(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.CONTENT}

    @property
    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.STATE}

    def state_at(self, version: int) -> dict[str, Any]:
        state = self.state
        for change in self.history.all() if version < self.version else ():
            state |= change.before if change.version > max(version, 1) else {}
        return state

    @classmethod
    def title_of(cls, name: str) -> str:
        return {"start_s": "start", "end_s": "end", "frequency_hz": "frequency"}.get(name, name.replace("_", " "))

    def shown(self, name: str) -> str:
        """One field's value, for a message."""
        value = getattr(self, name)
        if value in (None, "", []):
            return "nothing"
        if name.endswith(("_s", "_hz")):
            return f"{value:g} Hz" if name == "frequency_hz" else f"{seconds(value)} s"
        texts = {"verdict": self.get_verdict_display().lower(), "channels": ", ".join(self.channels)}
        return f"“{texts.get(name, value)}”"

    def shares_frequency(self, other_hz: float | None) -> bool:
        """Also where either gives none."""
        return not (self.frequency_hz and other_hz) or math.isclose(self.frequency_hz, other_hz, rel_tol=SAME_FREQUENCY)

    def overlaps(self, other: "Label | Event") -> bool:
        """In time and in frequency: two oscillations can run at once."""
        return self.shares_frequency(other.frequency_hz) and self.start_s < other.end_s and other.start_s < self.end_s

    def contradicts(self, other: "Label") -> bool:
        share_channels = not (self.channels and other.channels) or bool({*self.channels} & {*other.channels})
        return self.verdict != other.verdict and share_channels and self.overlaps(other)


class LabelChange(models.Model):
    """One step in a label's history: the fields that changed, as they were and as they became."""

    project_path: ClassVar[str] = "label__recording__project"

    label = models.ForeignKey(Label, models.CASCADE, related_name="history")
    version = models.PositiveIntegerField()
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
    before = models.JSONField()
    after = models.JSONField()
    # Changes made by one action are undone together. Null once undone, and for an undo itself.
    batch = models.UUIDField(null=True, db_index=True)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]
        constraints = [models.UniqueConstraint(fields=["label", "version"], name="one_change_per_version")]

    @property
    def action(self) -> str:
        if self.version == 1:
            return "imported" if self.label.imported else "created"
        if "deleted" in self.after:
            return "deleted" if self.after["deleted"] else "restored"
        return "edited"

    @property
    def differences(self) -> list[tuple[str, str, str]]:
        """Each field's title, and its value before and after."""
        before, after = (Label(**state) for state in (self.before, self.after))
        return [
            (Label.title_of(name), before.shown(name), after.shown(name))
            for name in Label.CONTENT
            if name in self.after and (self.after[name] not in (None, "", []) or name in self.before)
        ]
