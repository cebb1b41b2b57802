"""Adapt a pretrained generator to a few real windows, and make more like them."""

import numpy as np

from engine.context import Context
from engine.jobs import Job, offers
from engine.synthesis.quality.text import describe_quality, describe_windows
from engine.synthesis.results import Synthesized
from engine.synthesis.settings import SynthesizeSettings

PRODUCT = "synthetic.npy"


def run(settings: SynthesizeSettings, context: Context) -> Synthesized:
    from engine.synthesis.real_windows import check_count, load_windows

    real = load_windows(settings.datasets, settings)
    check_count(settings.count, real.x.shape[1])

    from engine.synthesis.fitting import Transfer
    from engine.synthesis.generator import Generator
    from engine.synthesis.quality.holdout import lessons, train_and_assess

    start = Transfer(Generator.load(settings.generator), settings.representation, settings.transfer)
    assessed = train_and_assess(lessons(real, settings, context.seed), start, settings, context.stage(0, 0.9))
    if assessed.refusal:
        raise assessed.refusal
    synthetic = assessed.generator.sample(settings.count, context.stage(0.9, 1))
    assessed.save(context)
    synthetic.save(context.folder)
    np.save(context.folder / PRODUCT, synthetic.x)
    return {"windows": len(synthetic), **assessed.report}


JOB = Job(
    "synthesize",
    "Synthesize windows",
    "Adapt the pretrained generator to a few real windows, make more like them, and report their quality.",
    SynthesizeSettings,
    run,
    lambda result: f"{describe_windows(result['windows'], result)}\n{describe_quality(result)}",
    needs_out=True,
    product=PRODUCT,
    imports=(
        "engine.synthesis.fitting",
        "engine.synthesis.generator",
        "engine.synthesis.quality.holdout",
        "engine.synthesis.real_windows",
    ),
    uses_gpu=True,
    purpose="synthesize",
    offers=offers.synthesis,
)
