from django.apps import AppConfig
from django.db.models.signals import post_delete


class LibraryConfig(AppConfig):
    name = "oscweb.library"

    def ready(self) -> None:
        from oscweb.library import arrivals, deletion, localizers, models, own_models, ownership, sources
        from oscweb.runs import extensions

        extensions.SOURCES.update(sources.SOURCES)
        extensions.INTERNAL_KINDS.update({"ingest", "inspect-grid"})
        extensions.IMPLIED_SETTINGS["diagnose"] = own_models.for_diagnosis
        extensions.IMPLIED_SETTINGS["scan"] = own_models.for_scan
        extensions.IMPLIED_SETTINGS["train-localizer"] = own_models.for_localizer_training
        extensions.FILE_OWNERS.append(ownership.stored_files)
        extensions.HANDED_OVER["ingest"] = ("recordings", "sample_sets")
        extensions.on_success(arrivals.store_results)
        extensions.on_success(localizers.diagnose_with_new_localizer)
        for model in (models.Upload, models.Recording, models.SampleSet, models.Grid):
            post_delete.connect(deletion.remove_files, model)
