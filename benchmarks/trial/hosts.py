"""Two workers on hosts of their own, one of which loses its network. Needs root.

The hosts are network namespaces. This module runs in a third, with the database and the broker, so that nothing
touches the machine's own network.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.trial import chaos
from benchmarks.trial.installation import scratch_project
from benchmarks.trial.job import JOB
from benchmarks.trial.services import Service, wait_until
from engine.jobs import all_jobs

SERVER_ADDRESS = "10.0.0.1"
_SET_UP = f"ip link set lo up; ip address add {SERVER_ADDRESS} dev lo; export SERVICE_ADDRESS={SERVER_ADDRESS}"
# To be run from the repository's root.
COMMAND = ["unshare", "--net", "sh", "-ec", f'{_SET_UP}; .ci/with-services "$0" -m {__name__}', sys.executable]


def _run(command: str) -> None:
    subprocess.run(command.split(), check=True)


@contextmanager
def host(number: int) -> Iterator[None]:
    """A worker on `host<number>`, which the link of that name joins to this namespace."""
    with Service(["unshare", "--net", "--uts", "sleep", "infinity"]) as holder:
        pid, subnet = holder.process.pid, f"10.0.{number}"
        wait_until(lambda: all(_is_apart(pid, kind) for kind in ("net", "uts")))
        there = f"nsenter --target {pid} --net --uts"
        _run(f"ip link add host{number} up type veth peer name eth0 netns {pid}")
        _run(f"ip address add {subnet}.1/24 dev host{number}")
        _run(f"{there} hostname host{number}")
        _run(f"{there} ip link set eth0 up")
        _run(f"{there} ip address add {subnet}.2/24 dev eth0")
        _run(f"{there} ip route add default via {subnet}.1")
        with chaos.worker(within=there.split()):
            yield


def _is_apart(pid: int, kind: str) -> bool:
    return not Path(f"/proc/{pid}/ns/{kind}").samefile(f"/proc/self/ns/{kind}")


def main() -> None:
    all_jobs()[JOB.name] = JOB
    with scratch_project() as (project, _), ExitStack() as stack:
        from oscweb.runs.models import Run, State, Worker
        from oscweb.runs.submission import submit

        def host_of(run: Run, state: State) -> str:
            return wait_until(lambda: Run.objects.filter(pk=run.pk, state=state).first()).worker.rpartition("@")[2]

        def share_two_runs() -> list[str]:
            runs = [submit(project, None, "trial", {"steps": 100, "step_s": 60}) for _ in range(2)]
            hosts = sorted(host_of(run, State.RUNNING) for run in runs)
            Run.objects.filter(pk__in=[run.pk for run in runs]).delete()
            return hosts

        for number in (1, 2):
            stack.enter_context(host(number))
        wait_until(lambda: Worker.objects.alive().count() == 2)
        found: dict[str, object] = {"at first": share_two_runs()}

        run = submit(project, None, "trial", {"steps": 4, "step_s": 1, "start_helper": True})
        pids = wait_until(lambda: chaos.processes_of(run))
        _run(f"ip link set {(cut_off := host_of(run, State.RUNNING))} down")
        wait_until(lambda: chaos.have_ended(pids))
        found["finished elsewhere"] = host_of(run, State.SUCCEEDED) != cut_off
        _run(f"ip link set {cut_off} up")
        found["once it is back"] = share_two_runs()
        found["times finished"] = run.comments.count()
        found["results"] = [path.name for path in run.home.glob("attempt-*/*.json")]
    print(json.dumps(found))


if __name__ == "__main__":
    main()
