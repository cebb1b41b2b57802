import io
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from oscweb.runs.models import TrainedModel

MODELS = "/api/v1/models/"


def default_detector(project):
    return TrainedModel.objects.get(project=project, kind="detector", is_default=True)


def test_a_new_project_has_the_bundled_detector_as_its_default(project, api, owner):
    bundled = default_detector(project)
    assert bundled.is_bundled
    assert api(owner).delete(f"{MODELS}{bundled.pk}/").status_code == 400


def test_training_under_one_name_makes_versions_with_lineage(finished, api, viewer):
    first = finished(name="West", keep_model=True).made_models.get()
    second = finished(name="West", keep_model=True, detector=first.pk).made_models.get()
    card = api(viewer).get(f"{MODELS}{second.pk}/").json()
    assert (card["name"], card["version"], card["limits"]) == ("West", 2, ["A trial."])
    (parent,) = card["lineage"]
    assert (parent["label"], parent["digest"]) == ("West v1", first.digest)
    assert [older["label"] for older in parent["inputs"]] == ["Bundled detector"]


def test_a_promoted_model_is_used_until_it_is_deleted(finished, queued, project, api, editor, viewer):
    model = finished(keep_model=True).made_models.get()
    assert api(viewer).patch(f"{MODELS}{model.pk}/", {"is_default": True}).status_code == 403
    assert api(editor).patch(f"{MODELS}{model.pk}/", {"is_default": True}).json()["is_default"]
    assert queued().settings["detector"] == model.pk
    api(editor).delete(f"{MODELS}{model.pk}/")
    assert default_detector(project).is_bundled


def test_a_downloaded_model_imports_unchanged_elsewhere(finished, api, viewer, outsider):
    model = finished(keep_model=True).made_models.get()
    packed = b"".join(api(viewer).get(f"{MODELS}{model.pk}/download/").streaming_content)
    imported = api(outsider).post(MODELS, {"file": SimpleUploadedFile("west.zip", packed)}, format="multipart").json()
    assert (imported["name"], imported["digest"]) == ("west", model.digest)
    assert imported["project"] != model.project_id


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        b"not a zip",
        zipped({"model.pkl": "x"}),
        zipped({"model.json": "{", "weights.safetensors": ""}),
        zipped({"model.json": '{"kind": "detector", "architecture": {}}', "weights.safetensors": "cut short"}),
    ],
    ids=["text", "pickle", "card", "weights"],
)
def test_a_damaged_model_is_refused_by_name(api, owner, project, files_dir, content):
    refused = api(owner).post(MODELS, {"file": SimpleUploadedFile("mine.zip", content)}, format="multipart")
    assert refused.json()["error"]["message"].startswith("mine.zip: ")
    assert not list(files_dir.glob("models/*"))
