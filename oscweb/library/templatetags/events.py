from django import template

from engine.diagnosis_results import DiagnosedEvent
from engine.localization.opinions import Place
from engine.localization.results import Source

register = template.Library()


@register.filter
def peak_to_peak(event: DiagnosedEvent) -> float:
    return 2 * event["amplitude"]


@register.filter
def place(source: Source) -> str:
    return str(Place(source["bus"], source["beyond"]))
