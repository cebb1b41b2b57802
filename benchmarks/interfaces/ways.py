"""Each way does what it need not time, and returns the work to be timed: from the request to the whole answer."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from playwright.sync_api import Page

from benchmarks.interfaces.cases import Case
from benchmarks.jobs import run_job
from benchmarks.trial.server import OSCWEB, Server
from benchmarks.trial.services import wait_until

Work = Callable[[], object]
PATIENCE_S = 600


def in_process(scratch: Path, case: Case) -> Work:
    inputs = {name: paths for name, paths in (("files", case.files), ("datasets", case.datasets)) if paths}
    return lambda: run_job(case.kind, scratch, 0, **case.settings | inputs)


def by_command(scratch: Path, case: Case) -> Work:
    inputs = map(str, [*case.files, *case.datasets])
    flags = [f"--{name}={value}" for name, value in case.settings.items()]
    command = [*OSCWEB, case.kind, *inputs, *flags, "--out", tempfile.mkdtemp(dir=scratch)]
    return lambda: subprocess.run(command, check=True, capture_output=True)


class Web:
    """A running server. Each trial gets a new project, so that nothing is known from an earlier one."""

    def __init__(self, server: Server, page: Page) -> None:
        self._server, self._page = server, page
        page.set_default_timeout(1000 * PATIENCE_S)
        page.goto(server.first_link)
        for field in page.get_by_label("New password").all():
            field.fill(server.token)
        page.get_by_role("button", name="Save and sign in").click()

    def by_rest(self, case: Case) -> Work:
        project, settings = self._project(case)
        if case.kind == "diagnose":
            return lambda: self._diagnosis(*self._upload(project, case.files)["recordings"])

        def run() -> None:
            form = {"project": project, "kind": case.kind, "settings": json.dumps(settings)}
            address = f"runs/{self._call('POST', 'runs/', data=form, files=_parts(case.files))['id']}/"
            wait_until(lambda: self._call("GET", address)["finished_at"], PATIENCE_S)
            if error := self._call("GET", address)["error"]:
                raise RuntimeError(error)

        return run

    def by_page(self, case: Case) -> Work:
        project, settings = self._project(case)
        page, pages = self._page, f"{self._server.url}/projects/{project}"
        if case.kind == "diagnose":
            page.goto(f"{pages}/recordings/")
        else:
            page.goto(f"{pages}/runs/new/{case.kind}/?{urlencode(settings, doseq=True)}")

        def run() -> None:
            if case.files:
                page.locator("#files, #upload-files").set_input_files(case.files)
            if case.kind != "diagnose":
                page.get_by_role("button", name="Start").click()
            page.locator(".answer-text, .state-succeeded").first.wait_for()
            page.wait_for_load_state()
            if page.locator(".chart-plot:visible").count():
                page.locator(".chart-plot:not(:empty)").first.wait_for()

        return run

    def _project(self, case: Case) -> tuple[int, dict[str, Any]]:
        project = self._call("POST", "projects/", json={"name": case.name})["id"]
        stored = {"datasets": [self._upload(project, case.datasets)["dataset"]]} if case.datasets else {}
        return project, case.settings | stored

    def _upload(self, project: int, files: tuple[Path, ...]) -> Any:
        receipt = self._call("POST", "uploads/", data={"project": project}, files=_parts(files))
        address = f"uploads/{receipt['uploads'][0]['id']}/"
        wait_until(lambda: self._call("GET", address)["finished"], PATIENCE_S)
        return self._call("GET", address)

    def _diagnosis(self, recording: int) -> Any:
        return self._call("GET", f"recordings/{recording}/diagnosis/")

    def _call(self, method: str, path: str, **options: Any) -> Any:
        return self._server.api(method, path, **options).json()


def _parts(files: tuple[Path, ...]) -> list[tuple[str, tuple[str, bytes]]]:
    return [("files", (path.name, path.read_bytes())) for path in files]
