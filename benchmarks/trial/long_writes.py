"""The longest writes that a user can ask for, while a colleague saves small changes and a long run goes on."""

import io
import json
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.trial import chaos
from benchmarks.trial.churn import serving, small_csv
from benchmarks.trial.installation import scratch_project
from benchmarks.trial.job import JOB
from benchmarks.trial.services import wait_until
from engine.jobs import all_jobs

PATIENCE_S = 3600


def main(recordings: int, labels: int) -> None:
    all_jobs()[JOB.name] = JOB
    with scratch_project() as (project, owner), serving(owner) as (server, _), chaos.worker({"OSCWEB_LEASE_S": "15"}):
        from oscweb.library.models import Label, Upload
        from oscweb.runs.submission import submit

        run = submit(project, None, "trial", {"steps": 10_000, "step_s": 1})
        large = server.api("POST", "projects/", json={"name": "Large"}).json()["id"]

        def upload() -> None:
            with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
                for number in range(recordings):
                    archive.writestr(f"{number}.csv", small_csv(number))
            server.api("POST", "uploads/", data={"project": large}, files={"files": ("all.zip", packed.getvalue())})
            wait_until(Upload.objects.filter(settled=True).exists, PATIENCE_S)
            assert Upload.objects.get().recordings.count() == recordings

        def import_labels() -> None:
            rows = (f"{row % recordings}.csv,{row / labels:.6f},2,forced" for row in range(labels))
            file = ("labels.csv", "\n".join(["recording,start_s,end_s,verdict", *rows]))
            server.api("POST", "labels/import/", data={"project": large}, files={"file": file}, timeout=PATIENCE_S)
            assert Label.objects.count() == labels

        def back_up() -> None:
            with tempfile.TemporaryDirectory() as scratch:
                server.command("backup", Path(scratch, "backup.tar"))

        def delete() -> None:
            server.api("DELETE", f"projects/{large}/?confirm=true", timeout=PATIENCE_S)

        def save_meanwhile(work: Callable[[], None]) -> float:
            """The longest that a save took."""
            waits_s = []
            with ThreadPoolExecutor() as threads:
                working = threads.submit(work)
                while not working.done():
                    answer = server.call("PATCH", f"projects/{project.pk}/", json={"name": str(time.time())})
                    waits_s.append(answer.elapsed.total_seconds())
                    statuses.append(answer.status_code)
                    time.sleep(0.2)
                working.result()
            return max(waits_s)

        statuses: list[int] = []
        steps = {f"a zip of {recordings:,}": upload, f"{labels:,} labels": import_labels}
        steps |= {"a backup of them": back_up, "deleting their project": delete}
        figures = {f"slowest save during {name}": save_meanwhile(work) for name, work in steps.items()}
        run.refresh_from_db()
        figures |= {"saves": len(statuses), "saves that failed": sum(status != 200 for status in statuses)}
        print(json.dumps(figures | {"restarts of the long run": run.attempt - 1}))
