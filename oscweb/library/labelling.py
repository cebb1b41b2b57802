"""Every change to a label goes through here, so that each has a history, can be undone and overwrites nobody."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any
from uuid import UUID, uuid4

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, Prefetch, QuerySet

from engine.errors import InputError
from oscweb.accounts.models import User
from oscweb.charts.wording import listed
from oscweb.library.models import Event, Label, LabelChange, Recording
from oscweb.library.models.recordings import RecordingQuerySet
from oscweb.long_writes import in_turns

SIMULATOR = "simulator"
LABELS_AT_ONCE = 500


class EditConflict(InputError):
    """Someone else changed the same thing first. `mine` is the caller's edit, which was not stored."""

    def __init__(self, label: Label, theirs: Collection[str], mine: dict[str, Any]) -> None:
        latest = label.history.select_related("user").latest("version")
        values = [f"the {Label.title_of(name)} to {label.shown(name)}" for name in Label.CONTENT if name in theirs]
        what = f"set {listed(values)}" if values and not label.deleted else f"{latest.action} this label"
        super().__init__(f"{latest.user or 'Someone'} {what} in the meantime.")
        self.label, self.mine = label, mine


def clean(label: Label) -> None:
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


def check_frequency(recording: Recording, frequency_hz: float | None) -> None:
    """For one that a person gives. Those that are stored, or come in an exported dataset, must still open."""
    if frequency_hz and frequency_hz > recording.rate_hz / 2:
        raise InputError(
            f"A frequency of {frequency_hz:g} Hz cannot be in this recording: "
            f"the highest is {recording.rate_hz / 2:g} Hz, half its sample rate."
        )


def new_label(recording: Recording, user: User | None, **fields: Any) -> Label:
    """Checked, but not yet saved. With no user the label is the simulator's."""
    credit = {"author": user.username} if user else {"author": SIMULATOR, "origin": Label.Origin.SIMULATOR}
    label = Label(recording=recording, **(credit | fields))
    clean(label)
    return label


def identity(label: Label) -> tuple[object, ...]:
    """The same for a label and its repeat."""
    return label.recording_id, label.author, *(label.content | {"channels": tuple(label.channels)}).values()


def save_new(labels: Sequence[Label], user: User | None, batch: UUID | None = None) -> list[Label]:
    """As one action to undo. A label that is there already is returned and not repeated."""
    batch = batch or uuid4()
    return [label for part in in_turns(labels, LABELS_AT_ONCE) for label in _insert(part, user, batch)]


@transaction.atomic
def _insert(labels: Sequence[Label], user: User | None, batch: UUID) -> list[Label]:
    recordings, starts_s = {label.recording_id for label in labels}, {label.start_s for label in labels}
    present = Label.objects.filter(recording__in=recordings, start_s__in=starts_s, deleted=False)
    known = {identity(label): label for label in present}
    kept = [known.setdefault(identity(label), label) for label in labels]
    LabelChange.objects.bulk_create(
        LabelChange(label=label, version=1, user=user, before={"deleted": True}, after=label.content, batch=batch)
        for label in Label.objects.bulk_create(label for label in known.values() if label.pk is None)
    )
    return kept


def add_label(recording: Recording, user: User | None, **fields: Any) -> Label:
    check_frequency(recording, fields.get("frequency_hz"))
    return save_new([new_label(recording, user, **fields)], user)[0]


def _label_on(event: Event, user: User, verdict: str | None, **details: Any) -> Label:
    label = new_label(event.recording, user, verdict=verdict or event.verdict, **event.as_label() | details)
    if not verdict and label.overlaps(event):
        label.origin = Label.Origin.SUGGESTION
    return label


def label_event(event: Event, user: User, verdict: str | None = None, **details: Any) -> Label:
    """Accept the model's suggestion or, given another verdict, correct it. `details` replace what it suggests."""
    if verdict is None and event.verdict not in Label.Verdict:
        raise InputError("The model could not decide on this event: choose forced, natural or no oscillation.")
    check_frequency(event.recording, details.get("frequency_hz"))
    return save_new([_label_on(event, user, verdict, **details)], user)[0]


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


def locked() -> QuerySet[Label]:
    return Label.objects.select_for_update(of=["self"]).select_related("recording")


def apply(edits: Mapping[Label, dict[str, Any]], user: User | None, batch: UUID | None) -> None:
    """Give each of the locked labels its new values, and note what changed. Without a batch it cannot be undone."""
    changes = []
    for label, values in edits.items():
        was = label.state
        for name, value in values.items():
            setattr(label, name, value)
        if user and batch and label.verdict != was["verdict"] and label.origin != Label.Origin.PERSON:
            # The verdict is no longer the model's, or the simulator's.
            label.origin, label.author = Label.Origin.PERSON, user.username
        if not label.deleted:
            clean(label)
        if after := {name: value for name, value in label.state.items() if value != was[name]}:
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
        update_fields=[*Label.STATE, "version"],
    )
    LabelChange.objects.bulk_create(changes)


def merged(label: Label, version: int, values: Mapping[str, Any], meant: Collection[str] = ()) -> dict[str, Any]:
    """What an edit made from `version` changes. What others have changed since is kept, unless both changed one field.

    Values that are as they were at that version are no part of the edit, except those named in `meant`.
    """
    now, base = label.state, label.state_at(version)
    mine = {name: value for name, value in values.items() if value != base[name] or name in meant}
    theirs = {name for name in now if now[name] != base[name]}
    both_changed = any(name in theirs and value != now[name] for name, value in mine.items())
    deletes_their_edit = theirs and mine.get("deleted") and not label.deleted
    edits_their_deletion = "deleted" in theirs and "deleted" not in mine
    if both_changed or deletes_their_edit or edits_their_deletion:
        raise EditConflict(label, theirs, mine)
    check_frequency(label.recording, mine.get("frequency_hz"))
    return {name: value for name, value in mine.items() if value != now[name]}


@transaction.atomic
def change_label(label: Label, user: User, version: int, meant: Collection[str] = (), **values: Any) -> Label:
    """Store an edit, as `merged` takes it."""
    label = locked().get(pk=label.pk)
    apply({label: merged(label, version, values, meant)}, user, uuid4())
    return label


def move_labels(recording: Recording, moved: Callable[[Label], dict[str, Any]], user: User | None) -> None:
    """Puts every label where `moved` says, when the recording's time axis has changed."""
    apply({label: moved(label) for label in locked().filter(recording=recording)}, user, None)
    # Undoing an earlier change would bring back times on the old axis.
    LabelChange.objects.filter(label__recording=recording).update(batch=None)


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
