"""How the log and the alerts are narrowed, on pages and over REST."""

from typing import Any

import django_filters
from django import forms

from engine.results import VERDICTS
from oscweb.api import IdFilter, ProjectFilter
from oscweb.monitoring.models import Alert, LoggedEvent
from oscweb.typed_numbers import NumberField


class _Hertz(django_filters.Filter):
    field_class = NumberField


def _day(field: str, lookup: str, label: str) -> django_filters.DateFilter:
    widget = forms.DateInput({"type": "date"})
    return django_filters.DateFilter(field, f"date__{lookup}", label=label, widget=widget)


class LogFilter(ProjectFilter):
    since = _day("end_time", "gte", "From")
    until = _day("start_time", "lte", "To")
    min_frequency_hz = _Hertz("frequency_hz", "gte", label="From (Hz)")
    max_frequency_hz = _Hertz("frequency_hz", "lte", label="To (Hz)")
    verdict = django_filters.ChoiceFilter(choices=[(name, name) for name in VERDICTS], empty_label="Any")
    origin = django_filters.ChoiceFilter(choices=LoggedEvent.Origin.choices, empty_label="Any", label="Found by")
    source = django_filters.CharFilter(lookup_expr="icontains", label="Source")
    group = IdFilter(min_value=1)
    scan = IdFilter(min_value=1)
    monitor = IdFilter(min_value=1)
    recording = IdFilter(min_value=1)
    history = django_filters.BooleanFilter(
        method="unfiltered", label="Also list earlier diagnoses, and second findings of one episode."
    )

    def unfiltered(self, rows: Any, name: str, value: bool) -> Any:
        return rows

    def filter_queryset(self, queryset: Any) -> Any:
        given = self.form.cleaned_data
        if not given.get("history"):
            is_of_one = any(given.get(name) for name in ("scan", "monitor", "recording"))
            queryset = queryset.filter(superseded=False) if is_of_one else queryset.counted()
        return super().filter_queryset(queryset)


class AlertFilter(ProjectFilter):
    monitor = IdFilter(min_value=1)
    kind = django_filters.ChoiceFilter(choices=Alert.Kind.choices)
    open = django_filters.BooleanFilter("cleared_at", "isnull")
    acknowledged = django_filters.BooleanFilter("acknowledged_at", "isnull", exclude=True)
