"""Train LCGS-Net for one grid."""

from collections.abc import Mapping, Sequence

from engine.context import Context
from engine.jobs import Job, offers
from engine.localization.lcgs.results import BEST_FIT, LocalizerTraining, Setup
from engine.localization.lcgs.settings import LocalizerSettings


def run(settings: LocalizerSettings, context: Context) -> LocalizerTraining:
    from engine.localization.lcgs.report import train_localizer

    return train_localizer(settings, context)


def score_table(result: Setup, rows: Sequence[tuple[str, Mapping[str, object]]]) -> str:
    lines = [
        f"{result['grid']}, {result['candidates']} candidates, {result['samples']['test']:,} held-out "
        f"{result['origin']} samples",
        f"{'':<52}{'Accuracy':>9}{'Macro-F1':>10}{'Distance':>10}",
        *(
            f"{name:<52}{scores['accuracy']:>9.1%}{scores['macro_f1']:>10.1%}{scores['graph_distance_error']:>10.2f}"
            for name, scores in rows
        ),
    ]
    return "\n".join(lines)


def describe(result: LocalizerTraining) -> str:
    rows: list[tuple[str, Mapping[str, object]]] = [
        (result["method"], result["metrics"]),
        *((f"  {row['disturbance']}", row) for row in result["disturbances"]),
        *((f"  {row['observability']:.0%} of buses seen", row) for row in result["by_observability"]),
        *([(BEST_FIT, result["best_fit"])] if "best_fit" in result else []),
        ("The bus with the largest swing", result["largest_swing"]),
    ]
    return score_table(result, rows)


JOB = Job(
    name="train-localizer",
    title="Train a localizer",
    summary="Train LCGS-Net to name the bus where an oscillation starts, on one grid.",
    settings=LocalizerSettings,
    run=run,
    describe=describe,
    needs_out=True,
    imports=("engine.localization.lcgs.report", "torch_geometric.nn"),
    uses_gpu=True,
    purpose="train",
    offers=offers.localizer_training,
)
