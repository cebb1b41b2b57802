"""Taking back what a person last did to a project's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from django.db import transaction
from django.db.models import QuerySet

from engine.errors import InputError
from oscweb.accounts.models import Project, User
from oscweb.charts.wording import counted, listed
from oscweb.library.labelling import LABELS_AT_ONCE, apply, locked
from oscweb.library.models import Label, LabelChange
from oscweb.long_writes import in_turns


class BuiltOn(InputError):
    """Undoing would take a colleague's work with it."""


@dataclass(frozen=True)
class Action:
    """What one key press, one import or one bulk labelling changed."""

    user: User
    latest: LabelChange

    @property
    def changes(self) -> QuerySet[LabelChange]:
        return LabelChange.objects.filter(batch=self.latest.batch)

    @cached_property
    def size(self) -> int:
        return self.changes.count()

    def __str__(self) -> str:
        if self.size > 1:
            return f"your change to {counted(self.size, 'label')} at once"
        label, edited = self.latest.label, listed([title for title, _, _ in self.latest.differences])
        deeds = {"edited": f"change to the {edited}", "deleted": "deletion", "restored": "restoration"}
        return f"your {deeds.get(self.latest.action, 'creation')} of {label} on {label.recording}"

    def undo(self) -> list[Label]:
        """Returns the labels that were put back. Those on which a colleague has built are left as they are."""
        undone = [label for part in in_turns(list(self.changes), LABELS_AT_ONCE) for label in self._undo(part)]
        if not undone:
            last = self.latest.label.history.select_related("user").latest("version")
            raise BuiltOn(
                f"Nothing was undone. The last is {self}, which {last.user or 'someone'} has since {last.action}."
            )
        self.leave()
        return undone

    def leave(self) -> None:
        """Makes the action before this one the next to undo."""
        self.changes.update(batch=None)

    @transaction.atomic
    def _undo(self, changes: Sequence[LabelChange]) -> list[Label]:
        labels = locked().in_bulk([change.label_id for change in changes])
        later = LabelChange.objects.filter(label__in=labels, pk__gt=self.latest.pk, batch__isnull=False)
        edited_by_others = set(later.exclude(user=self.user).values_list("label", flat=True))
        edits = {}
        for change in changes:
            label, deletes = labels[change.label_id], change.before.get("deleted")
            as_left = label.state | {"deleted": False} | change.after == label.state
            if as_left and not (deletes and label.pk in edited_by_others):
                edits[label] = change.before
        apply(edits, self.user, None)
        return list(edits)


def find_last_action(user: User, project: Project) -> Action | None:
    own = LabelChange.objects.filter(user=user, batch__isnull=False, label__recording__project=project)
    return Action(user, latest) if (latest := own.select_related("label__recording").first()) else None


def last_action(user: User, project: Project) -> Action:
    if action := find_last_action(user, project):
        return action
    raise InputError("There is nothing of yours to undo.")
