"""Repeat the LCGS-Net paper's experiments."""

from engine.context import Context
from engine.jobs import Job, Result
from engine.jobs.train_localizer import score_table
from engine.localization.lcgs.settings import LocalizerStudySettings


def run(settings: LocalizerStudySettings, context: Context) -> Result:
    from engine.localization.lcgs.study import study_localizer

    return study_localizer(settings, context)


def describe(result: Result) -> str:
    return score_table(result, [(f"{row['experiment']}: {row['case']}", row) for row in result["rows"]])


JOB = Job(
    name="study-localizer",
    title="Study a localizer",
    summary="Compare LCGS-Net with its ablations and baselines, under disturbances, masks and candidate counts.",
    settings=LocalizerStudySettings,
    run=run,
    describe=describe,
)
