"""Every change to a label goes through here, so that each has a history, can be undone and overwrites nobody."""

import math
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID, uuid4

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, QuerySet

from engine.errors import InputError
from oscweb.accounts.models import User
from oscweb.library.models import Event, Label, LabelChange, Recording

SIMULATOR = "simulator"


class EditConflict(InputError):
    """Someone else changed the same thing first. `merged` is the caller's edit on top of theirs."""

    def __init__(self, label: Label, merged: dict[str, Any]) -> None:
        latest = label.history.select_related("user").latest("version")
        super().__init__(f"{latest.user or 'Someone'} {latest.action} this label in the meantime.")
        self.label, self.merged = label, merged


def _clean(label: Label) -> None:
    recording = label.recording
    try:
        label.clean_fields(exclude=["recording"])
    except ValidationError as error:
        raise InputError("; ".join(f"{name}: {texts[0]}" for name, texts in error.message_dict.items())) from None
    if not all(map(math.isfinite, [label.start_s, label.end_s, label.frequency_hz or 0])):
        raise InputError("A label's times and frequency must be finite numbers.")
    label.start_s, label.end_s = max(label.start_s, recording.start_s), min(label.end_s, recording.end_s)
    if label.start_s >= label.end_s:
        raise InputError(
            f"A label must end after it starts, and lie within {recording.start_s:g} s to {recording.end_s:g} s."
        )
    if label.channels:
        recording.channel_numbers(label.channels)


@transaction.atomic
def add_label(recording: Recording, user: User | None, *, batch: UUID | None = None, **fields: Any) -> Label:
    """With no user the label is the simulator's. One that is there already is returned and not repeated."""
    credit = {"author": user.username} if user else {"author": SIMULATOR, "origin": Label.Origin.SIMULATOR}
    label = Label(recording=recording, **(credit | fields))
    _clean(label)
    for other in recording.labels.filter(deleted=False, start_s=label.start_s, author=label.author):
        if other.content == label.content:
            return other
    label.save()
    label.history.create(version=1, user=user, before={"deleted": True}, after=label.content, batch=batch or uuid4())
    return label


def label_event(event: Event, user: User, verdict: str | None = None, batch: UUID | None = None) -> Label:
    """Accept the model's suggestion or, given another verdict, correct it."""
    if verdict is None and event.verdict not in Label.Verdict:
        raise InputError("The model could not decide on this event: choose forced, natural or no oscillation.")
    return add_label(
        event.recording,
        user,
        batch=batch,
        origin=Label.Origin.PERSON if verdict else Label.Origin.SUGGESTION,
        start_s=event.start_s,
        end_s=event.end_s,
        verdict=verdict or event.verdict,
        frequency_hz=event.frequency_hz,
    )


@transaction.atomic
def label_recordings(recordings: Iterable[Recording], user: User, verdict: str | None) -> list[Label]:
    """Label each one's strongest event, or all of it where it has none; with no verdict, accept the suggestion.

    Recordings that have a label already are left alone, as are suggestions that are inconclusive.
    """
    batch, labels = uuid4(), []
    for recording in recordings:
        if recording.labels.filter(deleted=False).exists():
            continue
        event = recording.events.first()
        if event and verdict != Label.Verdict.NONE:
            if verdict or event.verdict in Label.Verdict:
                labels.append(label_event(event, user, verdict, batch))
        elif verdict:
            span: dict[str, Any] = {"start_s": recording.start_s, "end_s": recording.end_s}
            labels.append(add_label(recording, user, batch=batch, verdict=verdict, **span))
    return labels


def _locked(label: Label) -> Label:
    return Label.objects.select_for_update().get(pk=label.pk)


def _state(label: Label) -> dict[str, Any]:
    return label.content | {"deleted": label.deleted}


def _apply(label: Label, user: User | None, values: dict[str, Any], batch: UUID | None) -> Label:
    before = _state(label)
    for name, value in values.items():
        setattr(label, name, value)
    if not label.deleted:
        _clean(label)
    after = {name: value for name, value in _state(label).items() if value != before[name]}
    if after:
        label.version += 1
        label.save()
        changed_from = {name: before[name] for name in after}
        label.history.create(version=label.version, user=user, before=changed_from, after=after, batch=batch)
    return label


@transaction.atomic
def change_label(label: Label, user: User, version: int, **values: Any) -> Label:
    """Merge an edit made from `version`: what others have changed since is kept, unless both changed one field."""
    label = _locked(label)
    now = _state(label)
    base = dict(now)
    for change in label.history.filter(version__gt=max(version, 1)):
        base |= change.before
    mine = {name: value for name, value in values.items() if value != base[name]}
    theirs = {name for name in now if now[name] != base[name]}
    clash = any(name in theirs and value != now[name] for name, value in mine.items())
    if (
        clash
        or (theirs and mine.get("deleted") and not label.deleted)
        or ("deleted" in theirs and "deleted" not in mine)
    ):
        raise EditConflict(label, now | mine)
    return _apply(label, user, mine, uuid4())


def undo(user: User, recordings: QuerySet[Recording]) -> list[Label]:
    """Take back the user's latest action on these recordings' labels, except where others have built on it."""
    own = LabelChange.objects.filter(user=user, batch__isnull=False, label__recording__in=recordings)
    labels = []
    with transaction.atomic():
        if (latest := own.first()) is None:
            raise InputError("There is nothing of yours to undo.")
        for change in own.filter(batch=latest.batch).select_related("label"):
            label = _locked(change.label)
            if not label.history.filter(version__gt=change.version, batch__isnull=False).exclude(user=user).exists():
                labels.append(_apply(label, user, change.before, None))
        # Also when nothing could be undone, so that the next undo reaches the action before it.
        own.filter(batch=latest.batch).update(batch=None)
    if not labels:
        raise EditConflict(latest.label, {})
    return labels


def keep_on_samples(before: Recording, after: Recording, user: User | None) -> None:
    """When a recording is read again at another rate, its labels move with the samples that they were put on."""
    if before.samples != after.samples or (before.start_s, before.end_s) == (after.start_s, after.end_s):
        return
    stretch = after.duration_s / before.duration_s
    for label in after.labels.select_for_update():
        moved = {end: after.start_s + stretch * (getattr(label, end) - before.start_s) for end in ("start_s", "end_s")}
        _apply(label, user, moved | {"frequency_hz": label.frequency_hz and label.frequency_hz / stretch}, None)
    # Undoing an earlier change would bring back times on the old axis.
    LabelChange.objects.filter(label__recording=after).update(batch=None)


def disputed(labels: Sequence[Label]) -> set[int]:
    """The ids of those labels of one recording that another contradicts."""
    return {label.pk for label in labels if any(map(label.contradicts, labels))}


def unlabelled(recordings: QuerySet[Recording]) -> QuerySet[Recording]:
    return recordings.exclude(pk__in=Label.objects.filter(deleted=False).values("recording"))


def next_unlabelled(recordings: QuerySet[Recording], after: Recording | None) -> int | None:
    """The id of the least certain one that follows `after`, so that those which were skipped come round last."""
    order = list(recordings.order_by(F("certainty").asc(nulls_last=True), "pk").values_list("pk", flat=True))
    waiting = set(unlabelled(recordings).values_list("pk", flat=True))
    start = order.index(after.pk) + 1 if after and after.pk in order else 0
    return next((pk for pk in order[start:] + order[:start] if pk in waiting), None)
