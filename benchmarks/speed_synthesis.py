"""The WGAN: a round of the paper's architecture, pretraining and adapting, beside the paper's form in plain PyTorch."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.hardware import against_the_limit, count_operations
from benchmarks.jobs import run_job
from benchmarks.report import Figure, seconds
from engine.context import Context
from engine.learning.device import CALLS_BEFORE_CAPTURE, choose_device
from engine.simulation.wind.dataset import simulate_wind
from engine.simulation.wind.settings import WindSettings
from engine.synthesis.networks import Critic, GeneratorNetwork, build_networks
from engine.synthesis.settings import TrainGeneratorSettings
from engine.synthesis.training import Trainer

PLAIN = "plain PyTorch"
BATCH, SAMPLES = 128, 200


class PlainCritic(Critic):
    """Its mini-batch layer compares every pair of windows."""

    def forward(self, batches: torch.Tensor) -> torch.Tensor:
        assert self.kernels is not None
        features = self.upper(self.lower(batches))
        points = self.kernels(features).view(len(features), 16, 5)
        likeness = (-(points[:, None] - points).abs().sum(dim=3)).exp().mean(dim=1)
        return self.score(torch.cat([features, likeness], dim=1))


def plain_round_s(paper: TrainGeneratorSettings, device: torch.device) -> float:
    """Two critic updates with the exact second derivative, then one of the generator."""
    generator, critic = GeneratorNetwork(paper, SAMPLES, 0).to(device), PlainCritic(paper, SAMPLES, 0).to(device)
    optimizers = {part: torch.optim.Adam(part.parameters(), 2e-4, (0.5, 0.9)) for part in (generator, critic)}
    real = torch.randn(BATCH, SAMPLES, device=device)

    def update(part: GeneratorNetwork | PlainCritic, loss: torch.Tensor) -> None:
        optimizers[part].zero_grad()
        loss.backward()
        optimizers[part].step()

    def one_round() -> float:
        for _ in range(2):
            with torch.no_grad():
                fake = generator(real[:, :0])
            mixed = real.lerp(fake, torch.rand(BATCH, 1, device=device)).requires_grad_()
            with torch.backends.cudnn.flags(enabled=False):
                slope = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)[0].norm(dim=1)
            update(critic, critic(fake).mean() - critic(real).mean() + 10 * (slope - 1).square().mean())
        update(generator, loss := -critic(generator(real[:, :0])).mean())
        return loss.item()

    return seconds(one_round, repeats=2)


def trainer_for(settings: TrainGeneratorSettings, device: torch.device) -> Trainer:
    generator, critic = build_networks(settings, SAMPLES)
    rows = np.random.default_rng(0).normal(size=(BATCH, SAMPLES))
    return Trainer(generator.to(device), critic.to(device), rows, np.zeros(SAMPLES), settings, *settings.pace("raw"))


def round_s(settings: TrainGeneratorSettings, device: torch.device) -> float:
    """Timed within a real training, which reports after every round, once its graph is captured."""
    warm_ups, ended = CALLS_BEFORE_CAPTURE + 1 if device.type == "cuda" else 1, []
    context = Context(metrics=lambda *_: ended.append(time.perf_counter()))
    trainer_for(settings.model_copy(update={"rounds": warm_ups + 4}), device).train(context, "")
    return float(np.median(np.diff(ended[warm_ups - 1 :])))


def job_s(kind: str, **given: Any) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        return seconds(lambda: run_job(kind, Path(scratch), **given), repeats=1, warm_ups=0)


def run(quick: bool) -> Iterator[Figure]:
    device, paper = choose_device("auto"), TrainGeneratorSettings(preset="paper")
    with tempfile.TemporaryDirectory() as folder:
        simulate_wind(WindSettings(preset="retuned", count=80), Context()).save(Path(folder))
        adapting_s = job_s("synthesize", datasets=[folder])
    yield Figure("Adapt to 80 windows, report, and sample 1,000", adapting_s, "s", note="imports included")

    plain_s = plain_round_s(paper, device)
    name, ours_s = "One WGAN round, the paper's architecture", round_s(paper, device)
    yield Figure(name, 1000 * ours_s, "ms", 1000 * plain_s, PLAIN)
    yield against_the_limit(name, ours_s, count_operations(trainer_for(paper, device).round), device)
    patched_s = round_s(paper.model_copy(update={"patch": 20}), device)
    yield Figure("The same with 20 samples in each LSTM step", 1000 * patched_s, "ms", 1000 * plain_s, PLAIN)
    if not quick:
        note = f"simulation and report included; plain is extrapolated to the paper's {paper.rounds:,} rounds"
        yield Figure(
            "Pretrain the default generator", job_s("train-generator"), "s", plain_s * paper.rounds, PLAIN, note
        )
