from django import template

from engine.diagnosis_results import DiagnosedEvent

register = template.Library()


@register.filter
def peak_to_peak(event: DiagnosedEvent) -> float:
    return 2 * event["amplitude"]
