"""The paper's augmentation study."""

from engine.context import Context
from engine.jobs import Job, offers
from engine.simulation.wind.dataset import simulate_wind
from engine.simulation.wind.settings import WindSettings
from engine.synthesis.results import AugmentationStudy
from engine.synthesis.settings import AugmentationSettings
from engine.tables import write_table


def run(settings: AugmentationSettings, context: Context) -> AugmentationStudy:
    from engine.datasets import Dataset
    from engine.synthesis.generator import Generator
    from engine.synthesis.quality.augmentation import study, summarize
    from engine.synthesis.real_windows import load_windows

    if settings.datasets:
        real = load_windows(settings.datasets, settings)
    else:
        cases = [simulate_wind(WindSettings(preset=case), context.stage(0, 0)) for case in ("forced", "undamped")]
        real = Dataset(cases).windows(cases[0].x.shape[1], cases[0].rate_hz)
    folds = study(real, Generator.load(settings.generator), settings, context)
    write_table(context.folder / "folds.csv", folds)
    summary = summarize(folds)
    unaided, synthetic, plain = (row for row in summary if row["added_percent"] in (0, 100))
    return {
        "windows": int((real.y >= 0).sum()),
        "origin": real.origin,
        "folds": len(folds) // len(summary),
        "summary": summary,
        "gain": synthetic["gain"],
        "gain_error": synthetic["gain_error"],
        "clear": abs(synthetic["gain"]) > 2 * synthetic["gain_error"],
        "metrics": {
            "accuracy": unaided["accuracy"],
            "accuracy_with_synthetic": synthetic["accuracy"],
            "accuracy_with_noise_and_shift": plain["accuracy"],
        },
    }


def describe(result: AugmentationStudy) -> str:
    layout = "{method:17}{added_percent:5}%{accuracy:10.1%}{spread:8.1%}{gain:+9.1%} ± {gain_error:.1%}"
    heading = f"{'Added data':17}{'Amount':>6}{'Accuracy':>10}{'Spread':>8}{'Gain':>9}"
    return "\n".join([heading, *(layout.format(**row) for row in result["summary"])])


JOB = Job(
    "study-augmentation",
    "Study augmentation",
    "Measure whether synthetic windows help a random forest to tell forced from natural oscillations.",
    AugmentationSettings,
    run,
    describe,
    imports=(
        "engine.datasets",
        "engine.synthesis.generator",
        "engine.synthesis.quality.augmentation",
        "engine.synthesis.real_windows",
    ),
    uses_gpu=True,
    purpose="measure",
    offers=offers.both_classes,
)
