from collections.abc import Mapping
from typing import Any

from django import template

register = template.Library()


@register.filter
def peak_to_peak(event: Mapping[str, Any]) -> float:
    return 2 * event["amplitude"]
