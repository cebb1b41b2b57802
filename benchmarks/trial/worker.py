"""A worker that also knows the trial job. A job's process imports this module, and so learns of it too."""

from benchmarks.trial.job import JOB
from engine.jobs import all_jobs

all_jobs()[JOB.name] = JOB

if __name__ == "__main__":
    import django

    django.setup()

    from oscweb.runs import fork_server
    from oscweb.runs.extensions import on_success
    from oscweb.runs.worker import serve

    # It is restarted often, so it loads no other job, and no torch to look for a GPU.
    all_jobs().clear()
    all_jobs()[JOB.name] = JOB
    fork_server.find_gpu = lambda: ""
    # One comment for each time that a run is finished.
    on_success(lambda run: run.comments.create(text="finished"))
    serve("training")
