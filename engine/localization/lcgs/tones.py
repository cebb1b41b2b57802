"""From waveforms to the complex amplitudes of their oscillations. Waveforms are samples by channels by time.

A source shows in the ratios between channels. Any linear measure of a tone keeps those ratios, so a windowed
spectrum's value at the peak serves, and neither frequency nor damping has to be estimated well.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from engine.localization.lcgs.views import Views
from engine.simulation.wideband.settings import POINTS, Band

MOST_TONES = 3
_FFT_POINTS = 256
# A tone's power against the strongest tone's, which keeps out the window's side lobes, and against the noise floor.
_WEAKEST_TONE = 3e-3
_CLEAR_OF_FLOOR = 3.0
# A spectrum whose floor is this far below its peak holds no bad points worth mending.
_CLEAN_FLOOR = 1e-5
# Above this floor, noise harms the amplitudes more than a flatter window's leakage does.
_NOISY_FLOOR = 2e-4
_MENDING_ROUNDS = 3
_REFITS = 4
_OUTLIER_DEVIATIONS = 4.0
_TINY = 1e-20


@dataclass(frozen=True)
class _Spectrum:
    values: Tensor
    # Samples by bins: the power of all channels, each against its own level.
    pooled: Tensor
    # The noise power in each channel's bins, and in the pooled ones.
    noise: Tensor
    floor: Tensor


def find_tones(x: Tensor, band: Band) -> Views:
    """A row for each clear tone of each sample, and always one for its strongest."""
    spectrum = _spectrum(x, band, _hann(x))
    values, noise = spectrum.values, spectrum.noise
    if (rough := spectrum.floor > _CLEAN_FLOOR * spectrum.pooled.amax(dim=1)).any():
        x = x.index_put((rough,), mend(x[rough], band))
        spectrum, flat = _spectrum(x, band, _hann(x)), _spectrum(x, band, _flat_window(x))
        noisy = (spectrum.floor > _NOISY_FLOOR * spectrum.pooled.amax(dim=1))[:, None]
        values, noise = flat.values.where(noisy[..., None], spectrum.values), flat.noise.where(noisy, spectrum.noise)

    # The margin admits a tone so near the fundamental that removing the fundamental has pushed its peak aside.
    margin_hz = 1.5 * band.rate_hz / POINTS
    power, bins, frequency_hz = _peaks(spectrum, band, MOST_TONES, band.highest_hz + margin_hz)
    clear = (power > _WEAKEST_TONE * power[:, :1]) & (power > _CLEAR_OF_FLOOR * spectrum.floor[:, None])
    clear[:, 0] = True
    sample, tone = clear.nonzero().T
    amplitude = values[sample, :, bins[sample, tone]]
    return Views(amplitude, noise.sqrt()[sample], rms(x)[sample], frequency_hz[sample, tone], sample)


def without_fundamental(x: Tensor, band: Band, window: Tensor | float = 1.0) -> Tensor:
    """Take away the offset and the steady sinusoid at the fundamental."""
    angle = 2 * math.pi * band.fundamental_hz / band.rate_hz * torch.arange(POINTS, device=x.device)
    steady = torch.stack([torch.ones_like(angle), angle.cos(), angle.sin()])
    # Fitted under the window, so that distant tones do not leak into the fit.
    weighted = steady * window
    return x - (x @ torch.linalg.solve(weighted @ steady.T, weighted).T) @ steady


def mend(x: Tensor, band: Band) -> Tensor:
    """Replace the points that lie far from a fit of the fundamental and the tones, which the channels share."""
    time = torch.linspace(-1, 1, POINTS, device=x.device)
    angle_per_hz = math.pi * (POINTS - 1) / band.rate_hz * time
    steady = torch.stack([torch.ones_like(time), *_quadrature(band.fundamental_hz * angle_per_hz)]).expand(
        len(x), -1, -1
    )
    mended = _refit(x, x, steady)
    for _ in range(_MENDING_ROUNDS):
        # Two more than the tones, for their mirrors. Polynomials stand in for each one's decay.
        frequency_hz = _peaks(_spectrum(mended, band, _hann(x)), band, MOST_TONES + 2, band.rate_hz / 2)[2]
        waves = torch.cat(_quadrature(frequency_hz[..., None] * angle_per_hz), dim=1)
        mended = _refit(x, mended, torch.cat([steady, waves, waves * time, waves * (time**2 - 1 / 3)], dim=1))
    return mended


def _refit(x: Tensor, mended: Tensor, basis: Tensor) -> Tensor:
    # The ridge keeps tones of nearly one frequency from making the fit singular.
    gram = basis @ basis.mT + 1e-2 * torch.eye(basis.shape[1], device=x.device)
    orthonormal = torch.linalg.cholesky(gram.double()).inverse().float() @ basis
    for _ in range(_REFITS):
        fitted = mended @ orthonormal.mT @ orthonormal
        limit = _OUTLIER_DEVIATIONS * (mended - fitted).abs_().mean(dim=2, keepdim=True)
        mended = fitted.where((x - fitted).abs_() > limit, x)
    return mended


def _spectrum(x: Tensor, band: Band, window: Tensor) -> _Spectrum:
    values = torch.fft.rfft(without_fundamental(x, band, window).mul_(window * 2 / window.sum()), _FFT_POINTS)
    power = values.real.square().addcmul_(values.imag, values.imag)
    pooled = ((rms(x).square() + _TINY).reciprocal()[:, None] @ power)[:, 0]
    floor = pooled.median(dim=1).values
    quiet = (pooled <= floor[:, None]).float()
    return _Spectrum(values, pooled, (power @ functional.normalize(quiet, p=1)[..., None])[..., 0], floor)


def _peaks(spectrum: _Spectrum, band: Band, count: int, highest_hz: float) -> tuple[Tensor, Tensor, Tensor]:
    """The power, bin and frequency of the strongest peaks, strongest first."""
    bin_hz = band.rate_hz / _FFT_POINTS
    pooled = spectrum.pooled[:, : int(highest_hz / bin_hz) + 2]
    left, middle, right = pooled[:, :-2], pooled[:, 1:-1], pooled[:, 2:]
    power, place = (middle * ((middle >= left) & (middle > right))).topk(count)
    below, at, above = ((side.gather(1, place) + _TINY).log() for side in (left, middle, right))
    offset = ((above - below) / (2 * (2 * at - below - above)).clamp(min=1e-6)).clamp(-0.5, 0.5)
    return power, place + 1, (place + 1 + offset) * bin_hz


def _hann(x: Tensor) -> Tensor:
    return torch.hann_window(POINTS + 2, periodic=False, device=x.device)[1:-1]


def _flat_window(x: Tensor) -> Tensor:
    """It leans toward the start, where a decaying tone is strongest."""
    return _hann(x) ** 0.15 * torch.linspace(0, -1, POINTS, device=x.device).exp()


def _quadrature(angle: Tensor) -> tuple[Tensor, Tensor]:
    return angle.cos(), angle.sin()


def rms(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, dim=2) / math.sqrt(POINTS)
