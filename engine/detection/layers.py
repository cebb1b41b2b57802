"""The layers that the encoders share.

They take batches by channels by 1 by time, with the channels last in memory: on a CPU, two-dimensional convolutions
in that layout are about three times as fast as one-dimensional ones.
"""

from functools import cache

import numpy as np
import pywt
import torch
from torch import nn
from torch.nn import functional

from engine.detection.encoders import DEEP_FEATURES
from engine.detection.settings import Architecture
from engine.detection.wavelets import dwt_matrix

SHORT_SIGNAL = 64


class ChannelsLast(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.transpose(1, 2).contiguous().unsqueeze(1).permute(0, 3, 1, 2)


class Dwt(nn.Module):
    """One level of the wavelet transform: the channels' approximations, then their details, at half the length."""

    def __init__(self, wavelet: str) -> None:
        super().__init__()
        self.wavelet = wavelet

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, channels, _, length = x.shape
        if length > SHORT_SIGNAL:
            return _filtered(x, self.wavelet)
        # A short signal takes one product, which leaves the bands side by side in memory.
        bands = _dwt_matrix(self.wavelet, length, x.device).expand(batch, -1, -1).bmm(x.squeeze(2).transpose(1, 2))
        return bands.view(batch, 1, -1, 2 * channels).permute(0, 3, 1, 2)


@cache
def _taps(wavelet: str, channels: int, device: torch.device) -> list[torch.Tensor]:
    low_and_high = pywt.Wavelet(wavelet).filter_bank[:2]
    return [torch.tensor(taps[::-1], device=device).repeat(channels, 1, 1, 1) for taps in low_and_high]


def _filtered(x: torch.Tensor, wavelet: str) -> torch.Tensor:
    if x.shape[-1] % 2:
        x = functional.pad(x, (0, 1))
    filters = _taps(wavelet, x.shape[1], x.device)
    padding = (0, filters[0].shape[-1] // 2 - 1)
    bands = [functional.conv2d(x, taps, None, (1, 2), padding, groups=len(taps)) for taps in filters]
    # Joined along the last axis, since one channel alone does not tell torch which layout to keep.
    return torch.cat([band.permute(0, 2, 3, 1) for band in bands], dim=3).permute(0, 3, 1, 2)


@cache
def _dwt_matrix(wavelet: str, length: int, device: torch.device) -> torch.Tensor:
    return torch.tensor(dwt_matrix(wavelet, length), device=device).flatten(0, 1)


class Dropout(nn.Module):
    """Dropout from one random byte for each value. torch's own takes longer on a CPU than all the convolutions."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.threshold = round(share * 256)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not self.training or not self.threshold:
            return x
        words = torch.empty(x.numel() // 8 + 1, dtype=torch.int64, device=x.device).random_(-(2**63), None)
        kept = words.view(torch.uint8).ge_(self.threshold).as_strided(x.shape, x.stride())
        return x * kept.to(x.dtype).mul_(256 / (256 - self.threshold))


class Pooled(nn.Linear):
    """The mean over time, mapped to the deep features."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, DEEP_FEATURES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.mean(dim=(2, 3)))


class OverTime(nn.Sequential):
    """Applies layers that take batches by time by channels."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.squeeze(2).transpose(1, 2)).transpose(1, 2).unsqueeze(2)


def frames(inputs: int, architecture: Architecture) -> list[nn.Module]:
    """Shortens the waveform for the sequence models, which are slow and forgetful over a thousand steps."""
    length, width = 12 if architecture.view == "waveform" else 1, architecture.widths[-1]
    return [ChannelsLast(), nn.Conv2d(inputs, width, (1, length), (1, length)), nn.BatchNorm2d(width), nn.ReLU()]


def convolution(inputs: int, outputs: int, dropout: float, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
    layer = nn.Conv2d(inputs, outputs, (1, 3), (1, stride), (0, dilation), (1, dilation), bias=False)
    return [layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True), Dropout(dropout)]


def levels(inputs: int, architecture: Architecture) -> list[tuple[int, int, float]]:
    """Each layer's channels in and out, and its dropout, which rises evenly from the first layer to the last."""
    widths = architecture.widths
    dropouts = np.linspace(architecture.first_dropout, architecture.last_dropout, len(widths)).tolist()
    return list(zip((inputs, *widths[:-1]), widths, dropouts, strict=True))
