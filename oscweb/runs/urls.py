from django.urls import path

from oscweb.runs.views import models, new, run, table

urlpatterns = [
    path("status/", table.status_page, name="status"),
    path("projects/<int:project_id>/runs/", table.run_list, name="runs"),
    path("projects/<int:project_id>/runs/compare/", table.compare, name="run-compare"),
    path("projects/<int:project_id>/runs/compare/curves/", table.compared_curves, name="run-compare-curves"),
    path("projects/<int:project_id>/runs/new/", new.choose_kind, name="run-choose"),
    path("projects/<int:project_id>/runs/new/<slug:kind>/", new.new_run, name="run-new"),
    path("runs/<int:pk>/", run.run_page, name="run"),
    path("runs/<int:pk>/progress/", run.progress, name="run-progress"),
    path("runs/<int:pk>/live/", run.live, name="run-live"),
    path("runs/<int:pk>/curves/", run.curves, name="run-curves"),
    path("runs/<int:pk>/matrix/", table.compared_matrix, name="run-matrix"),
    path("runs/<int:pk>/charts/<slug:name>/", run.chart, name="run-chart"),
    path("runs/<int:pk>/files/<path:name>", run.file, name="run-file"),
    path("runs/<int:pk>/log/", run.log, name="run-log"),
    path("runs/<int:pk>/cancel/", run.cancel, name="run-cancel"),
    path("runs/<int:pk>/edit/", run.edit, name="run-edit"),
    path("runs/<int:pk>/comment/", run.comment, name="run-comment"),
    path("runs/<int:pk>/delete/", run.delete, name="run-delete"),
    path("comments/<int:pk>/delete/", run.delete_comment, name="comment-delete"),
    path("sweeps/<int:pk>/cancel/", table.cancel_sweep, name="sweep-cancel"),
    path("projects/<int:project_id>/models/", models.model_list, name="models"),
    path("projects/<int:project_id>/models/import/", models.upload, name="model-import"),
    path("models/<int:pk>/", models.model_page, name="model"),
    path("models/<int:pk>/default/", models.set_default, name="model-default"),
    path("models/<int:pk>/download/", models.download, name="model-download"),
    path("models/<int:pk>/delete/", models.delete, name="model-delete"),
]
