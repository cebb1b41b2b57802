"""What a worker does, without Celery."""

from engine.context import Context
from engine.errors import InputError
from engine.jobs import find_job
from oscweb.runs import fork_server, lifecycle
from oscweb.runs.attempt import attempt
from oscweb.runs.models import Worker
from oscweb.runs.submission import job_values
from oscweb.runs.worker import versions


def drain(queue):
    """Each job in a process of its own, as a worker has it."""
    fork_server.start("quick")
    while run := lifecycle.claim(Worker(name="tests", queue=queue, cpu="CPU"), versions()):
        attempt(run, lambda: True)


def work(queue="quick", until=lambda: False):
    """Each job in this process, which is quicker."""
    while not until() and (run := lifecycle.claim(Worker(name="tests", queue=queue), {"oscweb": "0.test"})):
        job = find_job(run.kind)
        try:
            job.execute(job.settings.parse(job_values(run)), Context(run.folder, seed=run.seed))
            lifecycle.succeed(run)
        except InputError as error:
            lifecycle.fail(run, str(error))
