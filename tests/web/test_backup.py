import json
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
from django.core.files.base import ContentFile

from benchmarks.trial.server import OSCWEB, Server, environment_for
from engine.errors import InputError
from oscweb.accounts.models import Token
from oscweb.backup import back_up, restore
from oscweb.library.uploads import add_uploads, read_again
from oscweb.runs import storage
from tests.pmu import pmu_csv
from tests.web.populated import populate
from tests.web.working import work


def oscweb(data_dir, *arguments):
    return subprocess.run([*OSCWEB, *arguments], env=environment_for(data_dir), capture_output=True, text=True)


def test_a_restored_backup_gives_the_same_recordings_labels_and_predictions(
    transactional_db, project, owner, api, tmp_path
):
    objects = populate(project, owner)
    token = Token.objects.create(user=owner, name="kept")
    recording, run = objects["recordings"].pk, objects["runs"].pk
    reads = ["recordings/", "labels/", "events/", "runs/", "models/", f"labels/{objects['labels'].pk}/history/"]
    reads += [
        f"recordings/{recording}/waveforms/?channels=1",
        f"recordings/{recording}/diagnosis/",
        f"runs/{run}/",
    ]
    windows = np.random.default_rng(1).normal(size=(3, 300)).tolist()
    swing = {"rate_hz": 30, "windows": windows, "model": objects["models"].pk}
    archive = tmp_path / "backup.tar"
    back_up(archive)
    assert archive.stat().st_mode & 0o077 == 0

    cut = tmp_path / "cut.tar"
    cut.write_bytes(archive.read_bytes()[: archive.stat().st_size // 1024 * 512])
    assert "cut short" in oscweb(tmp_path / "restored", "restore", cut).stderr
    assert oscweb(tmp_path / "restored", "restore", archive).returncode == 0
    with Server(tmp_path / "restored", "--no-demo", command="web") as server:
        server.token = token.secret
        for path in reads:
            assert server.api("GET", path).json() == json.loads(api(owner).get(f"/api/v1/{path}").content), path
        expected = api(owner).post("/api/v1/classify/", swing).json()["p_forced"]
        assert server.api("POST", "classify/", json=swing).json()["p_forced"] == pytest.approx(expected)
        assert server.api("POST", "projects/", json={"name": "New"}).json()["id"] > project.pk


@pytest.fixture
def recording(transactional_db, project, owner):
    (upload,), _ = add_uploads(project, owner, [ContentFile(pmu_csv("none", duration_s=5), "quiet.csv")])
    work()
    return upload.recordings.get()


@pytest.mark.parametrize("meanwhile", ["read again", "deleted"])
def test_a_recording_that_goes_during_a_backup_is_in_it(recording, owner, tmp_path, monkeypatch, meanwhile):
    values = (recording.path / "values.npy").read_bytes()
    monkeypatch.setattr(storage, "GRACE_S", 0)
    add = tarfile.TarFile.addfile

    def change_and_add(*arguments):
        monkeypatch.setattr(tarfile.TarFile, "addfile", add)
        if meanwhile == "deleted":
            recording.project.delete()
        else:
            read_again(recording, owner, {"rate_hz": 60})
            work()
        add(*arguments)

    monkeypatch.setattr(tarfile.TarFile, "addfile", change_and_add)
    back_up(tmp_path / "backup.tar")
    with tarfile.open(tmp_path / "backup.tar") as tar:
        assert tar.extractfile(f"files/{recording.folder}/values.npy").read() == values


def test_a_backup_that_cannot_be_whole_fails_and_names_the_file(recording, tmp_path):
    shutil.rmtree(recording.path)
    with pytest.raises(InputError, match=rf"{recording.folder} \(run {recording.ingest_id}\)"):
        back_up(tmp_path / "backup.tar")
    assert not list(tmp_path.glob("backup*"))


def test_one_changed_byte_in_a_backup_is_found_and_nothing_is_restored(recording, tmp_path):
    back_up(archive := tmp_path / "backup.tar")
    with tarfile.open(archive) as tar:
        member = tar.getmember(f"files/{recording.folder}/values.npy")
    content = bytearray(archive.read_bytes())
    content[member.offset_data + 500] ^= 1
    archive.write_bytes(content)
    done = oscweb(tmp_path / "restored", "restore", archive)
    assert (done.returncode, member.name in done.stderr) == (2, True)
    assert not list((tmp_path / "restored" / "files").iterdir())


def test_backup_and_restore_overwrite_nothing(owner, tmp_path):
    archive = tmp_path / "backup.tar"
    archive.write_text("precious")
    with pytest.raises(InputError, match="already exists"):
        back_up(archive)
    with pytest.raises(InputError, match="already holds data"):
        restore(archive)
    assert archive.read_text() == "precious"


def test_an_installation_that_was_never_started_is_not_backed_up(db, tmp_path):
    with pytest.raises(InputError, match="OSCWEB_DATA_DIR"):
        back_up(tmp_path / "backup.tar")
