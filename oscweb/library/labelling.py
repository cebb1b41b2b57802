"""Every change to a label goes through here, so that each has a history, can be undone and overwrites nobody."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from uuid import UUID, uuid4

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, Prefetch, QuerySet

from engine.errors import InputError
from oscweb.accounts.models import User
from oscweb.library.models import Event, Label, LabelChange, Recording
from oscweb.library.models.recordings import RecordingQuerySet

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


def new_label(recording: Recording, user: User | None, **fields: Any) -> Label:
    """Checked, but not yet saved. With no user the label is the simulator's."""
    credit = {"author": user.username} if user else {"author": SIMULATOR, "origin": Label.Origin.SIMULATOR}
    label = Label(recording=recording, **(credit | fields))
    _clean(label)
    return label


def _identity(label: Label) -> tuple[object, ...]:
    return label.recording_id, label.author, *(label.content | {"channels": tuple(label.channels)}).values()


@transaction.atomic
def save_new(labels: Sequence[Label], user: User | None) -> list[Label]:
    """As one action to undo. A label that is there already is returned and not repeated."""
    present = Label.objects.filter(recording__in={label.recording_id for label in labels}, deleted=False)
    known = {_identity(label): label for label in present}
    kept = [known.setdefault(_identity(label), label) for label in labels]
    batch = uuid4()
    LabelChange.objects.bulk_create(
        LabelChange(label=label, version=1, user=user, before={"deleted": True}, after=label.content, batch=batch)
        for label in Label.objects.bulk_create(label for label in known.values() if label.pk is None)
    )
    return kept


def add_label(recording: Recording, user: User | None, **fields: Any) -> Label:
    return save_new([new_label(recording, user, **fields)], user)[0]


def _label_on(event: Event, user: User, verdict: str | None) -> Label:
    origin = Label.Origin.PERSON if verdict else Label.Origin.SUGGESTION
    return new_label(event.recording, user, origin=origin, verdict=verdict or event.verdict, **event.as_label())


def label_event(event: Event, user: User, verdict: str | None = None) -> Label:
    """Accept the model's suggestion or, given another verdict, correct it."""
    if verdict is None and event.verdict not in Label.Verdict:
        raise InputError("The model could not decide on this event: choose forced, natural or no oscillation.")
    return save_new([_label_on(event, user, verdict)], user)[0]


def label_recordings(recordings: Iterable[Recording], user: User, verdict: str | None) -> list[Label]:
    """Label each one's strongest event, or all of it where it has none; with no verdict, accept the suggestion.

    Recordings that have a label already are left alone, as are suggestions that are inconclusive.
    """
    waiting = Recording.objects.filter(pk__in=[recording.pk for recording in recordings]).unlabelled().order_by("pk")
    strongest = Prefetch("events", Event.objects.filter(rank=0).defer("sources"), to_attr="strongest")
    labels = []
    for recording in waiting.prefetch_related(strongest):
        event = next(iter(recording.strongest), None)
        if event and verdict != Label.Verdict.NONE:
            if verdict or event.verdict in Label.Verdict:
                labels.append(_label_on(event, user, verdict))
        elif verdict:
            labels.append(new_label(recording, user, verdict=verdict, start_s=recording.start_s, end_s=recording.end_s))
    return save_new(labels, user)


def _locked() -> QuerySet[Label]:
    return Label.objects.select_for_update(of=["self"]).select_related("recording")


def _state(label: Label) -> dict[str, Any]:
    return label.content | {"deleted": label.deleted}


def _apply(edits: Mapping[Label, dict[str, Any]], user: User | None, batch: UUID | None) -> None:
    """Give each of the locked labels its new values, and note what changed."""
    changes = []
    for label, values in edits.items():
        was = _state(label)
        for name, value in values.items():
            setattr(label, name, value)
        if not label.deleted:
            _clean(label)
        if after := {name: value for name, value in _state(label).items() if value != was[name]}:
            label.version += 1
            before = {name: was[name] for name in after}
            changes.append(
                LabelChange(label=label, version=label.version, user=user, before=before, after=after, batch=batch)
            )
    # An upsert, since `bulk_update` takes ten times as long.
    Label.objects.bulk_create(
        [change.label for change in changes],
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=[*Label.CONTENT, "deleted", "version"],
    )
    LabelChange.objects.bulk_create(changes)


