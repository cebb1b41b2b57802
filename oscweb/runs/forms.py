"""Forms made from a job's settings. They only collect text: pydantic is the one validator."""

import csv
import io
from collections.abc import Mapping, Sequence
from itertools import filterfalse
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from django import forms
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from engine.errors import InputError
from engine.jobs import Job
from engine.settings import Settings, Stored, hint, stored_input
from oscweb.accounts.models import Project
from oscweb.charts.wording import words
from oscweb.runs.extensions import IMPLIED_SETTINGS, SOURCES
from oscweb.runs.kinds import is_upload, takes_default_model, takes_many_paths
from oscweb.typed_numbers import with_decimal_point

FROM_PRESET = "As in the preset"
# In place of pydantic's.
PLAIN_WORDS = {"float_parsing": "Enter a number.", "int_parsing": "Enter a whole number.", "missing": "This is needed."}
# What a recording brings to a job that takes its settings from it.
RECORDINGS_OWN = {"grid": "The recording's own, if any", "localizer": "The recording's own, or one that suits the grid"}


def _bare(annotation: Any) -> Any:
    """The type without its constraints, and without None."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return _bare(next(part for part in get_args(annotation) if part is not NoneType))
    return annotation


def _choices(annotation: Any) -> dict[str, Any]:
    bare = _bare(annotation)
    if bare is bool:
        return {"yes": True, "no": False}
    if get_origin(bare) is tuple:
        return _choices(get_args(bare)[0])
    return {str(value): value for value in get_args(bare)} if get_origin(bare) is Literal else {}


def _is_list(field: FieldInfo) -> bool:
    return get_origin(_bare(field.annotation)) is tuple


def split_list(text: str) -> list[str]:
    return [item.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for item in row if item]


def as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(map(as_text, value))
        return line.getvalue() if '"' in line.getvalue() else line.getvalue().replace(",", ", ")
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def unchanged(job: Job, settings: Mapping[str, Any]) -> set[str]:
    """The settings that hold their default, or their preset's value."""
    defaults = {name: field.default for name, field in job.settings.model_fields.items()}
    defaults |= job.settings.presets.get(settings.get("preset", ""), {})
    return {name for name, default in defaults.items() if as_text(settings.get(name, default)) == as_text(default)}


def label_of(name: str, field: FieldInfo) -> str:
    if not (unit := hint(field, "unit")):
        return words(name)
    ending = unit.lower().replace("%", "percent").replace("/", "_")
    return f"{words(name.removesuffix('_' + ending))} ({unit})"


def in_plain_words(problem: ErrorDetails) -> str:
    message = PLAIN_WORDS.get(problem["type"], problem["msg"])
    return message.removeprefix("Value error, ").replace("Input should be", "It must be")


