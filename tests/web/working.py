"""What a worker does, without a process for each job."""

from engine.context import Context
from engine.errors import InputError
from engine.jobs import find_job
from oscweb.runs import lifecycle
from oscweb.runs.models import Worker
from oscweb.runs.submission import job_values


def work(queue="quick", until=lambda: False):
    while not until() and (run := lifecycle.claim(Worker(name="tests", queue=queue), {"oscweb": "0.test"})):
        job = find_job(run.kind)
        try:
            job.execute(job.settings.parse(job_values(run)), Context(run.folder, seed=run.seed))
            lifecycle.succeed(run)
        except InputError as error:
            lifecycle.fail(run, str(error))
