"""HKD-SVM as one would first write it, in eager PyTorch and SciPy: the yardstick for the detector's speed."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pywt
import torch
from scipy import ndimage, signal, stats
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset


class PlainNetwork(nn.Module):
    filters: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("filters", torch.tensor(pywt.Wavelet("db4").filter_bank[:2]).flip(1).unsqueeze(1))
        self.levels = nn.ModuleList()
        for (before, after), dropout in zip(pairwise((1, 16, 32, 32)), (0.1, 0.2, 0.3), strict=True):
            convolution = nn.Conv1d(2 * before, after, 3, padding=1)
            self.levels.append(nn.Sequential(convolution, nn.BatchNorm1d(after), nn.ReLU(), nn.Dropout(dropout)))
        self.features, self.classes = nn.Linear(32, 32), nn.Linear(32, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for level in self.levels:
            channels = x.shape[1]
            x = level(functional.conv1d(x, self.filters.repeat(channels, 1, 1), None, 2, 3, groups=channels))
        return self.features(x.mean(dim=2))


def plain_features(x: np.ndarray, rate_hz: float) -> list[float]:
    steps, magnitude = np.diff(x), np.abs(np.fft.rfft(x))
    frequency_hz = np.fft.rfftfreq(len(x), 1 / rate_hz)
    centre_hz = frequency_hz @ magnitude / magnitude.sum()
    return [
        x.mean(),
        variance := x.var(),
        np.ptp(x),
        stats.kurtosis(x, fisher=False),
        np.abs(steps).mean(),
        np.sqrt(steps @ steps / variance),
        np.std(x - ndimage.uniform_filter1d(x, 5)),
        np.ptp(np.correlate(x, x, "full")[len(x) - 1 :]),
        centre_hz,
        np.sqrt((frequency_hz - centre_hz) ** 2 @ magnitude / magnitude.sum()),
        magnitude.max() / magnitude.mean(),
        stats.kurtosis(magnitude, fisher=False),
        stats.entropy(magnitude, base=2),
        stats.entropy(signal.welch(x, rate_hz)[1], base=2),
        x @ x,
        stats.entropy(x * x, base=2),
        np.std(np.sum(np.abs(signal.stft(x, rate_hz, nperseg=128)[2]) ** 2, axis=0)),
    ]


def plain_window(network: PlainNetwork, x: np.ndarray, rate_hz: float) -> np.ndarray:
    with torch.no_grad():
        deep = network(torch.tensor(x, dtype=torch.float32, device=network.filters.device)[None, None]).cpu()
    return np.append(plain_features(x, rate_hz), deep)


def plain_step(network: PlainNetwork, x: np.ndarray, y: np.ndarray) -> Callable[[], float]:
    optimizer, device = torch.optim.AdamW(network.parameters(), 5e-4), network.filters.device
    loader = DataLoader(TensorDataset(torch.tensor(x[:, None]), torch.tensor(y)), 256, shuffle=True, drop_last=True)
    batches = (batch for _ in range(1000) for batch in loader)

    def step() -> float:
        windows, classes = next(batches)
        loss = functional.cross_entropy(network.classes(network(windows.to(device))), classes.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step
