from http import HTTPStatus

from django.urls import include, path
from drf_spectacular.views import SpectacularSwaggerSplitView

from oscweb.api_reference import SchemaView
from oscweb.views import error_view, healthz

APPS = ["accounts", "library", "monitoring", "runs"]
API_REFERENCE = "runs/api_reference.html"

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("api/v1/schema/", SchemaView.as_view(), name="schema"),
    path("api/v1/docs/", SpectacularSwaggerSplitView.as_view(template_name=API_REFERENCE), name="api-docs"),
    *(path("api/v1/", include(f"oscweb.{app}.api_urls")) for app in APPS),
    *(path("", include(f"oscweb.{app}.urls")) for app in APPS),
]

handler400 = error_view(HTTPStatus.BAD_REQUEST)
handler403 = error_view(HTTPStatus.FORBIDDEN)
handler404 = error_view(HTTPStatus.NOT_FOUND)
handler500 = error_view(HTTPStatus.INTERNAL_SERVER_ERROR)
