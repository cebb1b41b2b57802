from django.urls import path
from rest_framework.routers import SimpleRouter

from oscweb.monitoring.api import alerts, log, watches

router = SimpleRouter()
router.register("logged-events", log.LoggedEvents, "api-logged-event")
router.register("scans", watches.Scans, "api-scan")
router.register("monitors", watches.Monitors, "api-monitor")
router.register("named-modes", watches.NamedModes, "api-named-mode")
router.register("alerts", alerts.Alerts, "api-alert")
router.register("destinations", alerts.Destinations, "api-destination")

urlpatterns = [
    path("recordings/<int:pk>/terminals/", log.OwnerReports.as_view({"get": "terminals"}), name="api-terminals"),
    path("recordings/<int:pk>/owner-report/", log.OwnerReports.as_view({"get": "report"}), name="api-owner-report"),
    *router.urls,
]
