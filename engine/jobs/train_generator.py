"""Pretrain a generator, or train one of the paper's ablations."""

from dataclasses import replace

from engine.context import Context
from engine.jobs import Job, offers
from engine.synthesis.quality.text import describe_quality
from engine.synthesis.results import GeneratorTraining
from engine.synthesis.settings import Architecture, TrainGeneratorSettings


def run(settings: TrainGeneratorSettings, context: Context) -> GeneratorTraining:
    from engine.synthesis.fitting import Transfer
    from engine.synthesis.generator import Generator
    from engine.synthesis.pretraining import all_simulators, source_domain
    from engine.synthesis.quality.holdout import all_at_once, lessons, train_and_assess
    from engine.synthesis.real_windows import load_windows

    architecture = Architecture(**settings.model_dump(include=set(Architecture.model_fields)))
    start: Transfer | Architecture = architecture
    if settings.start_from:
        generator = Generator.load(settings.start_from)
        architecture = generator.classes[0].design.architecture
        start = Transfer(generator, architecture.representation)
    if settings.datasets:
        classes = lessons(load_windows(settings.datasets, settings), settings, context.seed)
    else:
        simulate = all_simulators if architecture.representation == "sequences" else source_domain
        classes = all_at_once(simulate(context.stage(0, 0.1)), context.seed)
    assessed = train_and_assess(classes, start, settings, context.stage(0.1, 1))
    if not settings.datasets:
        assessed = replace(assessed, generator=assessed.generator.without_source_events(set(classes[0].real.event)))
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
        "engine.synthesis.fitting",
        "engine.synthesis.generator",
        "engine.synthesis.pretraining",
        "engine.synthesis.quality.holdout",
        "engine.synthesis.real_windows",
    ),
    uses_gpu=True,
    purpose="train",
    offers=offers.each_real_class,
)
