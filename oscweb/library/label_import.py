"""Importing a file of labels: each row makes a label, or updates the one that it stands for."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import prefetch_related_objects

from engine.errors import InputError
from oscweb.accounts.models import Project, User
from oscweb.library import labelling
from oscweb.library.label_files import Key, LabelRow
from oscweb.library.label_reading import parse_row, read_rows, unknown_columns
from oscweb.library.models import Label, Recording
from oscweb.long_writes import in_turns
from oscweb.spreadsheets import as_resaved

MAX_FILE_BYTES = 32 * 2**20
OUTCOMES = ("new", "changed", "unchanged")
# Spreadsheets save as few as ten significant digits.
SAME_NUMBER = 1e-9


@dataclass(frozen=True)
class Imported:
    # For each row.
    labels: list[Label]
    outcomes: list[str]
    ignored_columns: list[str]


@dataclass
class _Entry:
    """A row, and what is to be done with it."""

    place: str
    row: LabelRow
    key: Key | None
    recording: Recording
    # The stored label that it stands for, and what it changes in that.
    label: Label | None = None
    edit: dict[str, Any] = field(default_factory=dict)

    def differences(self, state: dict[str, Any]) -> dict[str, Any]:
        given = {name: getattr(self.row, name) for name in Label.CONTENT if name in self.row.model_fields_set}
        return {name: value for name, value in given.items() if not _same(value, state[name])}


def _same(given: Any, stored: Any) -> bool:
    """Apart from what a spreadsheet does to a cell that nobody touched."""
    if isinstance(given, float) and isinstance(stored, float):
        return math.isclose(given, stored, rel_tol=SAME_NUMBER, abs_tol=SAME_NUMBER)
    if isinstance(given, str):
        stored = stored.replace("\r\n", "\n")
        # Saved as Windows-1252, a character that this lacks becomes a question mark.
        return as_resaved(given) in (as_resaved(stored), stored.encode("cp1252", "replace").decode("cp1252").strip())
    return bool(given == stored)


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


class _Recordings:
    def __init__(self, project: Project) -> None:
        self.by_digest = {recording.digest: recording for recording in project.recording_set.all()}
        self.by_id = {recording.pk: recording for recording in self.by_digest.values()}
        self.homes = {Key.home_of(recording) for recording in self.by_id.values()}
        self.by_name = defaultdict(list)
        for recording in self.by_id.values():
            self.by_name[recording.name.strip()].append(recording)

    def of(self, row: LabelRow, key: Key | None) -> Recording:
        """The one that was exported, however it is called now, unless the row has been given another's name."""
        exported, named = self.by_digest.get(row.recording_digest), self.by_name[row.recording]
        renamed_in_file = Key.name_of(row.recording) != key.name if key and row.recording else bool(named)
        if exported and (exported in named or not renamed_in_file):
            return exported
        if len(named) != 1:
            raise InputError(f"{'several recordings are' if named else 'no recording is'} called {row.recording!r}")
        return named[0]


def _match_by_key(entries: list[_Entry], stored: dict[int, Label], homes: set[str]) -> None:
    """Of an exported row and its copies, the one most like the label stands for it."""
    copies = defaultdict(list)
    for entry in entries:
        if entry.key and entry.key.home in homes and (label := stored.get(entry.key.label)):
            copies[label, entry.key.version].append(entry)
    for changed_since in in_turns((label for label, version in copies if version < label.version), 10_000):
        prefetch_related_objects(changed_since, "history")
    for (label, version), rows in copies.items():
        base = label.state_at(version)
        own = [(entry.differences(base), entry) for entry in rows if entry.recording == label.recording]
        # A row that keeps the span is the original, whatever else was corrected in it.
        for edit, entry in sorted(own, key=lambda pair: (len(pair[0].keys() & {"start_s", "end_s"}), len(pair[0])))[:1]:
            entry.label = label
            with _blaming(entry.place):
                entry.edit = edit | {"deleted": False} if label.deleted else labelling.merged(label, version, edit)
        for entry in rows:
            if not entry.label:
                entry.row = entry.row.model_copy(update={"author": "", "origin": "person"})


def _match_by_span(entries: list[_Entry], stored: dict[int, Label], user: User) -> None:
    """Without a key, a row stands for its author's label on the same span, channels and oscillation."""
    taken, by_span = {entry.label for entry in entries}, defaultdict(list)

    def place(recording: Recording, label: Label | LabelRow) -> tuple[object, ...]:
        span = max(label.start_s, recording.start_s), min(label.end_s, recording.end_s)
        return recording.pk, label.author or user.username, *(f"{time_s:.9g}" for time_s in span)

    for label in stored.values():
        if not label.deleted and label not in taken:
            by_span[place(label.recording, label)].append(label)
    # Rows that change nothing find their labels first.
    for may_differ in (False, True):
        for entry in (entry for entry in entries if not entry.label):
            for label in (candidates := by_span[place(entry.recording, entry.row)]):
                edit = entry.differences(label.state)
                edit = {name: value for name, value in edit.items() if name not in ("start_s", "end_s")}
                if not edit or (
                    may_differ and "channels" not in edit and label.shares_frequency(entry.row.frequency_hz)
                ):
                    entry.label, entry.edit = label, edit
                    candidates.remove(label)
                    break


def _checked(entry: _Entry, user: User) -> Label:
    """The label as it will be."""
    with _blaming(entry.place):
        if not entry.label:
            labelling.check_frequency(entry.recording, entry.row.frequency_hz)
            return entry.row.on(entry.recording, user)
        if entry.edit:
            labelling.check_frequency(entry.recording, entry.edit.get("frequency_hz"))
            labelling.clean(Label(recording=entry.recording, **entry.label.state | entry.edit))
        return entry.label


def _store(entries: list[_Entry], labels: list[Label], user: User) -> list[Label]:
    """As one action to undo."""
    batch, edited = uuid4(), dict[int, Label]()
    edits = [(entry.label.pk, entry.edit) for entry in entries if entry.label and entry.edit]
    for part in in_turns(edits, labelling.LABELS_AT_ONCE):
        with transaction.atomic():
            found = labelling.locked().in_bulk([pk for pk, _ in part])
            labelling.apply({found[pk]: edit for pk, edit in part if pk in found}, user, batch)
        edited |= found
    made = iter(labelling.save_new([label for label in labels if label.pk is None], user, batch))
    return [edited.get(entry.label.pk, entry.label) if entry.label else next(made) for entry in entries]


def import_labels(project: Project, user: User, file: UploadedFile) -> Imported:
    """All of the file's labels or, if one is wrong, none."""
    with _blaming(str(file.name)):
        if (file.size or 0) > MAX_FILE_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
        rows = read_rows(file.read())
    recordings, entries = _Recordings(project), []
    for place, values in rows:
        with _blaming(place := f"{file.name}, {place}"):
            row = parse_row(values)
            key = Key.parse(row.key)
            entries.append(_Entry(place, row, key, recordings.of(row, key)))
    stored = Label.objects.filter(recording__project=project).in_bulk()
    for label in stored.values():
        label.recording = recordings.by_id.get(label.recording_id) or label.recording
    _match_by_key(entries, stored, recordings.homes)
    _match_by_span(entries, stored, user)
    checked = [_checked(entry, user) for entry in entries]
    labels = _store(entries, checked, user)
    return Imported(labels, list(map(_outcome, entries, checked, labels)), unknown_columns(rows))


def _outcome(entry: _Entry, checked: Label, kept: Label) -> str:
    if entry.label is None:
        return "new" if kept is checked else "unchanged"
    return "new" if entry.label.deleted else "changed" if entry.edit else "unchanged"
