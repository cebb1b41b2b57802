import io
import zipfile

import pytest
import safetensors.numpy
from django.core.files.uploadedfile import SimpleUploadedFile

from engine.learning.weights import BUNDLED, CARD, WEIGHTS
from oscweb.runs.models import TrainedModel
from oscweb.runs.registry import MODEL_KINDS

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


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_a_downloaded_model_imports_unchanged_elsewhere(project, api, viewer, outsider, kind):
    model = TrainedModel.objects.get(project=project, kind=kind)
    packed = api(viewer).get(f"{MODELS}{model.pk}/download/").getvalue()
    imported = api(outsider).post(MODELS, {"file": SimpleUploadedFile("west.zip", packed)}, format="multipart").json()
    assert (imported["name"], imported["digest"]) == ("west", model.digest)
    assert imported["project"] != model.project_id


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def spoiled(kind, change):
    """A bundled model with a change to its largest array."""
    arrays = safetensors.numpy.load_file(BUNDLED / kind / WEIGHTS)
    name = max(
        (name for name in arrays if not name.startswith(("critic.", "event."))), key=lambda name: arrays[name].size
    )
    arrays[name] = change(arrays[name]).copy()
    return zipped({CARD: (BUNDLED / kind / CARD).read_bytes(), WEIGHTS: safetensors.numpy.save(arrays)})


@pytest.mark.parametrize(
    "content",
    [
        b"not a zip",
        zipped({"model.pkl": "x"}),
        zipped({"model.json": "{", "weights.safetensors": ""}),
        zipped({"model.json": '{"kind": "detector", "architecture": {}}', "weights.safetensors": "cut short"}),
        *(spoiled(kind, lambda array: array[::2]) for kind in MODEL_KINDS),
        *(spoiled(kind, lambda array: array * float("nan")) for kind in MODEL_KINDS),
    ],
    ids=[
        "text",
        "pickle",
        "card",
        "weights",
        *(f"{fault} {kind}" for fault in ("halved", "NaN") for kind in MODEL_KINDS),
    ],
)
def test_a_damaged_model_is_refused_by_name(api, owner, project, files_dir, content):
    refused = api(owner).post(MODELS, {"file": SimpleUploadedFile("mine.zip", content)}, format="multipart")
    assert refused.json()["error"]["message"].startswith("mine.zip: ")
    assert not list(files_dir.glob("models/*"))
