"""Forced or natural, for each row of an array of windows."""

from pathlib import Path

from engine.context import Context
from engine.detection.results import Classification
from engine.errors import InputError
from engine.jobs import Job
from engine.settings import DetectorFolder, Settings, setting


class ClassifySettings(Settings):
    windows: Path = setting(
        ...,
        "A .npy file of windows by samples or by channels by samples, or a .npz file that has them as x.",
        flag="windows",
    )
    rate_hz: float = setting(..., "Sample rate of the windows.", unit="Hz", flag="--rate", gt=0, le=1e6)
    model: DetectorFolder = setting(None, "A trained detector. Left out, the starter.")


def run(settings: ClassifySettings, context: Context) -> Classification:
    from engine.detection.detector import load_detector
    from engine.formats.arrays import load_arrays, windows_of
    from engine.formats.options import blaming
    from engine.formats.sources import open_sources

    sources = open_sources([settings.windows])
    with blaming(settings.windows.name):
        if len(sources) != 1:
            raise InputError("one array of windows is needed; classify-batch takes many")
        windows = windows_of(load_arrays(sources[0]))
    return load_detector(settings.model).report(windows, settings.rate_hz)


def describe(result: Classification) -> str:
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
