from typing import Any

from django import forms

from oscweb.library.uploads import checked_options
from oscweb.monitoring import delivery, places
from oscweb.monitoring.models import Destination, Monitor, NamedMode, Scan
from oscweb.monitoring.places import passing
from oscweb.typed_numbers import form_field


class _ReadingForm(forms.ModelForm):
    """With what an archive's files most often leave unsaid. REST takes every reading option."""

    time_zone = forms.CharField(
        required=False, max_length=64, help_text="Of files whose times name none, such as Europe/Paris; else UTC."
    )
    date_order = forms.ChoiceField(
        required=False,
        choices=[("", "As the files show"), ("day-first", "Day first"), ("month-first", "Month first")],
        help_text="How to read a date such as 01/02/2025 in a file.",
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.initial = {**self.instance.options, **self.initial}

    def clean(self) -> None:
        given = self.instance.options | {name: self.cleaned_data.get(name) for name in ("time_zone", "date_order")}
        self.instance.options = passing(checked_options, {name: value for name, value in given.items() if value})


class ScanForm(_ReadingForm):
    class Meta:
        model = Scan
        fields = ["name", "folder", "grid"]
        help_texts = {"grid": "With one of the project's grids, sources that have no meter can be named."}

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        grid: Any = self.fields["grid"]
        grid.queryset, grid.empty_label = self.instance.project.grid_set.all(), "None"

    def clean_folder(self) -> str:
        return passing(places.checked_folder, self.cleaned_data["folder"])


class MonitorForm(_ReadingForm):
    class Meta:
        model = Monitor
        fields = ["name", "source", "silence_s", "retention_days"]

    def clean_source(self) -> str:
        source = self.cleaned_data["source"]
        return source if source == self.instance.source else passing(places.checked_source, source)


class DestinationForm(forms.ModelForm):
    class Meta:
        model = Destination
        fields = ["name", "url"]
        # Not sent back even when the form is refused, and not offered to a password manager as a login.
        widgets = {"url": forms.PasswordInput({"autocomplete": "new-password"})}
        help_texts = {"url": delivery.ADDRESS_HELP}

    def clean_url(self) -> str:
        self.instance.service = passing(delivery.service_name, self.cleaned_data["url"])
        return self.cleaned_data["url"]


class NamedModeForm(forms.ModelForm):
    class Meta:
        model = NamedMode
        fields = ["name", "low_hz", "high_hz"]
        formfield_callback = form_field


class OwnerReportForm(forms.Form):
    event = forms.TypedChoiceField(coerce=int)
    terminals = forms.MultipleChoiceField(
        widget=forms.CheckboxSelectMultiple,
        help_text="Tick only this owner’s. The report holds nothing of any other terminal.",
    )
    note = forms.CharField(
        required=False,
        max_length=5000,
        widget=forms.Textarea({"rows": 3}),
        help_text="Such as whom to answer, by when.",
    )

    def __init__(self, events: list[str], terminals: list[str], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        fields: dict[str, Any] = self.fields
        fields["event"].choices = list(enumerate(events))
        fields["terminals"].choices = [(name, name) for name in terminals]
