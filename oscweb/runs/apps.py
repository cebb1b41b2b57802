from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_delete, post_save


class RunsConfig(AppConfig):
    name = "oscweb.runs"

    def ready(self) -> None:
        from oscweb.accounts.models import Project, project_closed
        from oscweb.runs import lifecycle, ownership, registry
        from oscweb.runs.extensions import FILE_OWNERS, SOURCES, on_success
        from oscweb.runs.models import Run, TrainedModel
        from oscweb.runs.storage import remove_on_commit

        def stock_project(instance: Project, created: bool, raw: bool, **_: Any) -> None:
            if created and not raw:
                registry.add_bundled_models(instance)

        def cancel_runs(project: Project, **_: Any) -> None:
            lifecycle.cancel(project.run_set.all())

        # Signals, so that files also go when their project is deleted.
        def remove_run_files(instance: Run, **_: Any) -> None:
            remove_on_commit(instance.home)

        def remove_imported_files(instance: TrainedModel, **_: Any) -> None:
            if instance.path and not instance.run_id:
                remove_on_commit(instance.folder)

        SOURCES.update({kind: registry.model_source(kind) for kind in registry.MODEL_KINDS})
        on_success(registry.register_trained_model)
        FILE_OWNERS.extend([ownership.files_of_runs, ownership.files_of_models])
        project_closed.connect(cancel_runs, weak=False)
        post_save.connect(stock_project, Project, weak=False)
        post_delete.connect(remove_run_files, Run, weak=False)
        post_delete.connect(remove_imported_files, TrainedModel, weak=False)
