"""Running a job as a command would, but in this process."""

import tempfile
from pathlib import Path

from engine.context import Context
from engine.jobs import find_job


def run_job(kind: str, scratch: Path, seed: int = 0, **given: object) -> Path:
    """The new folder of its results, within `scratch`."""
    job, folder = find_job(kind), Path(tempfile.mkdtemp(dir=scratch))
    job.execute(job.settings.parse(given), Context(folder, seed=seed))
    return folder
