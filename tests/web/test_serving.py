import errno
import os
import signal
import subprocess
import sys

import psutil
import pytest
import requests
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage
from django.core.management import call_command

from benchmarks.trial.server import OSCWEB, Server
from benchmarks.trial.services import wait_until
from engine.errors import InputError
from oscweb import serving

PRODUCTION = {"OSCWEB_URL": "https://oscweb.example.org"}


def python(code, data_dir, **environment):
    environment |= {"OSCWEB_DATA_DIR": str(data_dir), "DJANGO_SETTINGS_MODULE": "oscweb.settings"}
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def running(processes):
    return [process for process in processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_up_leaves_no_process(tmp_path, stop):
    with Server(tmp_path, "--no-demo") as server:
        assert server.url.startswith("http://127.0.0.1:")
        wait_until(lambda: len(server.api("GET", "status/").json()["workers"]) == 2)
        family = psutil.Process(server.process.pid).children(recursive=True)
        server.process.send_signal(stop)
        wait_until(lambda: not running(family), timeout_s=30)
        assert server.process.wait(30) == (0 if stop == signal.SIGINT else -stop)


def test_a_port_in_use_is_named_and_a_password_link_has_the_servers_port(tmp_path):
    with Server(tmp_path, "--no-demo", command="web") as server:
        port = server.url.rsplit(":", 1)[1]
        second = subprocess.run([*OSCWEB, "up", "--port", port], env=server.environment, capture_output=True, text=True)
        assert (second.returncode, "--port" in second.stderr) == (2, True)
        assert server.command("reset-password", "admin").startswith(f"{server.url}/")
        assert requests.get(f"{server.url}/", headers={"Host": "other.example"}, timeout=60).status_code == 400


def test_another_address_needs_the_public_one_named():
    with pytest.raises(InputError, match="OSCWEB_URL"):
        serving._listen("127.0.0.2", 0)


def test_the_production_settings_pass_the_deployment_check(tmp_path):
    code = "from django.core.management import execute_from_command_line as run; "
    report = python(code + "run(['', 'check', '--deploy', '--fail-level', 'WARNING'])", tmp_path, **PRODUCTION)
    assert "no issues" in report


def test_the_web_process_starts_without_torch(tmp_path):
    code = "import django, sys; django.setup(); import oscweb.urls, oscweb.serving, oscweb.cli; "
    code += "oscweb.charts.all_builders(); oscweb.cli.build_parser('oscweb'); "
    assert python(code + "print('torch' in sys.modules)", tmp_path) == "False"


def test_the_migrations_match_the_models(db, capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert "No changes" in capsys.readouterr().out


def test_an_upload_to_a_full_disk_is_refused_with_the_reason(owner, project, api, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(FileSystemStorage, "save", full)
    response = api(owner).post("/api/v1/uploads/", {"files": ContentFile(b"t,P\n0,1\n", "a.csv")}, format="multipart")
    assert (response.status_code, "disk is full" in response.json()["error"]["message"]) == (507, True)
    assert not project.upload_set.exists()
