"""Numbers as people type them, with a decimal point or a decimal comma."""

import re
from typing import Any

from django import forms
from django.db import models

from engine.errors import InputError


def with_decimal_point(text: str) -> str:
    """`0,65` as `0.65`. Text that is no such number comes back as it is, for its reader to judge."""
    if re.fullmatch(r"\s*[+-]?[1-9]\d{0,2},\d{3}\s*", text):
        raise InputError(f"{text.strip()} could be {text.strip().replace(',', '')} or {text.strip().replace(',', '.')}")
    return text.replace(",", ".") if re.fullmatch(r"\s*[+-]?\d*,\d+([eE][+-]?\d+)?\s*", text) else text


class NumberField(forms.FloatField):
    """In a text box, since a browser's own number box drops a comma and so makes 65 of 0,65."""

    widget = forms.TextInput({"inputmode": "decimal"})

    def to_python(self, value: Any) -> Any:
        try:
            return super().to_python(with_decimal_point(value) if isinstance(value, str) else value)
        except InputError as error:
            raise forms.ValidationError(f"{error}. Type the one that you mean.") from None


def form_field(field: models.Field, **options: Any) -> forms.Field | None:
    """A model form's `formfield_callback`, which gives each of its floats a `NumberField`."""
    if isinstance(field, models.FloatField):
        options["form_class"] = NumberField
    return field.formfield(**options)
