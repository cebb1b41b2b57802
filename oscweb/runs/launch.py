"""The rest of the "New run" form: name, seed, device, uploads and a sweep."""

from typing import Any, cast, get_args

from django import forms
from django.http import HttpRequest
from pydantic import ValidationError

from engine.context import Device, RunOptions
from engine.errors import InputError
from engine.settings import stored_input
from oscweb.accounts.models import User
from oscweb.runs.forms import SettingsForm, as_text, in_plain_words, split_list
from oscweb.runs.kinds import upload_fields
from oscweb.runs.lifecycle import gpu_available
from oscweb.runs.models import Run, Sweep
from oscweb.runs.repeats import name_after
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
        super().__init__(data, initial={name: getattr(earlier, name) for name in ("seed", "device") if earlier})
        if earlier and earlier.name:
            self.fields["name"].widget.attrs["placeholder"] = earlier.name
            self.fields["name"].help_text += " Left empty, it is the old name with what you change."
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

    def sweeps(self) -> bool:
        return any(field.value() for field in self.sweep_fields())

    def _values(self, name: str, text: str) -> list[Any]:
        texts = split_list(text)
        if not texts:
            raise InputError("Give its values.")
        if repeated := next((one for one in texts if texts.count(one) > 1), None):
            raise InputError(f"{repeated} is given twice. Commas part the values, so write decimals with a point.")
        values = texts if name == "seed" else [self.settings.value_of(name, one) for one in texts]
        for one, value in zip(texts, values, strict=True):
            try:
                RunOptions.model_validate({"seed": value}) if name == "seed" else self.settings.checked(**{name: value})
            except ValidationError as error:
                # Any other problem may be mended by another row's values.
                if problem := next((item for item in error.errors() if item["loc"][:1] == (name,)), None):
                    raise InputError(f"{one}: {in_plain_words(problem)}") from None
        return values

    def clean(self) -> None:
        self.grid: dict[str, list[Any]] = {}
        for row in range(SWEEP_ROWS):
            name, text = (self.cleaned_data.get(f"{part}{row}", "") for part in ("vary", "values"))
            if name in self.grid:
                self.add_error(f"vary{row}", "A row above varies this already. Put all its values there.")
            elif text and not name:
                self.add_error(f"vary{row}", "Choose the setting that takes these values.")
            elif name:
                self.grid[name] = []
                try:
                    self.grid[name] = self._values(name, text)
                except InputError as error:
                    self.add_error(f"values{row}", str(error))

    def _name_after(self, earlier: Run) -> str:
        form, checked = self.settings, self.settings.checked().model_dump(mode="json")
        stored = {name: form.given.get(name) for name in form.fields if stored_input(form.declared[name])}
        now = {name: checked[name] for name in form.fields} | stored
        before = {name: as_text(earlier.settings.get(name, value)) for name, value in now.items()}
        changes = {
            name: form.text_of(name, value) or "none" for name, value in now.items() if as_text(value) != before[name]
        }
        seed = self.cleaned_data["seed"] or "0"
        return name_after(earlier, changes | ({} if seed == str(earlier.seed) else {"seed": seed}), self.grid)

    def submit(self, request: HttpRequest) -> Run | Sweep | None:
        """None means that the forms now hold errors."""
        if not all([self.settings.is_valid(), self.is_valid()]):
            return None
        options: dict[str, Any] = {"name": self._name_after(self.earlier)} if self.earlier else {}
        options |= {name: self.cleaned_data[name] for name in self.base_fields if self.cleaned_data[name]}
        sent = {name: files for name in self.upload_fields if (files := request.FILES.getlist(f"upload-{name}"))}
        what = (self.settings.project, cast(User, request.user), self.settings.job.name, self.settings.given)
        try:
            with earlier_uploads(self.earlier) as kept:
                options["uploads"] = kept | sent
                return submit_sweep(*what, self.grid, **options) if self.grid else submit(*what, **options)
        except (InputError, ValidationError) as error:
            self.settings.report(error)
            return None
