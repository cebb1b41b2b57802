from django.urls import path
from rest_framework.routers import SimpleRouter

from oscweb.runs.api import classify, models, runs, server

router = SimpleRouter()
router.register("runs", runs.Runs, "api-run")
router.register("sweeps", runs.Sweeps, "api-sweep")
router.register("comments", runs.Comments, "api-comment")
router.register("models", models.Models, "api-model")

urlpatterns = [
    path("classify/", classify.Classify.as_view(), name="api-classify"),
    path("jobs/", server.jobs, name="api-jobs"),
    path("status/", server.server_status, name="api-status"),
    path("runs/<int:pk>/files/<path:name>", runs.Runs.as_view({"get": "file"}), name="api-run-file"),
    *router.urls,
]
