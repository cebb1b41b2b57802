"""Figures and tables on a page, and the filters that word their numbers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from django import template
from django.urls import reverse
from django.utils.safestring import mark_safe

from oscweb.charts import Outcome, all_builders
from oscweb.charts.theme import figure_json
from oscweb.charts.wording import counted, seconds, without_flags, words

register = template.Library()
register.filter(words)
register.filter(counted)
register.filter(seconds)
register.filter(without_flags)
MISSING = "–"


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_finite(value: Any) -> bool:
    return _is_number(value) and math.isfinite(value)


@register.filter
def number(value: Any) -> Any:
    """Four significant digits; text passes through."""
    if value is None or value == "" or (_is_number(value) and not math.isfinite(value)):
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, list | tuple):
        return ", ".join(str(number(item)) for item in value) or MISSING
    return value


@register.filter
def score(value: Any) -> Any:
    """As `number`, but shares keep their trailing zeros, so that a column of them lines up."""
    return f"{value:.4f}" if isinstance(value, float) and 0.01 <= value <= 1 else number(value)


@register.filter
def percent(share: Any) -> str:
    return f"{share:.1%}" if _is_finite(share) else MISSING


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    if seconds < 10:
        return f"{seconds:.2g} s" if seconds >= 0.01 else f"{1000 * seconds:.2g} ms"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = {"h": hours, "min": minutes, "s": 0 if hours else whole_seconds}
    return " ".join(f"{amount} {unit}" for unit, amount in parts.items() if amount)


@register.inclusion_tag("runs/chart_scripts.html")
def chart_scripts() -> dict[str, Any]:
    return {}


@register.inclusion_tag("runs/chart.html")
def chart(url: str, caption: str, opens: str = "", goes: str = "", id: str = "", live: bool = False) -> dict[str, Any]:
    return {"url": url, "caption": caption, "opens": opens, "goes": goes, "id": id, "live": live}


@register.inclusion_tag("runs/chart.html")
def inline_chart(figure: Any, caption: str) -> dict[str, Any]:
    return {"spec": mark_safe(figure_json(figure)), "caption": caption}


@register.inclusion_tag("runs/chart.html", takes_context=True)
def run_chart(context: template.Context, name: str, caption: str, opens: str = "", **query: Any) -> dict[str, Any]:
    def url(of: str) -> str:
        return f"{reverse('run-chart', args=[context['run'].pk, of])}?{urlencode(query)}"

    return chart(url(name), caption, opens=opens and url(opens))


def _cells(column: list[Any]) -> list[dict[str, Any]]:
    """Numbers that were rounded all show the same decimals, so that they line up."""
    floats = [value for value in column if isinstance(value, float) and math.isfinite(value)]
    places = next((places for places in range(4) if all(round(value, places) == value for value in floats)), None)
    return [
        {"value": value, "text": f"{value:z,.{places}f}" if places and _is_finite(value) else number(value)}
        for value in column
    ]


@register.inclusion_tag("runs/table.html")
def data_table(rows: Sequence[Mapping[str, Any]], caption: str) -> dict[str, Any]:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    numeric = [any(_is_number(row.get(heading)) for row in rows) for heading in headings]
    columns = [_cells([row.get(heading) for row in rows]) for heading in headings]
    return {
        "caption": caption,
        "headings": list(zip(headings, numeric, strict=True)),
        "rows": [list(zip(cells, numeric, strict=True)) for cells in zip(*columns, strict=True)],
    }


@register.inclusion_tag("runs/table.html", takes_context=True)
def run_table(context: template.Context, name: str, caption: str, **arguments: Any) -> dict[str, Any]:
    run = context["run"]
    return data_table(all_builders()["table", run.kind, name](Outcome(run.folder), **arguments), caption)
