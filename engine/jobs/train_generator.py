"""Pretrain a generator, or train one of the paper's ablations."""

from dataclasses import replace

from engine.context import Context
from engine.jobs import Job, offers
from engine.simulation.wind.dataset import simulate_wind
from engine.simulation.wind.settings import WindSettings
from engine.synthesis.quality.text import describe_quality
from engine.synthesis.results import GeneratorTraining
from engine.synthesis.settings import Architecture, TrainGeneratorSettings

# Beyond any seed that a user can give, so that no stored dataset holds the events that are simulated here.
_PRIVATE_SEED = 2**32


def run(settings: TrainGeneratorSettings, context: Context) -> GeneratorTraining:
    from engine.synthesis.generator import Generator
    from engine.synthesis.quality.holdout import train_and_assess
    from engine.synthesis.real_windows import load_windows

    start: Generator | Architecture = Architecture(**settings.model_dump(include=set(Architecture.model_fields)))
    if settings.start_from:
        start = Generator.load(settings.start_from)
    if settings.datasets:
        real = load_windows(settings.datasets, settings)
    else:
        source = simulate_wind(WindSettings(), replace(context.stage(0, 0.1), seed=_PRIVATE_SEED + context.seed))
        real = replace(source, x=source.x.astype(float))
    assessed = train_and_assess(real, start, settings, context.stage(0.1, 1))
    if not settings.datasets:
        assessed.generator.design.source_events = sorted(set(assessed.generator.design.source_events) - set(real.event))
    if not assessed.refusal:
        assessed.save(context)
    return assessed.report


JOB = Job(
    "train-generator",
    "Train a generator",
    "Train a BiLSTM-WGAN on many windows, as a generator to adapt from.",
    TrainGeneratorSettings,
    run,
    describe_quality,
    needs_out=True,
    imports=(
        "engine.synthesis.generator",
        "engine.synthesis.quality.holdout",
        "engine.synthesis.real_windows",
    ),
    uses_gpu=True,
    purpose="train",
    offers=offers.each_real_class,
)
