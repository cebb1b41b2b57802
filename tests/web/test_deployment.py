"""A team's deployment: workers on other hosts, and nginx with TLS in front."""

import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import requests

from benchmarks.trial import hosts
from benchmarks.trial.server import Server
from benchmarks.trial.services import ROOT, Service, free_port, wait_until

PASSWORD = "inter-area 0.37 Hz"
NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log {folder}/errors;
events {{}}
http {{
    access_log off;
    {temporary}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {folder}/certificate.pem;
        ssl_certificate_key {folder}/key.pem;
        {location}
    }}
}}
"""


def needs(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"not on the PATH: {', '.join(missing)}")


def test_two_hosts_share_the_runs_and_one_that_is_cut_off_loses_and_doubles_none():
    needs("ip", "unshare", "nsenter", "redis-server", "pg_config")
    if os.geteuid() or subprocess.run(["unshare", "--net", "--uts", "true"]).returncode:
        pytest.skip("only root, outside most containers, may make network namespaces")
    printed = subprocess.run(hosts.COMMAND, cwd=ROOT, stdout=subprocess.PIPE, check=True, timeout=600).stdout
    assert json.loads(printed) == {
        "at first": ["host1", "host2"],
        "finished elsewhere": True,
        "once it is back": ["host1", "host2"],
        "times finished": 1,
        "results": ["result.json"],
    }


@pytest.fixture
def behind_nginx(tmp_path):
    """The server, behind the block that the docs give."""
    needs("nginx", "openssl")
    port, inner_port = free_port(), free_port()
    certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
    certificate += "-out certificate.pem -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(certificate.split(), cwd=tmp_path, check=True, capture_output=True)
    block = re.search("```nginx\n(.*?)```", Path(ROOT, "docs", "deployment.md").read_text(), re.DOTALL)[1]
    temporary = [f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")]
    parts = {"temporary": " ".join(temporary), "location": block.replace(":8000", f":{inner_port}")}
    (tmp_path / "nginx.conf").write_text(NGINX.format(folder=tmp_path, port=port, **parts))
    public = {"OSCWEB_URL": f"https://127.0.0.1:{port}"}
    with (
        Service(["nginx", "-e", str(tmp_path / "errors"), "-c", str(tmp_path / "nginx.conf")]),
        Server(tmp_path / "data", "--no-demo", "--port", str(inner_port), command="web", environment=public) as server,
        socket.socket() as probe,
    ):
        wait_until(lambda: probe.connect_ex(("127.0.0.1", port)) == 0)
        yield server


def test_sign_in_and_links_work_behind_nginx_with_tls(behind_nginx, tmp_path):
    url = behind_nginx.url

    def visitor():
        session = requests.Session()
        session.trust_env, session.verify = False, str(tmp_path / "certificate.pem")
        session.headers["Origin"] = url
        return session

    def submit(session, address, **fields):
        form = session.get(address)
        answer = session.post(form.url, fields | {"csrfmiddlewaretoken": session.cookies["csrftoken"]})
        assert (answer.status_code, answer.url.startswith(url), bool(answer.history)) == (200, True, True)
        return answer

    submit(visitor(), behind_nginx.first_link, new_password1=PASSWORD, new_password2=PASSWORD)
    owner = visitor()
    page = submit(owner, f"{url}/projects/1/recordings/", username="admin", password=PASSWORD)
    assert page.url == f"{url}/projects/1/recordings/"
    assert {cookie.secure for cookie in owner.cookies} == {True}
    assert "max-age" in page.headers["Strict-Transport-Security"]
    assert owner.get(f"{url}/static/oscweb.css").ok

    api, owner.headers["X-CSRFToken"] = f"{url}/api/v1", owner.cookies["csrftoken"]
    # Larger than what nginx takes by default.
    assert owner.post(f"{api}/uploads/", files={"files": ("large.csv", bytes(3 * 2**20))}).status_code == 202
    invitations = [owner.post(f"{api}/invitations/", json={"project": 1, "role": "viewer"}).json() for _ in range(2)]
    assert owner.get(f"{api}/invitations/?page_size=1").json()["next"].startswith(f"{api}/")
    colleague = visitor()
    submit(colleague, invitations[0]["link"], username="zoe", password1=PASSWORD, password2=PASSWORD)
    assert colleague.get(f"{api}/uploads/").json()["count"] == 1
    assert behind_nginx.command("reset-password", "zoe").startswith(f"{url}/")
    forged = owner.post(f"{api}/projects/", json={"name": "x"}, headers={"Origin": "https://other.example"})
    assert forged.status_code == 403
