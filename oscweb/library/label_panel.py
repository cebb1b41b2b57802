"""The labelling page's form, and what each of its buttons does."""

from typing import Any, Self

from django import forms

from engine.errors import InputError
from oscweb.accounts.models import User
from oscweb.library import labelling
from oscweb.library.ids import picked
from oscweb.library.label_undo import last_action
from oscweb.library.models import Event, Label, Recording
from oscweb.typed_numbers import form_field

SPAN = ("start_s", "end_s")
# The label to keep in hand, and a few words on what was done.
Done = tuple[Label | None, str]


class LabelForm(forms.ModelForm):
    """The label in hand, with the version that it was read at, or the suggestion in hand."""

    label = forms.IntegerField(widget=forms.HiddenInput, required=False)
    version = forms.IntegerField(widget=forms.HiddenInput, required=False, min_value=1, max_value=2**31 - 1)
    event = forms.IntegerField(widget=forms.HiddenInput, required=False)
    # One that was pressed, in a save that failed. Otherwise a verdict comes only from its button.
    unsaved_verdict = forms.ChoiceField(choices=Label.Verdict.choices, required=False, widget=forms.HiddenInput)
    channel_lines = forms.CharField(
        label="Channels", required=False, widget=forms.Textarea({"rows": 1, "placeholder": "All; or one on each line"})
    )
    field_order = [*SPAN, "source_bus", "frequency_hz", "channel_lines", "note"]

    class Meta:
        model = Label
        fields = [*SPAN, "source_bus", "frequency_hz", "note"]
        widgets = {"note": forms.Textarea({"rows": 1})}
        formfield_callback = form_field

    @classmethod
    def holding(cls, recording: Recording, chosen: Label | Event | None, **unsaved: Any) -> Self:
        if isinstance(chosen, Label):
            content = chosen.content | unsaved
            own = {"label": chosen.pk, "version": chosen.version, "channel_lines": "\n".join(content["channels"])}
            return cls(initial=content | own | {"unsaved_verdict": unsaved.get("verdict")})
        if chosen:
            return cls(initial=chosen.as_label() | {"event": chosen.pk})
        return cls(initial={"start_s": recording.start_s, "end_s": recording.end_s})

    def clean_note(self) -> str:
        # Browsers send line ends as CRLF, which would count as an edit.
        return self.cleaned_data["note"].replace("\r\n", "\n")

    def content(self) -> dict[str, Any]:
        """With a verdict only if one was pressed."""
        if not self.is_valid():
            raise InputError(" ".join(f"{self[name].label}: {errors[0]}" for name, errors in self.errors.items()))
        given = self.cleaned_data | {"channels": list(filter(None, self.cleaned_data["channel_lines"].splitlines()))}
        given |= {"verdict": given["unsaved_verdict"]} if given["unsaved_verdict"] else {}
        return {name: given[name] for name in Label.CONTENT if name in given}


def open_suggestion(recording: Recording) -> Event | None:
    """The strongest that has no label yet."""
    labels = list(recording.present_labels)
    return next((event for event in recording.events.all() if not any(label.overlaps(event) for label in labels)), None)


class Panel:
    """What a person has in hand on one recording, as the page sent it."""

    def __init__(self, recording: Recording, user: User, sent: dict[str, str]) -> None:
        self.recording, self.user = recording, user
        self.sent = sent | ({"unsaved_verdict": sent["verdict"]} if "verdict" in sent else {})
        self.form = LabelForm(self.sent)
        self.label: Label | None = picked(recording.labels, sent.get("label"))

    def act(self) -> Done:
        """Do what was pressed."""
        actions = {"accept": self._accept, "delete": self._delete, "undo": self._undo, "leave": self._leave}
        return actions.get(self.sent.get("action", ""), self._save)()

    def _change(self, label: Label, **values: Any) -> Label:
        self.form.is_valid()
        version = self.form.cleaned_data.get("version") or 0
        return labelling.change_label(label, self.user, version, meant=["verdict"], **values)

    def _save(self) -> Done:
        content = self.form.content()
        if self.label:
            return self._saved(self._change(self.label, deleted=False, **content), "Label saved.")
        if "verdict" not in content:
            raise InputError("Not saved yet: choose forced, natural or no oscillation.")
        return self._saved(labelling.add_label(self.recording, self.user, **content), "Label saved.")

    def _saved(self, label: Label, words: str) -> Done:
        if other := next(filter(label.contradicts, self.recording.present_labels), None):
            words += f" It disagrees with {other}, by {other.author}, so both are disputed."
        return label, words

    def _accept(self) -> Done:
        details = self.form.content() if self.sent.keys() >= set(SPAN) else {}
        if self.label:
            # They are the label's, and the suggestion is the next one.
            self.label = self._change(self.label, deleted=False, **details)
            self.sent |= {"version": str(self.label.version), "unsaved_verdict": ""}
            details = {}
        details.pop("verdict", None)
        event = self._suggestion_for(details)
        if details and not details["frequency_hz"] and Label(**details).overlaps(event):
            del details["frequency_hz"]
        return self._saved(labelling.label_event(event, self.user, **details), f"Suggestion accepted: {event.verdict}.")

    def _suggestion_for(self, details: dict[str, Any]) -> Event:
        """The one in hand, or else the one under the marked span, or else the next."""
        if self.sent.get("event"):
            if event := picked(self.recording.events, self.sent["event"]):
                return event
            self.sent["event"] = ""
            raise InputError("Not saved: the recording has been diagnosed again. Its new suggestions are below.")
        under = filter(Label(**details).overlaps, self.recording.events.all()) if details else iter(())
        if event := next(under, None) or open_suggestion(self.recording):
            return event
        raise InputError("No suggestion is left to accept.")

    def _delete(self) -> Done:
        if not self.label:
            raise InputError("No label is in hand to delete.")
        self._change(self.label, deleted=True)
        return None, "Label deleted. Undo brings it back."

    def _undo(self) -> Done:
        action = last_action(self.user, self.recording.project)
        if action.size > 1:
            # One key too many must not take back a whole import.
            raise InputError(f"Nothing was undone. The last is {action}: undo it under Recordings, in the Labels menu.")
        words, (label,) = f"Undid {action}.", action.undo()
        return label if label.recording == self.recording and not label.deleted else None, words

    def _leave(self) -> Done:
        action = last_action(self.user, self.recording.project)
        words = f"Left {action}."
        action.leave()
        return self.label, words
