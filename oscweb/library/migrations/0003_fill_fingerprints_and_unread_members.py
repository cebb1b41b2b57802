import json
from typing import Any

from django.db import migrations

from engine.formats.stored import is_stored, load_recording
from oscweb.runs.storage import absolute


def fill(apps: Any, _: Any) -> None:
    for recording in apps.get_model("library", "Recording").objects.all():
        if is_stored(folder := absolute(recording.folder)):
            recording.fingerprint = load_recording(folder).fingerprint
            recording.save(update_fields=["fingerprint"])
    for upload in apps.get_model("library", "Upload").objects.filter(run__state="succeeded").select_related("run"):
        if (path := absolute(f"runs/{upload.run.key}/attempt-{upload.run.attempt}/result.json")).is_file():
            upload.unread = {one["name"]: one["message"] for one in json.loads(path.read_bytes())["failed"]}
            upload.save(update_fields=["unread"])


class Migration(migrations.Migration):
    dependencies = [("library", "0002_copies_and_unread_members")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
