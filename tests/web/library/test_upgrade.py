from importlib import import_module

from django.apps import apps

from oscweb.library.models import Recording, Upload
from tests.pmu import pmu_csv, zipped


def test_rows_stored_without_fingerprints_or_unread_members_get_them(uploaded):
    upload = uploaded("two.zip", zipped({"quiet.csv": pmu_csv("none", duration_s=5), "empty.csv": b""}))
    fingerprint = upload.recordings.get().fingerprint
    Recording.objects.update(fingerprint="")
    Upload.objects.update(unread={})
    import_module("oscweb.library.migrations.0003_fill_fingerprints_and_unread_members").fill(apps, None)
    assert Recording.objects.get().fingerprint == fingerprint != ""
    assert Upload.objects.get().problems == ["empty.csv: the file is empty"]
