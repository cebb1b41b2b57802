"""Make more windows from a generator as it is."""

import numpy as np

from engine.context import Context
from engine.jobs import Job
from engine.jobs.synthesize import PRODUCT
from engine.synthesis.quality.text import describe_windows
from engine.synthesis.results import Sampled
from engine.synthesis.settings import SampleSettings


def run(settings: SampleSettings, context: Context) -> Sampled:
    from engine.learning.weights import read_card
    from engine.synthesis.generator import BUNDLED_GENERATOR, Generator

    generator = Generator.load(settings.generator)
    synthetic = generator.sample(settings.count, context)
    synthetic.save(context.folder)
    np.save(context.folder / PRODUCT, synthetic.x)
    limits = read_card(settings.generator or BUNDLED_GENERATOR).limits
    return {"windows": len(synthetic), **generator.facts(), "limits": limits}


JOB = Job(
    "sample-generator",
    "Sample a generator",
    "Make more synthetic windows from a trained generator.",
    SampleSettings,
    run,
    lambda result: "\n".join([describe_windows(result["windows"], result), *result["limits"]]),
    needs_out=True,
    product=PRODUCT,
    imports=("engine.learning.weights", "engine.synthesis.generator"),
    uses_gpu=True,
    purpose="synthesize",
)