@transaction.atomic
def change_label(label: Label, user: User, version: int, **values: Any) -> Label:
    """Merge an edit made from `version`: what others have changed since is kept, unless both changed one field."""
    label = _locked().get(pk=label.pk)
    now = _state(label)
    base = dict(now)
    for change in label.history.filter(version__gt=max(version, 1)):
        base |= change.before
    mine = {name: value for name, value in values.items() if value != base[name]}
    theirs = {name for name in now if now[name] != base[name]}
    both_changed = any(name in theirs and value != now[name] for name, value in mine.items())
    deletes_their_edit = theirs and mine.get("deleted") and not label.deleted
    edits_their_deletion = "deleted" in theirs and "deleted" not in mine
    if both_changed or deletes_their_edit or edits_their_deletion:
        raise EditConflict(label, now | mine)
    _apply({label: mine}, user, uuid4())
    return label


def undo(user: User, recordings: QuerySet[Recording]) -> list[Label]:
    """Take back the user's latest action on these recordings' labels, except where others have built on it."""
    undoable = LabelChange.objects.filter(batch__isnull=False, label__recording__in=recordings)
    with transaction.atomic():
        if (latest := undoable.filter(user=user).first()) is None:
            raise InputError("There is nothing of yours to undo.")
        action = undoable.filter(batch=latest.batch)
        labels = list(_locked().filter(pk__in=action.values("label")))
        changes = {change.label_id: change for change in action}
        for later in undoable.filter(label__in=action.values("label"), pk__gt=latest.pk).exclude(user=user):
            changes.pop(later.label_id, None)
        edits = {label: changes[label.pk].before for label in labels if label.pk in changes}
        _apply(edits, user, None)
        # Also when nothing could be undone, so that the next undo reaches the action before it.
        action.update(batch=None)
    if not edits:
        raise EditConflict(latest.label, {})
    return list(edits)


def keep_on_samples(before: Recording, after: Recording, user: User | None) -> None:
    """When a recording is read again at another rate, its labels move with the samples that they were put on."""
    if before.samples != after.samples or (before.start_s, before.end_s) == (after.start_s, after.end_s):
        return
    stretch = after.duration_s / before.duration_s

    def moved(label: Label) -> dict[str, Any]:
        span = {end: after.start_s + stretch * (getattr(label, end) - before.start_s) for end in ("start_s", "end_s")}
        return span | {"frequency_hz": label.frequency_hz and label.frequency_hz / stretch}

    _apply({label: moved(label) for label in _locked().filter(recording=after)}, user, None)
    # Undoing an earlier change would bring back times on the old axis.
    LabelChange.objects.filter(label__recording=after).update(batch=None)


def disputed(labels: Iterable[Label]) -> set[int]:
    """The ids of those labels of one recording that another contradicts."""
    found: set[int] = set()
    still_open: list[Label] = []
    for label in sorted(labels, key=lambda label: label.start_s):
        still_open = [other for other in still_open if other.end_s > label.start_s]
        for other in filter(label.contradicts, still_open):
            found |= {label.pk, other.pk}
        still_open.append(label)
    return found


def next_unlabelled(recordings: RecordingQuerySet, after: Recording | None) -> int | None:
    """The id of the least certain one that follows `after`, so that those which were skipped come round last."""
    order = list(recordings.order_by(F("certainty").asc(nulls_last=True), "pk").values_list("pk", flat=True))
    waiting = set(recordings.unlabelled().values_list("pk", flat=True))
    start = order.index(after.pk) + 1 if after and after.pk in order else 0
    return next((pk for pk in order[start:] + order[:start] if pk in waiting), None)
