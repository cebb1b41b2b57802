"""Turns what a finished run left in its folder into rows, inside the transaction that finishes it."""

from pathlib import Path
from typing import Any

import numpy as np

from engine import samples
from engine.errors import InputError
from engine.formats import ReadOptions
from engine.formats.stored import load_recording
from oscweb.library.channel_maps import map_in, remember, remembered
from oscweb.library.deletion import in_use
from oscweb.library.diagnoses import choose_models, diagnose, input_id, store_diagnosis
from oscweb.library.files import digest_of_texts
from oscweb.library.grids import fitting_grid
from oscweb.library.label_files import PortableLabel
from oscweb.library.labelling import save_new
from oscweb.library.models import Dataset, Recording, SampleSet, Upload
from oscweb.library.retiming import Rereading
from oscweb.library.uploads import checked_options, read_again
from oscweb.runs.models import Run
from oscweb.runs.storage import relative, remove_on_commit, remove_replaced

# In one transaction, which on SQLite holds up every other writer.
STORED_AT_ONCE = 50


def store_results(run: Run) -> None:
    if run.kind == "diagnose":
        store_diagnosis(run)
    elif run.kind == "ingest" and (recording_id := input_id(run, "recording")):
        _replace_recording(run, Recording.objects.select_for_update().get(pk=recording_id))
    elif run.kind == "ingest":
        upload = Upload.objects.select_for_update().filter(run=run).first()
        if upload and not run.result["question"]:
            _store_upload(run, upload)
    elif (run.folder / samples.HEADER).is_file():
        made = _add_sample_set(run, run.name or f"{run.kind_title} (run {run.pk})", run.folder)
        Dataset.objects.create(project=run.project, created_by=run.created_by, name=made.name).sample_sets.add(made)


def _facts(run: Run, found: dict[str, Any]) -> dict[str, Any]:
    folder = run.folder / found["folder"]
    signal = load_recording(folder)
    options = {name: value for name, value in run.settings.items() if name in ReadOptions.model_fields}
    return {
        "ingest": run,
        "folder": relative(folder),
        "options": checked_options(options | {"member": None, "join": None}),
        "fingerprint": signal.fingerprint,
        "samples": found["samples"],
        "channel_count": len(signal.channels),
        "rate_hz": signal.rate_hz,
        "start_s": float(signal.time_s[0]),
        "end_s": float(signal.time_s[-1]),
        "start_time": signal.start_time,
    }


def _store_upload(run: Run, upload: Upload) -> None:
    found = run.result["recordings"]
    failed = {failure["name"]: failure["message"] for failure in run.result["failed"]}
    if upload.unread and upload.options:
        # The options were given for the members that could not be read, and would misread the others.
        def asked_for(name: str) -> str:
            """The answer may have named the variable to read."""
            return name if name in upload.unread else name.rpartition(" [")[0]

        for one in (one for one in found if asked_for(one["name"]) not in upload.unread):
            remove_on_commit(run.folder / one["folder"])
        found = [one for one in found if asked_for(one["name"]) in upload.unread]
        read = {asked_for(one["name"]) for one in [*found, *run.result["sample_sets"]]}
        failed = {name: failed.get(name, message) for name, message in upload.unread.items() if name not in read}
    sample_sets = []
    for one in run.result["sample_sets"]:
        earlier = upload.sample_sets.filter(name=one["name"][:255]).exclude(run=run).first()
        sample_sets.append(earlier or _add_sample_set(run, one["name"], run.folder / one["folder"], upload))
    # Samples are only ever used through a dataset, and an exported dataset comes back as one.
    if not upload.dataset and (sample_sets or any(one["sha256"] for one in found)):
        name = Path(upload.name).stem
        upload.dataset = Dataset.objects.create(project=run.project, created_by=run.created_by, name=name)
    if upload.dataset:
        upload.dataset.sample_sets.add(*sample_sets)
    upload.unread, upload.unstored = failed, [one["folder"] for one in found]
    store_next(run, upload)


