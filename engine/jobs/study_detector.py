"""Repeat the HKD-SVM paper's studies."""

from engine.context import Context
from engine.detection.results import DetectorStudy
from engine.detection.studies.plan import StudyDetectorSettings
from engine.jobs import Job, offers


def run(settings: StudyDetectorSettings, context: Context) -> DetectorStudy:
    from engine.detection.studies.running import run_studies

    return run_studies(settings, context)


def describe(result: DetectorStudy) -> str:
    size = result["size"]
    lines = [
        f"Seeds: {size['seeds']}. Epochs: {size['epochs']}. Each seed has about {size['train_windows']:,} training and "
        f"{size['test_windows']:,} test windows of {size['events']:,} events.",
        *result["notes"],
    ]
    for study in result["studies"]:
        lines += ["", f"{study['title']:<52}Accuracy %      F1 %   Wilcoxon p"]
        lines += [
            f"  {row['condition']:<22}{row['model']:<28}{100 * row['accuracy']:5.1f} ± {100 * row['accuracy_sd']:4.1f}"
            f"{100 * row['f1']:8.1f}" + ("" if row["p_value"] is None else f"{row['p_value']:13.3g}")
            for row in result["rows"]
            if row["study"] == study["name"]
        ]
    return "\n".join(lines)


JOB = Job(
    name="study-detector",
    title="Study the detector",
    summary="Repeat the HKD-SVM paper's ablations and comparisons over several seeds, with the Wilcoxon test.",
    settings=StudyDetectorSettings,
    run=run,
    describe=describe,
    imports=("engine.detection.studies.running",),
    uses_gpu=True,
    purpose="measure",
    offers=offers.both_classes,
    reading_options=("rate_hz",),
)
