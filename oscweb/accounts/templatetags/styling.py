"""Bootstrap's classes on Django's widgets and on the navigation."""

from django import template
from django.forms import BoundField
from django.utils.safestring import SafeString

register = template.Library()

WIDGET_CLASSES = {
    "checkbox": "form-check-input",
    "select": "form-select",
    "selectmultiple": "form-select",
    "checkboxselectmultiple": "choices",
    "radioselect": "choices",
}


@register.filter
def styled(field: BoundField) -> SafeString:
    classes = WIDGET_CLASSES.get(field.widget_type, "form-control") + (" is-invalid" if field.errors else "")
    return field.as_widget(attrs={"class": classes})


@register.filter
def in_section(path: str, section: str) -> bool:
    return f"/{section}/" in path
