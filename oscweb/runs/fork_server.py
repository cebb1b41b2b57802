"""Jobs are forked from a server that has imported what they need and run nothing.

So each starts at once, and CUDA never meets a fork.
"""

import contextlib
import multiprocessing
import pkgutil

import psutil

from engine.formats import readers
from engine.jobs import all_jobs
from oscweb.runs import child

READERS = [found.name for found in pkgutil.iter_modules(readers.__path__, f"{readers.__name__}.")]
# Besides what the jobs name: a job's process imports its worker's command, and the readers once it has a file.
ALSO_NEEDED = [child.__name__, "oscweb.cli", *READERS]

processes = multiprocessing.get_context("forkserver")


def start(*queues: str) -> None:
    """Return once the server is ready. What it lacks, a job imports for itself."""
    jobs = all_jobs().values()
    needed = [name for job in jobs if job.queue in queues for name in job.imports]
    processes.set_forkserver_preload([*(job.run.__module__ for job in jobs), *ALSO_NEEDED, *needed])
    idle = processes.Process()
    idle.start()
    idle.join()


def stop() -> None:
    """The server would otherwise outlive this process by a moment."""
    helpers = psutil.Process().children()
    for helper in helpers:
        with contextlib.suppress(psutil.NoSuchProcess):
            helper.kill()
    psutil.wait_procs(helpers, timeout=1)


def find_gpu() -> str:
    """The name of the GPU that jobs would use, or nothing."""
    reports, sender = processes.Pipe(duplex=False)
    process = processes.Process(target=child.report_gpu, args=(sender,))
    with reports:
        with sender:
            process.start()
        name = reports.recv_bytes().decode()
    process.join()
    return name
