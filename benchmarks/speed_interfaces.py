"""Each feature through the command, REST and the page, beside the job alone in a process that has run it before."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks.interfaces.cases import Case, cases
from benchmarks.interfaces.ways import Web, Work, by_command, in_process
from benchmarks.report import Figure, seconds
from benchmarks.trial.server import Server


def _times_s(prepare: Callable[[Case], Work], case: Case, trials: int) -> list[float]:
    return [seconds(prepare(case), repeats=1, warm_ups=0) for _ in range(trials)]


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        scratch, warm = Path(name), set()
        # With a profile, and so with the caches that a user's browser has.
        browser = playwright.chromium.launch_persistent_context(
            scratch / "profile", executable_path=shutil.which("chromium")
        )
        with browser, Server(scratch / "data", "--no-demo") as server:
            web = Web(server, browser.new_page())
            for case in cases(scratch, quick):
                alone_s = seconds(in_process(scratch, case), case.trials, warm_ups=case.kind not in warm)
                warm.add(case.kind)
                ways = {
                    "command": _times_s(partial(by_command, scratch), case, 1),
                    "REST": _times_s(web.by_rest, case, case.trials),
                    "page": _times_s(web.by_page, case, case.trials),
                }
                for way, times_s in ways.items():
                    note = f"{median(times_s) / alone_s:.1f} times"
                    note += f"; the first of {len(times_s)} took {times_s[0]:.2f} s" * (len(times_s) > 1)
                    yield Figure(f"{case.name}, {way}", median(times_s), "s", alone_s, "the job alone", note)
