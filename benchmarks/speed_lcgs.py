"""LCGS-Net on IEEE 14: an epoch of 8,000 samples, and batched inference, beside the paper's form in plain PyTorch."""

import time
from collections.abc import Iterator

import torch
from torch import nn
from torch.nn import functional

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

    training_s = seconds(step, repeats=2)
    with torch.no_grad():
        return training_s / batch_size, seconds(lambda: network(x.to(device)).cpu(), repeats=1) / batch_size


def run(quick: bool) -> Iterator[Figure]:
    device, settings = choose_device("auto"), LocalizerSettings(samples=500 if quick else 10_000, epochs=4)
    grid, started = load_grid(settings.grid), time.perf_counter()
    samples = simulate_wideband(settings, grid, Context())
    yield Figure("Simulate a wideband sample, IEEE 14", 1000 * (time.perf_counter() - started) / len(samples), "ms")

    experiment = Experiment(wideband_examples([samples], settings.encoding, 0, device), 0)
    scale = EPOCH_SAMPLES / len(experiment.split.train)
    finding_s = seconds(lambda: experiment.examples.show(experiment.split.train, None, None), repeats=1, warm_ups=0)
    yield Figure("Find the tones of 8,000 samples, once for a training", finding_s * scale, "s")

    ends: list[float] = []
    network = experiment.train(settings, Context(metrics=lambda *_: ends.append(time.perf_counter())))
    batch_size = 4 if quick else 64
    plain_training_s, plain_inference_s = plain_seconds_per_sample(batch_size, device)
    yield Figure(
        "One LCGS-Net epoch, IEEE 14, 8,000 samples",
        (ends[-1] - ends[0]) / (len(ends) - 1) * scale,
        "s",
        plain_training_s * EPOCH_SAMPLES,
        PLAIN,
        f"ours includes validation; plain is extrapolated from two steps of {batch_size} samples",
    )
    inference_s = seconds(lambda: probabilities(network, experiment.test(settings)), repeats=3)
    yield Figure(
        "LCGS-Net inference, batched, a sample",
        1000 * inference_s / len(experiment.split.test),
        "ms",
        1000 * plain_inference_s,
        PLAIN,
        "from the waveforms, finding the tones included",
    )
