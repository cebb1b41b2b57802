from django.apps import AppConfig
from django.db.models.signals import post_delete


class MonitoringConfig(AppConfig):
    name = "oscweb.monitoring"

    def ready(self) -> None:
        from oscweb.accounts.models import project_closed
        from oscweb.monitoring import log, monitors, scans
        from oscweb.monitoring.models import LoggedEvent, Monitor
        from oscweb.runs import extensions

        # A scan reads the server's folders, so only an administrator starts one, and not through the runs' own forms.
        extensions.INTERNAL_KINDS.add("scan")
        extensions.FILE_OWNERS.append(lambda: LoggedEvent.objects.exclude(excerpt="").values_list("excerpt", flat=True))
        extensions.on_success(log.log_finished_diagnosis)
        extensions.on_success(scans.gather_soon)
        project_closed.connect(monitors.stop_all)
        post_delete.connect(log.remove_excerpt, LoggedEvent)
        post_delete.connect(monitors.remove_scratch, Monitor)
