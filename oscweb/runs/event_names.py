"""What people call the events that a run's results know by their hashes."""

from engine.datasets import Manifest
from engine.errors import InputError
from engine.samples import SampleSet
from oscweb.charts import Link
from oscweb.charts.wording import seconds
from oscweb.runs.models import Run


def event_names(run: Run) -> dict[str, Link]:
    """From the manifests that the run was given, whose entries are in the order of its inputs."""
    names: dict[str, Link] = {}
    inputs = list(run.inputs.all())
    for field in {used.field for used in inputs if used.kind == "dataset"}:
        (path,) = run.stored_paths(field)
        manifest = Manifest.model_validate_json(path.read_bytes())
        recordings, sample_sets = (
            [used for used in inputs if (used.field, used.kind) == (field, kind)]
            for kind in ("recording", "sample set")
        )
        for entry, used in zip(manifest.recordings, recordings, strict=True):
            for label in entry.labels:
                names.setdefault(label.event, Link(f"{used.label}, from {seconds(label.start_s)} s", used.url))
        for samples, used in zip(manifest.sample_sets, sample_sets, strict=True):
            try:
                events = SampleSet.load(path.parent / samples.folder).event.tolist()
            except InputError:
                continue  # It has been deleted.
            for number, event in enumerate(dict.fromkeys(events), 1):
                names.setdefault(event, Link(f"{used.label}, event {number}", used.url))
    return names
