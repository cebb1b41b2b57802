"""How lists are narrowed, on pages and over REST."""

import django_filters

from engine.results import VERDICTS
from oscweb.api import IdFilter, ProjectFilter
from oscweb.library.models import Label
from oscweb.library.models.recordings import RecordingQuerySet


def _choice(*names: str) -> django_filters.ChoiceFilter:
    return django_filters.ChoiceFilter(choices=[(name, name) for name in names])


class NamedFilter(ProjectFilter):
    name = django_filters.CharFilter(lookup_expr="icontains", label="Part of the name.")


class RecordingFilter(NamedFilter):
    dataset = IdFilter("datasets", min_value=1)
    upload = IdFilter(min_value=1)
    grid = IdFilter(min_value=1)
    verdict = _choice(*VERDICTS, "none")
    labelled = django_filters.BooleanFilter(method="by_labels")

    def by_labels(self, rows: RecordingQuerySet, name: str, labelled: bool) -> RecordingQuerySet:
        return rows.labelled() if labelled else rows.unlabelled()


class OrderedRecordingFilter(RecordingFilter):
    order = django_filters.OrderingFilter(fields=["name", "certainty", "frequency_hz", "created_at"])


class SampleSetFilter(NamedFilter):
    dataset = IdFilter("datasets", min_value=1)
    run = IdFilter(min_value=1)
    origin = _choice("recorded", "simulated", "synthetic")


class SpanFilter(django_filters.FilterSet):
    """For events and labels."""

    project = IdFilter("recording__project", min_value=1)
    recording = IdFilter(min_value=1)
    dataset = IdFilter("recording__datasets", min_value=1)
    min_frequency_hz = django_filters.NumberFilter("frequency_hz", "gte")
    max_frequency_hz = django_filters.NumberFilter("frequency_hz", "lte")


class EventFilter(SpanFilter):
    verdict = _choice(*VERDICTS)


class LabelFilter(SpanFilter):
    verdict = _choice(*Label.Verdict.values)
    origin = _choice(*Label.Origin.values)
    author = django_filters.CharFilter()
