"""Repeat the LCGS-Net paper's experiments."""

from engine.context import Context
from engine.jobs import Job, offers
from engine.jobs.train_localizer import score_table
from engine.localization.lcgs.results import LocalizerStudy
from engine.localization.lcgs.settings import LocalizerStudySettings


def run(settings: LocalizerStudySettings, context: Context) -> LocalizerStudy:
    from engine.localization.lcgs.study import study_localizer

    return study_localizer(settings, context)


def describe(result: LocalizerStudy) -> str:
    return score_table(result, [(f"{row['experiment']}: {row['case']}", row) for row in result["rows"]])


JOB = Job(
    name="study-localizer",
    title="Study a localizer",
    summary="Compare LCGS-Net with its ablations and baselines, under disturbances, masks and candidate counts.",
    settings=LocalizerStudySettings,
    run=run,
    describe=describe,
    imports=("engine.localization.lcgs.study", "torch_geometric.nn"),
    uses_gpu=True,
    purpose="measure",
    offers=offers.known_sources,
)
