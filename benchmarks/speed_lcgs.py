"""LCGS-Net on IEEE 14: an epoch of 8,000 samples, and batched inference, beside the paper's form in plain PyTorch.

The default reads tones, which is far less work. On raw points it does what the plain network does, bar masked channels.
"""

import time
from collections.abc import Iterator

import torch
from torch import nn
from torch.nn import functional

from benchmarks.hardware import against_the_limit, count_operations
from benchmarks.report import Figure, seconds
from engine.context import Context
from engine.grids import load_grid
from engine.learning.device import choose_device
from engine.localization.lcgs.experiment import Experiment
from engine.localization.lcgs.settings import LocalizerSettings
from engine.localization.lcgs.training import probabilities
from engine.localization.lcgs.wideband_examples import wideband_examples
from engine.simulation.wideband.dataset import simulate_wideband

EPOCH_SAMPLES = 8000
PLAIN = "plain PyTorch"


class PlainLcgs(nn.Module):
    """An LSTM reads every point of every channel, masked or not."""

    def __init__(self, buses: int = 14, candidates: int = 5, width: int = 128) -> None:
        super().__init__()
        self.encoder = nn.LSTM(1, width, batch_first=True)
        self.attention, self.gate = nn.Linear(width, 1), nn.Linear(2 * width, 1)
        self.smooth, self.contrast = nn.Linear(width, width), nn.Linear(width, width)
        self.decide = nn.Linear(buses * width, candidates)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        channels = self.encoder(x.reshape(-1, x.shape[3], 1))[1][0].view(*x.shape[:3], -1)
        buses = (self.attention(channels).softmax(dim=2) * channels).sum(dim=2)
        near = (buses + buses.roll(1, dims=1) + buses.roll(-1, dims=1)) / 3
        smooth, contrast = self.smooth(near).relu(), self.contrast(buses - near).relu()
        gate = self.gate(torch.cat([smooth, contrast], dim=2)).sigmoid()
        return self.decide(smooth.lerp(contrast, gate).flatten(1))


def plain_seconds_per_sample(batch_size: int, device: torch.device) -> tuple[float, float]:
    """For training, and for inference."""
    network = PlainLcgs().to(device)
    optimizer = torch.optim.AdamW(network.parameters(), 5e-4)
    x, y = torch.randn(batch_size, 14, 6, 200), torch.randint(5, (batch_size,))

    def step() -> float:
        loss = functional.cross_entropy(network(x.to(device)), y.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    training_s = seconds(step, repeats=1)
    with torch.no_grad():
        return training_s / batch_size, seconds(lambda: network(x.to(device)).cpu(), 1, warm_ups=0) / batch_size


def run(quick: bool) -> Iterator[Figure]:
    device, batch_size = choose_device("auto"), 8 if quick else 64
    plain = plain_seconds_per_sample(batch_size, device)
    default = LocalizerSettings(preset="wideband", samples=500 if quick else 10_000, epochs=3)
    yield from _measure("the default tones", default, plain, device)
    few = 10_000 if device.type == "cuda" else 160
    paper = LocalizerSettings(preset="paper", samples=50 if quick else few, epochs=2, batch_size=batch_size)
    yield from _measure("the paper's raw points", paper, plain, device)


def _measure(
    name: str, settings: LocalizerSettings, plain_s: tuple[float, float], device: torch.device
) -> Iterator[Figure]:
    samples = simulate_wideband(settings.wideband(), load_grid(settings.grid), Context())
    experiment = Experiment(wideband_examples([samples], settings.encoding, 0, device), 0)
    train, test = experiment.split.train, experiment.split.test
    scale, started = EPOCH_SAMPLES / len(train), time.perf_counter()
    rows = len(experiment.examples.show(train, None, None))
    yield Figure(f"With {name}: prepare 8,000 samples, once", (time.perf_counter() - started) * scale, "s")

    ends: list[float] = []
    network = experiment.train(settings, Context(metrics=lambda *_: ends.append(time.perf_counter())))
    epoch_s = (ends[-1] - ends[0]) / (len(ends) - 1) * scale
    note = f"ours with validation, from {len(train):,} samples; plain is extrapolated from one step"
    yield Figure(f"With {name}: an epoch of 8,000 samples", epoch_s, "s", plain_s[0] * EPOCH_SAMPLES, PLAIN, note)

    trial = experiment.test(settings)
    counted = trial.seen(trial.rows[:2])
    operations = count_operations(lambda: network.train()(counted).logits.sum().backward()) / 2 * rows * scale
    yield against_the_limit(f"With {name}: that epoch", epoch_s, operations, device)

    network.eval()
    inference_s = seconds(lambda: probabilities(network, experiment.test(settings)), repeats=3) / len(test)
    title = f"With {name}: batched inference from waveforms, a sample"
    yield Figure(title, 1e3 * inference_s, "ms", 1e3 * plain_s[1], PLAIN)
