"""What monitoring's pages have in common."""

from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go
from django.core.paginator import Page, Paginator
from django.http import HttpResponse, JsonResponse

from engine.modes.results import ModeTrack
from oscweb.charts.theme import figure_response
from oscweb.monitoring.figures import estimated

PAGE_SIZE = 50


def page_of(request: Any, rows: Any) -> Page:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def posted(request: Any) -> Any:
    return request.POST if request.method == "POST" else None


def figure_or(message: str, made: go.Figure | None) -> HttpResponse:
    return JsonResponse({"message": message}) if made is None else figure_response(made)


def mode_rows(modes: Sequence[ModeTrack]) -> list[dict[str, Any]]:
    return [
        {
            **mode,
            "latest": points[-1],
            "lowest": min(points, key=lambda point: point["damping_percent"]),
            "band": f"low_hz={0.93 * mode['frequency_hz']:.3g}&high_hz={1.07 * mode['frequency_hz']:.3g}",
        }
        for mode in modes
        if (points := estimated(mode))
    ]
