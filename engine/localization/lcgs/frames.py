"""The sequences that the encoder reads: rows by places by steps by features.

Every channel of a row is scaled by one factor and turned by one angle. Normalizing each alone would destroy the
relative amplitudes and phases that locate the source.
"""

import math

import torch
from torch import Tensor, nn

from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.settings import Architecture
from engine.localization.lcgs.tones import rms
from engine.localization.lcgs.views import Seen, Views
from engine.simulation.wideband.dataset import PHASE_TURNS

POINTS_PER_STEP = {"patches": 20, "samples": 1}
_TINY = 1e-12


class Frames(nn.Module):
    bus: Tensor
    quantity: Tensor
    typical: Tensor
    turns: Tensor

    def __init__(self, layout: Layout, architecture: Architecture) -> None:
        super().__init__()
        self._layout, self._architecture = layout, architecture
        if architecture.encoding == "tones":
            self.features = 10 + 2 * layout.voltages
        else:
            self.features = POINTS_PER_STEP[architecture.encoding] * (3 if architecture.shared_waveform else 1)
        self.register_buffer("turns", torch.tensor(PHASE_TURNS, dtype=torch.complex64), persistent=False)
        self.register_buffer("bus", torch.tensor(layout.channel_bus), persistent=False)
        self.register_buffer("quantity", torch.tensor(layout.channel_quantity), persistent=False)
        # Each channel's usual size beside the others, fixed by the training data.
        self.register_buffer("typical", torch.ones(layout.channels))

    def calibrate(self, views: Views) -> None:
        some = views[:: max(1, len(views) // 2000)]
        size = swing(some.values).where(some.error.isfinite(), torch.nan)
        typical = (size / size.nanmean(dim=1, keepdim=True)).nanmean(dim=0).nan_to_num(1)
        for quantity in self.quantity.unique():
            alike = self.quantity == quantity
            # A channel that hardly ever moves would otherwise have its noise blown up.
            self.typical[alike] = typical[alike].clamp(min=0.1 * typical[alike].mean() + _TINY)

    def forward(self, seen: Seen) -> Tensor:
        gain = seen.present / self.typical[seen.channel]
        # Voltages set the scale and the phase where any is seen, because they vary least from source to source.
        say = torch.where(self.quantity[seen.channel] < self._layout.voltages, 1.0, 1e-3) * seen.present
        size = swing(seen.values) * gain
        scale = (size * say).sum(dim=1, keepdim=True) / (say.sum(dim=1, keepdim=True) + _TINY) + _TINY
        if self._architecture.encoding != "tones":
            points = seen.values * (gain / scale)[..., None]
            if self._architecture.shared_waveform:
                points = self._beside_shared_waveform(points, size * say**2, seen)
            return points.unflatten(2, (-1, self.features))

        size, amplitude = size / scale, seen.values * (gain / scale)
        reference = (amplitude * (size * say**2)).sum(dim=1, keepdim=True)
        amplitude = amplitude * reference.sgn().conj()
        real, imaginary, log_size = amplitude.real, amplitude.imag, (size + 1e-3).log()
        sine = imaginary / (size + _TINY)
        doubt = seen.error * gain / scale / (size + 1e-3)
        features = [
            log_size,
            real / (size + _TINY),
            sine,
            # Buses near each other differ by a few percent, so the region around the reference is magnified.
            _squash(4 * log_size),
            _squash(4 * sine),
            _squash(2 * real),
            _squash(2 * imaginary),
            _squash(20 * doubt),
            (4 * band_position(seen.frequency_hz, self._layout) - 2)[:, None].expand_as(size),
            seen.present.float(),
        ]
        # A flow times its own bus's voltage is the oscillation's power, which leaves the source.
        for voltage in self._own_voltages(amplitude, seen):
            power = amplitude * voltage.conj()
            features += [_squash(power.real), _squash(power.imag)]
        return torch.stack(features, dim=2)[:, :, None]

    def _beside_shared_waveform(self, points: Tensor, say: Tensor, seen: Seen) -> Tensor:
        """Each point, then what the row's voltages share at that instant, and the same a quarter cycle late.

        A tone starts at any phase, so a channel alone cannot show its phase against the others.
        """
        turn = self.turns[seen.channel % 3, None]
        spectrum = (torch.fft.rfft(points) * turn.conj() * say[..., None]).sum(dim=1, keepdim=True)
        shared = torch.fft.ifft(spectrum, points.shape[2])
        shared = shared / (rms(shared)[..., None] + 1e-30) * turn
        return torch.stack([points, shared.real, shared.imag], dim=3).flatten(2)

    def _own_voltages(self, amplitude: Tensor, seen: Seen) -> list[Tensor]:
        bus, quantity = self.bus[seen.channel], self.quantity[seen.channel]
        parts = torch.stack([amplitude.real, amplitude.imag, seen.present.float()])
        empty = parts.new_zeros(3, len(bus), len(self._layout.buses))
        voltages = []
        for voltage in range(self._layout.voltages):
            summed = empty.scatter_add(2, bus.expand(3, -1, -1), parts * (quantity == voltage))
            real, imaginary, count = summed.gather(2, bus.expand(3, -1, -1))
            voltages.append(torch.complex(real, imaginary) / count.clamp(min=1))
        return voltages


def swing(values: Tensor) -> Tensor:
    """Rows by channels: how far each swings."""
    return values.abs() if values.is_complex() else rms(values)


def band_position(frequency_hz: Tensor, layout: Layout) -> Tensor:
    """From 0 to 1 across the band, on a scale halfway between linear and logarithmic."""
    low, high = layout.lowest_hz, layout.highest_hz
    within = frequency_hz.clamp(low, high)
    return ((within - low) / (high - low) + (within / low).log() / math.log(high / low)) / 2


def _squash(value: Tensor) -> Tensor:
    """Linear near zero and logarithmic beyond, like asinh but several times quicker."""
    return (value.abs() + 1).log().copysign(value)
