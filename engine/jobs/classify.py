"""Forced or natural, for each row of an array of windows."""

from pathlib import Path

from engine.context import Context
from engine.errors import InputError
from engine.jobs import Job, Result
from engine.settings import DetectorFolder, Settings, setting


class ClassifySettings(Settings):
    windows: Path = setting(
        ..., "A .npy file of windows by samples, or a .npz file that has them as x.", flag="windows"
    )
    rate_hz: float = setting(..., "Sample rate of the windows.", unit="Hz", flag="--rate", gt=0, le=1e6)
    model: DetectorFolder = setting(None, "A trained detector. Left out, the starter.")


def run(settings: ClassifySettings, context: Context) -> Result:
    import numpy as np

    from engine.formats.arrays import load_arrays
    from engine.formats.sources import open_sources

    found = [load_arrays(source) for source in open_sources([settings.windows])]
    if len(found) != 1 or "x" not in found[0]:
        raise InputError(
            f"{settings.windows.name}: one array of windows is needed (x, in a .npz file); see classify-batch"
        )

    from engine.detection.detector import load_detector

    return load_detector(settings.model).report(np.atleast_2d(found[0]["x"]), settings.rate_hz)


def describe(result: Result) -> str:
    problems = {problem["row"]: problem["message"] for problem in result["problems"]}
    rows = enumerate(zip(result["p_forced"], result["verdict"], strict=True))
    lines = [f"{row:>6}  {p:>8.3f}  {verdict}  {problems.get(row, '')}".rstrip() for row, (p, verdict) in rows]
    return "\n".join(["   Row  p_forced  Verdict", *lines])


JOB = Job(
    name="classify",
    title="Classify windows",
    summary="Say whether each window in an array is a forced or a natural oscillation.",
    settings=ClassifySettings,
    run=run,
    describe=describe,
    queue=None,
)
