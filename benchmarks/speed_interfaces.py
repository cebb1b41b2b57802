"""Each feature through the command, REST and the page, beside the job alone in a process that has its imports."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.interfaces.cases import Case, cases
from benchmarks.interfaces.ways import Web, Work, by_command, in_process
from benchmarks.report import Figure, seconds
from benchmarks.trial.server import Server


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        scratch, warm = Path(name), set()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with Server(scratch / "data", "--no-demo") as server:
            web = Web(server, browser.new_page())
            ways: dict[str, Callable[[Case], Work]] = {
                "command": partial(by_command, scratch),
                "REST": web.by_rest,
                "page": web.by_page,
            }
            for case in cases(scratch, quick):
                alone_s = seconds(in_process(scratch, case), repeats=1, warm_ups=case.kind not in warm)
                warm.add(case.kind)
                for way, prepare in ways.items():
                    taken_s = seconds(prepare(case), repeats=1, warm_ups=0)
                    yield Figure(f"{case.name}, {way}", taken_s, "s", alone_s, "the job alone")
