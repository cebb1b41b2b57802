"""Fixtures that add the trial job, which is quick and goes wrong on request."""

import pytest

from benchmarks.trial.job import JOB
from engine.jobs import all_jobs
from oscweb.runs import fork_server
from oscweb.runs.submission import submit
from tests.web.working import drain

fork_server.ALSO_NEEDED.append("benchmarks.trial.worker")


@pytest.fixture(autouse=True)
def trial_job(monkeypatch):
    monkeypatch.setitem(all_jobs(), JOB.name, JOB)


@pytest.fixture
def queued(project, owner):
    def queue(name="", seed=0, **settings):
        return submit(project, owner, "trial", settings, name=name, seed=seed)

    return queue


@pytest.fixture
def finished(queued):
    def finish(**settings):
        run = queued(**settings)
        drain("training")
        return type(run).objects.get(pk=run.pk)

    return finish
