"""Train HKD-SVM to tell forced oscillations from natural ones."""

from engine.context import Context
from engine.detection.results import DetectorTraining
from engine.detection.settings import TrainDetectorSettings
from engine.jobs import Job, offers


def run(settings: TrainDetectorSettings, context: Context) -> DetectorTraining:
    from engine.detection.training import train_detector

    return train_detector(settings, context)


def describe(result: DetectorTraining) -> str:
    return "\n".join(
        [
            f"Detector {result['model_version']}, for windows of {result['window_s']:g} s at {result['rate_hz']:g} Hz.",
            *(
                f"  {part['side']:<12} {part['windows']:>7,} windows of "
                f"{part['forced']:,} forced and {part['natural']:,} natural events"
                for part in result["split"]
            ),
            "On the held-out events:",
            *(f"  {name.replace('_', ' '):<18} {value:>6.1%}" for name, value in result["metrics"].items()),
            *result["notes"],
        ]
    )


JOB = Job(
    name="train-detector",
    title="Train a detector",
    summary="Train HKD-SVM to tell forced oscillations from natural ones, or fine-tune the starter on your events.",
    settings=TrainDetectorSettings,
    run=run,
    describe=describe,
    needs_out=True,
    imports=("engine.detection.training",),
    uses_gpu=True,
    purpose="train",
    offers=offers.detector_training,
    reading_options=("rate_hz",),
)