class SettingsForm(forms.Form):
    """`initial` holds settings as REST takes them. After `is_valid()`, `given` does too."""

    def __init__(
        self,
        job: Job,
        project: Project,
        data: Any = None,
        *,
        only: Sequence[str] | None = None,
        initial: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(data)
        self.job, self.project, self.given = job, project, dict[str, Any]()
        self.declared = job.settings.model_fields
        # The kind of stored input that the job needs and the project has none of.
        self.lacking = ""
        self.presets = {
            name: {key: as_text(value) for key, value in self._preset_values(values).items()}
            for name, values in job.settings.presets.items()
        }
        self.preset_fields = {name for values in self.presets.values() for name in values}
        initial = initial or {}
        preset = self.presets.get(initial.get("preset", ""), {})
        for name in self.declared if only is None else only:
            if is_upload(field := self.declared[name]):
                continue
            default = None if name in self.preset_fields or field.is_required() else field.default
            value = initial.get(name, default)
            self.fields[name] = self._field(name, field)
            if isinstance(boxes := self.fields[name], forms.MultipleChoiceField):
                if value is None and field.is_required() and len(choices := list(boxes.widget.choices)) == 1:
                    value = [choices[0][0]]
                self.initial[name] = [as_text(item) for item in value or []]
            elif as_text(value) != preset.get(name):
                self.initial[name] = as_text(value)

    def _preset_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        names = {name for preset in self.job.settings.presets.values() for name in preset}
        return {name: values.get(name, self.declared[name].default) for name in names}

    def _field(self, name: str, field: FieldInfo) -> forms.Field:
        common: dict[str, Any] = {"label": label_of(name, field), "help_text": field.description, "required": False}
        if stored := stored_input(field):
            return self._stored_field(name, field, stored, common)
        from_preset = name in self.preset_fields
        choices = [(text, words(text)) for text in _choices(field.annotation)]
        if choices and _is_list(field):
            return forms.MultipleChoiceField(choices=choices, widget=forms.CheckboxSelectMultiple, **common)
        if choices:
            blank = [("", FROM_PRESET)] if from_preset else [("", "Not set")] if _allows_none(field) else []
            return forms.ChoiceField(choices=blank + choices, **common)
        placeholder = FROM_PRESET if from_preset else "Separate with commas" if _is_list(field) else ""
        return forms.CharField(max_length=100_000, widget=forms.TextInput({"placeholder": placeholder}), **common)

    def _stored_field(self, name: str, field: FieldInfo, stored: Stored, common: dict[str, Any]) -> forms.Field:
        choices = list(SOURCES[stored.kind].choices(self.project))
        if name == "files":
            # The command's words: here it is one thing that is already stored.
            common |= {"label": words(stored.kind), "help_text": ""}
        if not choices:
            common["help_text"] = f"This project has no {stored.kind} yet. {common['help_text']}"
            if field.is_required():
                self.lacking = stored.kind
        if stored.many:
            return forms.MultipleChoiceField(choices=choices, widget=forms.CheckboxSelectMultiple, **common)
        if self.job.name in IMPLIED_SETTINGS and stored.kind in RECORDINGS_OWN:
            choices.insert(0, ("", RECORDINGS_OWN[stored.kind]))
        elif takes_default_model(name, stored):
            choices.insert(0, ("", "The project's default"))
        elif not field.is_required() and not field.default:
            choices.insert(0, ("", "Not set"))
        return forms.ChoiceField(choices=choices, **common)

    def mark_deleted_inputs(self) -> set[tuple[str, str]]:
        """Returns the fields and ids of those. A menu would otherwise show, and send, its first choice instead."""
        gone = set()
        for name, field in self.fields.items():
            if not isinstance(field, forms.ChoiceField) or not stored_input(self.declared[name]):
                continue
            given = self.initial.get(name) or []
            for key in filterfalse(field.valid_value, [given] if isinstance(given, str) else given):
                gone.add((name, key))
                # Only the widget has it, so it is shown and yet refused.
                field.widget.choices = [(key, "Deleted"), *field.widget.choices]
                field.error_messages["invalid_choice"] = "This has been deleted. Choose another."
        return gone

    def groups(self) -> dict[str, list[forms.BoundField]]:
        folded = [
            field for field in self if field.name in self.declared and hint(self.declared[field.name], "advanced")
        ]
        return {"basic": [field for field in self if field not in folded], "advanced": folded}

    def advanced_has_errors(self) -> bool:
        return any(field.errors for field in self.groups()["advanced"])

    def value_of(self, name: str, text: Any) -> Any:
        field = self.declared[name]
        if stored_input(field):
            return text
        choices = _choices(field.annotation)
        if _is_list(field):
            return [choices.get(item, item) for item in (split_list(text) if isinstance(text, str) else text)]
        return with_decimal_point(text) if _bare(field.annotation) is float else choices.get(text, text)

    def text_of(self, name: str, value: Any) -> str:
        """A setting as the form shows it, with stored inputs by their names."""
        if stored_input(self.declared[name]):
            titles = {str(key): str(title) for key, title in getattr(self.fields[name], "choices", [])}
            return " + ".join(titles.get(key, key) for key in split_list(as_text(value)))
        return as_text(value)

    def clean(self) -> None:
        for name, text in list(self.cleaned_data.items()):
            may_be_empty = name not in self.preset_fields
            # Browsers send nothing for unticked boxes, so a hidden input tells "none" from "left out".
            if text or (text == [] and "boxes_shown" in self.data and may_be_empty):
                try:
                    self.given[name] = self.value_of(name, text)
                except InputError as error:
                    self.add_error(name, f"{error}. Type the one that you mean.")
            elif name in self.data and may_be_empty and _allows_none(field := self.declared[name]):
                self.given |= {} if stored_input(field) else {name: None}
        try:
            self.checked()
        except ValidationError as error:
            self.report(error)

    def checked(self, **varied: Any) -> Settings:
        """Files and stored inputs are checked when the run is submitted; until then any path stands in for them."""
        stand_ins = {
            name: ["stored"] if takes_many_paths(field) else "stored"
            for name, field in self.declared.items()
            if is_upload(field) or (stored_input(field) and (field.is_required() or self.given.get(name)))
        }
        return self.job.settings.model_validate(self.given | stand_ins | varied)

    def report(self, error: ValidationError | InputError) -> None:
        """Show a refusal beside the field that it is about."""
        if not isinstance(error, ValidationError):
            self.add_error(None, str(error))
            return
        for item in error.errors():
            name, message = str(next(iter(item["loc"]), "")), in_plain_words(item)
            if item["type"] in ("missing", "too_short") and name in self.declared and stored_input(self.declared[name]):
                message = "Choose one."
            known = name in self.fields
            self.add_error(name if known else None, message if known or not name else f"{name}: {message}")


def _allows_none(field: FieldInfo) -> bool:
    return NoneType in get_args(field.annotation)
