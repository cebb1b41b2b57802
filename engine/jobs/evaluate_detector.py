"""Measure two detectors on the same labelled data."""

from engine.context import Context
from engine.detection.results import DetectorComparison
from engine.detection.settings import rate_setting
from engine.jobs import Job, offers
from engine.settings import Datasets, DetectorFolder, Settings, setting


class EvaluateDetectorSettings(Settings):
    datasets: Datasets = setting(
        ..., "Labelled data that neither detector was trained on.", flag="datasets", min_length=1
    )
    rate_hz: float | None = rate_setting()
    candidate: DetectorFolder = setting(None, "The detector to measure. Left out, the starter.")
    detector: DetectorFolder = setting(
        None, "The detector to compare it with. Left out, the project's own, or the starter.", flag="--current"
    )


def run(settings: EvaluateDetectorSettings, context: Context) -> DetectorComparison:
    from engine.detection.comparison import compare_detectors

    return compare_detectors(settings.datasets, settings.rate_hz, settings.candidate, settings.detector, context)


def describe(result: DetectorComparison) -> str:
    metrics = result["metrics"]
    names = [name for name in metrics if not name.startswith("current_")]
    return "\n".join(
        [
            f"{result['events']:,} events{'':<6} {'Candidate':>12} {'Current':>9}",
            *(
                f"{name.replace('_', ' '):<18} {metrics[name]:>9.1%} {metrics['current_' + name]:>9.1%}"
                for name in names
            ),
            *result["notes"],
        ]
    )


JOB = Job(
    name="evaluate-detector",
    title="Compare detectors",
    summary="Measure a detector beside the current one, on the same labelled events.",
    settings=EvaluateDetectorSettings,
    run=run,
    describe=describe,
    imports=("engine.detection.comparison",),
    purpose="measure",
    offers=offers.labelled_signals,
    reading_options=("rate_hz",),
)
