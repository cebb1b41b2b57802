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

Work = Callable[[], object]
PATIENCE_S = 600
# The page has the answer, and has drawn the first figure if it has one.
ANSWERED = """() => {
  const first = [...document.querySelectorAll(".chart-plot")].find((plot) => plot.checkVisibility());
  const isRead = document.readyState !== "loading" && document.querySelector(".answer-text, .state-succeeded");
  return isRead && (!first || first.querySelector(".main-svg"));
}"""


def in_process(scratch: Path, case: Case) -> Work:
    given = {"files": case.files, "datasets": case.datasets, "folder": case.folder}
    inputs = {name: paths for name, paths in given.items() if paths}
    return lambda: run_job(case.kind, scratch, 0, **case.settings | inputs)


def by_command(scratch: Path, case: Case) -> Work:
    inputs = map(str, [*case.files, *case.datasets, *filter(None, [case.folder])])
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

        def scan() -> None:
            started = self._call(
                "POST", "scans/", json={"project": project, "name": "Scan", "folder": str(case.folder)}
            )
            self._wait(f"scans/{started['id']}/", "finished_at", "error")

        def run() -> None:
            form = {"project": project, "kind": case.kind, "settings": json.dumps(settings)}
            started = self._call("POST", "runs/", data=form, files=_parts(case.files))
            self._wait(f"runs/{started['id']}/", "finished_at", "error")

        return scan if case.folder else run

    def by_page(self, case: Case) -> Work:
        project, settings = self._project(case)
        page, pages = self._page, f"{self._server.url}/projects/{project}"
        if case.kind == "diagnose":
            page.goto(f"{pages}/recordings/")
        elif case.folder:
            page.goto(f"{pages}/events/scans/")
            page.get_by_label("Name").fill("Scan")
            page.get_by_label("Folder").fill(str(case.folder))
        else:
            page.goto(f"{pages}/runs/new/{case.kind}/?{urlencode(settings, doseq=True)}")
        if case.files:
            with page.expect_file_chooser() as picker:
                page.locator("#files, #upload-files").press("Space")
        # As long as a user takes, at the least, to pick the files or read the form.
        page.wait_for_timeout(1500 if case.files else 300)

        def run() -> None:
            if case.files:
                picker.value.set_files(case.files)
            if case.kind != "diagnose":
                page.get_by_role("button", name="Scan" if case.folder else "Start", exact=True).click()
            page.wait_for_function(ANSWERED)

        return run

    def _project(self, case: Case) -> tuple[int, dict[str, Any]]:
        # An earlier trial's page would go on drawing its other figures.
        self._page.goto(self._server.url)
        project = self._call("POST", "projects/", json={"name": case.name})["id"]
        stored = {"datasets": [self._upload(project, case.datasets)["dataset"]]} if case.datasets else {}
        return project, case.settings | stored

    def _upload(self, project: int, files: tuple[Path, ...]) -> Any:
        receipt = self._call("POST", "uploads/", data={"project": project}, files=_parts(files))
        return self._wait(f"uploads/{receipt['uploads'][0]['id']}/", "finished", "problems")

    def _wait(self, address: str, finished: str, trouble: str) -> Any:
        """The object at the address, once its field `finished` is set."""
        while not (found := self._call("GET", address, params={"wait_s": 30}))[trouble]:
            if found[finished]:
                return found
        raise RuntimeError(found[trouble])

    def _diagnosis(self, recording: int) -> Any:
        return self._call("GET", f"recordings/{recording}/diagnosis/")

    def _call(self, method: str, path: str, **options: Any) -> Any:
        return self._server.api(method, path, **options).json()


def _parts(files: tuple[Path, ...]) -> list[tuple[str, tuple[str, bytes]]]:
    return [("files", (path.name, path.read_bytes())) for path in files]
