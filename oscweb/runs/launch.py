"""The rest of the "New run" form: name, seed, device, uploads and a sweep."""

from typing import Any, cast, get_args

from django import forms
from django.http import HttpRequest
from pydantic import ValidationError

from engine.context import Device
from engine.errors import InputError
from engine.settings import stored_input
from oscweb.accounts.models import User
from oscweb.runs.forms import SettingsForm, split_list
from oscweb.runs.kinds import upload_fields
from oscweb.runs.lifecycle import gpu_available
from oscweb.runs.models import Run, Sweep
from oscweb.runs.submission import submit, submit_sweep
from oscweb.runs.uploads import earlier_uploads

SWEEP_ROWS = 3
DEVICES = dict(zip(get_args(Device), ["GPU if there is one", "CPU", "GPU only"], strict=True))


class LaunchForm(forms.Form):
    prefix = "run"

    name = forms.CharField(
        required=False, help_text="Also names what it makes. A model under an existing name becomes its next version."
    )
    seed = forms.CharField(required=False, initial="0", help_text="On the CPU, the same seed gives the same result.")
    device = forms.ChoiceField(required=False, choices=DEVICES)

    def __init__(self, settings: SettingsForm, data: Any = None, earlier: Run | None = None) -> None:
        super().__init__(data, initial={name: getattr(earlier, name) for name in self.base_fields if earlier})
        self.settings, self.earlier = settings, earlier
        self.offers_device = settings.job.queue == "training" and gpu_available()
        self.upload_fields = {name: settings.declared[name].description for name in upload_fields(settings.job)}
        plain = [(field.name, field.label) for field in settings if not stored_input(settings.declared[field.name])]
        for row in range(SWEEP_ROWS):
            self.fields[f"vary{row}"] = forms.ChoiceField(
                required=False, label="Setting to vary", choices=[("", "None"), ("seed", "Seed"), *plain]
            )
            self.fields[f"values{row}"] = forms.CharField(
                required=False, max_length=10_000, label="Its values, separated by commas"
            )

    def sweep_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in self.base_fields]

    def _grid(self) -> dict[str, list[Any]]:
        grid = {}
        for row in range(SWEEP_ROWS):
            if name := self.cleaned_data[f"vary{row}"]:
                texts = split_list(self.cleaned_data[f"values{row}"])
                grid[name] = texts if name == "seed" else [self.settings.value_of(name, text) for text in texts]
        return grid

    def submit(self, request: HttpRequest) -> Run | Sweep | None:
        """None means that the forms now hold errors."""
        if not all([self.settings.is_valid(), self.is_valid()]):
            return None
        options = {name: self.cleaned_data[name] for name in self.base_fields if self.cleaned_data[name]}
        sent = {name: files for name in self.upload_fields if (files := request.FILES.getlist(f"upload-{name}"))}
        what = (self.settings.project, cast(User, request.user), self.settings.job.name, self.settings.given)
        try:
            with earlier_uploads(self.earlier) as kept:
                options["uploads"] = kept | sent
                return submit_sweep(*what, grid, **options) if (grid := self._grid()) else submit(*what, **options)
        except (InputError, ValidationError) as error:
            self.settings.report(error)
            return None
