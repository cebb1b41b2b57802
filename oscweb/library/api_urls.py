from django.urls import path
from rest_framework.routers import SimpleRouter

from oscweb.library.api import datasets, events, grids, labels, recordings, uploads

router = SimpleRouter()
router.register("uploads", uploads.Uploads, "api-upload")
router.register("recordings", recordings.Recordings, "api-recording")
router.register("events", events.Events, "api-event")
router.register("labels", labels.Labels, "api-label")
router.register("datasets", datasets.Datasets, "api-dataset")
router.register("sample-sets", datasets.SampleSets, "api-sample-set")
router.register("grids", grids.Grids, "api-grid")

urlpatterns = [
    path("uploads/<int:pk>/files/<int:number>/", uploads.Uploads.as_view({"get": "file"}), name="api-upload-file"),
    path("runs/<int:pk>/snapshot/", datasets.snapshot, name="api-run-snapshot"),
    *router.urls,
]
