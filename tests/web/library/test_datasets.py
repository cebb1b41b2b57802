import copy
import io
import itertools
import shutil

import numpy as np
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from engine.datasets import load_datasets
from oscweb.accounts.models import Project
from oscweb.library.label_files import PortableLabel
from oscweb.library.labelling import add_label, change_label
from oscweb.library.models import Dataset, Label, Recording, SampleSet, Upload
from oscweb.runs.models import Run, TrainedModel
from oscweb.runs.submission import submit
from tests.pmu import pmu_csv, zipped
from tests.web.library.conftest import file
from tests.web.working import work


@pytest.fixture
def dataset(project, owner, recording, uploaded):
    dataset = Dataset.objects.create(project=project, name="Spring")
    dataset.recordings.add(recording)
    add_label(recording, owner, start_s=20, end_s=60, verdict="forced", note="Größe", source_bus="101")
    packed = io.BytesIO()
    np.savez(packed, x=np.random.default_rng(0).normal(size=(4, 90)), y=[1, 0, 0, 0], event=[1, 2, 2, 3])
    uploaded("windows.npz", packed.getvalue(), options={"rate_hz": 30}, dataset=dataset)
    return dataset


def training_on(dataset):
    return submit(dataset.project, None, "train-detector", {"datasets": [dataset.pk]})


def model_from(dataset):
    run = training_on(dataset)
    Run.objects.filter(pk=run.pk).update(state="succeeded")
    return TrainedModel.objects.create(project=dataset.project, kind="detector", name="Vernal", path="x", run=run)


def test_the_balance_counts_overlapping_labels_as_one_event_and_leaves_out_disputed_ones(
    dataset, recording, editor, api, browser
):
    add_label(recording, editor, start_s=25, end_s=65, verdict="forced")
    add_label(recording, editor, start_s=0, end_s=10, verdict="none")
    add_label(recording, None, start_s=5, end_s=15, verdict="natural")
    assert api(editor).get(f"/api/v1/datasets/{dataset.pk}/").json()["balance"] == {
        "labels": {"forced": 2, "natural": 0, "none": 0},
        "samples": {"forced": 1, "natural": 3, "unlabelled": 0},
        "events": 4,
        "unlabelled_recordings": 0,
        "disputed_labels": 2,
    }
    form = browser.get(reverse("run-new", args=[dataset.project_id, "train-detector"])).text
    assert "Spring (1 recording and 4 samples)" in form
    assert "4 events" in browser.get(dataset.get_absolute_url()).text
    assert "2 forced" in browser.get(reverse("datasets", args=[dataset.project_id])).text
    (seen,) = load_datasets(training_on(dataset).stored_paths("datasets")).recordings
    assert len(seen.labels) == 2 and len({label.event for label in seen.labels}) == 1


def test_a_run_keeps_its_snapshot_wherever_the_files_move(dataset, recording, owner, browser, settings, tmp_path):
    first = training_on(dataset)
    change_label(recording.labels.get(), owner, 1, verdict="natural")
    second = training_on(dataset)
    settings.FILES_DIR = shutil.move(settings.FILES_DIR, tmp_path / "restored")

    frozen = load_datasets(first.stored_paths("datasets"))
    assert frozen.recordings[0].labels[0].verdict == "forced" and len(frozen.sample_sets[0]) == 4
    assert first.inputs.get(kind="dataset").digest != second.inputs.get(kind="dataset").digest
    (entry,) = browser.get(reverse("run-snapshot", args=[first.pk])).json()["datasets"]["recordings"]
    assert (entry["sha256"], entry["labels"][0]["verdict"]) == (recording.digest, "forced")


@pytest.mark.parametrize("file_format", ["parquet", "npz"])
def test_an_export_imports_unchanged(dataset, recording, viewer, outsider, api, file_format):
    response = api(viewer).get(f"/api/v1/datasets/{dataset.pk}/export/", {"format": file_format})
    exported = file(response.filename, b"".join(response.streaming_content))
    api(outsider).post("/api/v1/uploads/", {"files": [exported]}, format="multipart")
    work()
    imported = Dataset.objects.exclude(pk=dataset.pk).get()
    again = imported.recordings.get()
    assert (imported.name, imported.project.name, again.name, again.digest) == (
        "Spring",
        "East",
        recording.name,
        recording.digest,
    )
    assert np.array_equal(again.signal.values, recording.signal.values)
    assert (again.signal.channels, again.start_time) == (recording.signal.channels, recording.start_time)
    assert PortableLabel.of(again.labels.get()) == PortableLabel.of(recording.labels.get())
    digests = [training_on(one).inputs.get(kind="dataset").digest for one in (dataset, imported)]
    assert digests[0] == digests[1]


def test_deleting_asks_first_and_names_the_models(dataset, recording, browser, api, owner):
    model, samples = model_from(dataset), dataset.sample_sets.get()
    url = reverse("dataset-delete", args=[dataset.pk])
    assert "Vernal v1" in browser.get(url).text and "Vernal v1" in browser.post(url).text
    assert "Vernal v1" in browser.get(reverse("recording-delete", args=[recording.pk])).text
    refusal = api(owner).delete(f"/api/v1/datasets/{dataset.pk}/")
    assert refusal.status_code == 409 and "Vernal v1" in refusal.text and Dataset.objects.exists()

    browser.post(url, {"confirmed": ""})
    assert not Dataset.objects.exists() and not samples.path.exists()
    assert recording.path.exists() and TrainedModel.objects.filter(pk=model.pk).exists()