def store_next(run: Run, upload: Upload) -> None:
    """Give rows to a few of the locked upload's recordings. A task goes on with those of a large archive."""
    found = {one["folder"]: one for one in run.result["recordings"]}
    alone = len(found) + len(run.result["failed"]) == 1 and not (run.settings["member"] or run.settings["variable"])
    waiting = upload.unstored or []
    recordings = [_add_recording(run, upload, found[folder], alone) for folder in waiting[:STORED_AT_ONCE]]
    if upload.dataset:
        upload.dataset.recordings.add(*recordings)
    upload.unstored = waiting[STORED_AT_ONCE:] or None
    upload.settled = not (upload.unread or upload.unstored)
    upload.save(update_fields=["dataset", "unread", "unstored", "settled"])


def _add_recording(run: Run, upload: Upload, found: dict[str, Any], alone: bool) -> Recording:
    """Or the recording that the project has of it already."""
    digest = (found["sha256"] or (upload.digest if alone else digest_of_texts(upload.digest, found["name"])))[:64]
    own = {
        "upload": upload,
        "member": found["name"],
        "name": (upload.name if alone and not found["sha256"] else found["name"])[-255:],
        "created_by": upload.created_by,
        "localizer": upload.localizer,
    } | _facts(run, found)
    # The same files may have come before, loose or in another archive.
    alike = Recording.objects.filter(project=run.project, fingerprint=own["fingerprint"])
    copy = next((one for one in alike if _identical(one.path, run.folder / found["folder"])), None)
    recording, is_new = Recording.objects.get_or_create(
        project=run.project, digest=copy.digest if copy else digest, defaults=own
    )
    if is_new:
        recording.grid = upload.grid or fitting_grid(recording)
        recording.save(update_fields=["grid"])
        _map_and_diagnose(run, recording, found.get("layout"))
    else:
        remove_on_commit(run.folder / found["folder"])
    if recording.upload_id != upload.pk:
        upload.earlier_recordings.add(recording)
        choose_models(recording, run.created_by, **upload.chosen_models)
    given = [
        {name: value for name, value in label.items() if name in PortableLabel.model_fields and value is not None}
        for label in found["labels"]
    ]
    save_new([PortableLabel.parse(label).on(recording, run.created_by) for label in given], run.created_by)
    return recording


def _map_and_diagnose(run: Run, recording: Recording, layout: str | None) -> None:
    """A new recording is read again with the project's map of its channels, unless it brought one."""
    if layout and map_in(recording.options):
        remember(run.project, run.created_by, layout, recording.options)
    elif layout and (known := remembered(run.project, layout)):
        read_again(recording, run.created_by, recording.options | known)
        return
    diagnose(recording, run.created_by)


def _identical(*folders: Path) -> bool:
    one, other = map(load_recording, folders)
    return (
        (one.channels, one.start_time) == (other.channels, other.start_time)
        and np.array_equal(one.time_s, other.time_s)
        and all(map(np.array_equal, one.values, other.values))
    )


def _replace_recording(run: Run, recording: Recording) -> None:
    if question := run.result["question"]:
        raise InputError(f"{question['message']}; set {question['option']}")
    if len(run.result["recordings"]) != 1:
        raise InputError(f"{recording.member}: with these settings it is not one recording")
    # A run that is reading the old folder keeps it, and it goes when the recording does.
    if not in_use([recording]):
        remove_replaced(recording.path)
    (found,) = run.result["recordings"]
    Recording.objects.filter(pk=recording.pk).update(**_facts(run, found))
    reread = Recording.objects.get(pk=recording.pk)
    if map_in(reread.options) != map_in(recording.options):
        if layout := found.get("layout"):
            remember(run.project, run.created_by, layout, reread.options)
        # Its buses may only now be those of one of the project's grids.
        reread.grid = reread.grid or fitting_grid(reread)
        reread.save(update_fields=["grid"])
    rereading = Rereading(recording, reread)
    rereading.keep_labels(run.created_by)
    diagnose(reread, run.created_by, rereading.scope())


def _add_sample_set(run: Run, name: str, folder: Path, upload: Upload | None = None) -> SampleSet:
    made = samples.SampleSet.load(folder)
    return SampleSet.objects.create(
        project=run.project,
        created_by=run.created_by,
        name=name[:255],
        run=run,
        upload=upload,
        folder=relative(folder),
        origin=made.origin,
        layout=made.layout,
        rate_hz=made.rate_hz,
        duration_s=made.x.shape[-1] / made.rate_hz,
        samples=len(made),
        forced=int(np.sum(made.y == samples.FORCED)),
        natural=int(np.sum(made.y == samples.NATURAL)),
        events=len(np.unique(made.event)),
    )