def test_what_a_waiting_run_or_another_dataset_needs_is_not_deleted(dataset, recording, api, owner):
    client, samples, run = api(owner), dataset.sample_sets.get(), training_on(dataset)
    for route in (
        f"recordings/{recording.pk}",
        f"datasets/{dataset.pk}",
        f"sample-sets/{samples.pk}",
        f"uploads/{recording.upload_id}",
    ):
        assert client.delete(f"/api/v1/{route}/").status_code == 400
    client.patch(f"/api/v1/recordings/{recording.pk}/", {"options": {"base_mva": 50}})
    work()
    assert Recording.objects.get().signal.base_mva == 50
    assert load_datasets(run.stored_paths("datasets")).recordings[0].recording.base_mva == 100

    client.post(f"/api/v1/runs/{run.pk}/cancel/")
    client.post("/api/v1/datasets/", {"name": "Other", "sample_sets": [samples.pk]})
    assert client.delete(f"/api/v1/datasets/{dataset.pk}/").status_code == 204
    assert SampleSet.objects.get().path.exists()


def test_an_archive_goes_with_the_last_of_its_recordings(uploaded, browser, project, stored_files):
    upload = uploaded("two.zip", zipped({f"{seed}.csv": pmu_csv("none", seed=seed) for seed in range(2)}))
    first, second = upload.recordings.all()
    assert browser.get(upload.get_absolute_url()).url == f"{project.get_absolute_url()}?upload={upload.pk}"
    url = reverse("recordings-act", args=[project.pk])
    browser.post(url, {"action": "delete", "chosen": first.pk, "confirmed": ""})
    assert not first.path.exists() and second.path.exists() and upload.paths[0].exists()
    browser.post(url, {"action": "delete", "chosen": second.pk, "confirmed": ""})
    assert (stored_files(), Upload.objects.count(), Run.objects.count()) == ([], 0, 0)


def test_a_deleted_project_leaves_no_files(dataset, stored_files):
    Project.objects.get().delete()
    assert stored_files() == []


def test_nothing_crosses_between_a_users_own_projects(dataset, recording, owner, api):
    client, other = api(owner), Project(name="South").save_with_owner(owner)
    grid = client.post("/api/v1/grids/", {"project": other.pk, "built_in": "ieee14"}).json()
    refusals = [
        client.post("/api/v1/datasets/", {"project": other.pk, "name": "Mixed", "recordings": [recording.pk]}),
        client.patch(f"/api/v1/recordings/{recording.pk}/", {"grid": grid["id"]}),
        client.post("/api/v1/runs/", {"project": other.pk, "kind": "diagnose", "settings": {"files": recording.pk}}),
        client.post(
            "/api/v1/uploads/",
            {"project": other.pk, "dataset": dataset.pk, "files": [file("a.csv", b"1")]},
            format="multipart",
        ),
    ]
    assert [response.status_code for response in refusals] == [400] * 4


def test_work_on_many_recordings_takes_no_more_queries_than_on_a_few(dataset, recording, project, browser, api, owner):
    client, act, made = api(owner), reverse("recordings-act", args=[project.pk]), itertools.count()

    def queries_for(count):
        Label.objects.all().delete()
        rows = [copy.copy(recording) for _ in range(count)]
        for row in rows:
            row.pk, row.digest, row.folder = None, str(next(made)), ""
        ids = [row.pk for row in Recording.objects.bulk_create(rows)]
        with CaptureQueriesContext(connection) as queries:
            client.post(f"/api/v1/datasets/{dataset.pk}/add/", {"recordings": ids})
            assert len(client.post("/api/v1/labels/bulk/", {"recordings": ids, "verdict": "none"}).json()) == count
            exported = file("labels.csv", client.get("/api/v1/labels/export/").content)
            assert len(client.post("/api/v1/labels/undo/", {"project": project.pk}).json()) == count
            assert client.post("/api/v1/labels/import/", {"project": project.pk, "file": exported}, "multipart").json()
            for url in (project.get_absolute_url(), dataset.get_absolute_url(), reverse("datasets", args=[project.pk])):
                browser.get(url)
            for collection in ("recordings", "datasets", "uploads", "labels"):
                client.get(f"/api/v1/{collection}/")
            browser.post(act, {"action": "delete", "chosen": ids, "confirmed": ""})
        assert Recording.objects.get() == recording
        return len(queries)

    assert queries_for(2) >= queries_for(20)


def test_lists_are_filtered_and_ordered(dataset, uploaded, api, owner):
    client = api(owner)
    uploaded("quiet.csv", pmu_csv("none"))

    def names(**query):
        return [row["name"] for row in client.get("/api/v1/recordings/", query).json()["results"]]

    assert names(labelled="false") == names(verdict="none") == names(name="QUI") == ["quiet.csv"]
    assert names(dataset=dataset.pk) == ["forced.csv"] and names(order="name") == ["forced.csv", "quiet.csv"]
