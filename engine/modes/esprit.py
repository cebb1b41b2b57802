"""TLS-ESPRIT: the damped sinusoids that make up a signal.

An offset and a linear trend are projected out exactly, so they cost no model order and bias no mode.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from engine.errors import InputError

MIN_SAMPLES = 12
_BATCH = 256
# Eigenvalues of a covariance are lost in rounding below this share of the largest.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Modes:
    """Modes along the last axis, the most energetic first. A mode is Re(phasor * exp((2j*pi*f - decay) * t))."""

    frequency_hz: np.ndarray
    decay_per_s: np.ndarray
    # Complex peak amplitude at the first sample, for each row of the input.
    phasor: np.ndarray
    # Each mode's share of the energy in all the fitted terms.
    energy_share: np.ndarray
    # The share of the detrended signal's energy that the fit leaves unexplained.
    residual_share: np.ndarray

    @property
    def damping_percent(self) -> np.ndarray:
        return damping_percent(self.frequency_hz, self.decay_per_s)


def damping_percent(frequency_hz: np.ndarray | float, decay_per_s: np.ndarray | float) -> np.ndarray:
    return 100 * decay_per_s / np.hypot(decay_per_s, 2 * np.pi * frequency_hz)


def estimate_modes(values: np.ndarray, rate_hz: float, max_modes: int = 8, lags: int = 128) -> Modes:
    """The modes common to all the channels of `values` (channels by samples, or one signal).

    The number of modes comes from the data. Channels count by their size, so scale them first. The `lags` samples
    should cover a cycle or more of the slowest mode: resample a heavily oversampled signal first.
    """
    signals = np.atleast_2d(np.asarray(values, dtype=float))[None]
    energies, directions = _subspace(signals, lags)
    order = _model_order(energies[0], 2 * max_modes)
    fit = _fit(signals, _poles(directions[..., :order]), rate_hz)
    found = np.isfinite(fit.frequency_hz[0])
    return Modes(
        fit.frequency_hz[0, found],
        fit.decay_per_s[0, found],
        fit.phasor[0][:, found],
        fit.energy_share[0, found],
        fit.residual_share[0],
    )


def estimate_modes_batch(windows: np.ndarray, rate_hz: float, modes: int = 1, lags: int = 48) -> Modes:
    """`modes` modes of each row of `windows`, as arrays of windows by modes.

    Where a window holds fewer oscillating terms, the rest have NaN frequency and decay, and no energy.
    """
    fits = []
    for first in range(0, len(windows), _BATCH):
        signals = np.asarray(windows[first : first + _BATCH], dtype=float)[:, None]
        directions = _subspace(signals, lags)[1]
        if 2 * modes >= directions.shape[-1]:
            raise InputError(f"windows of {signals.shape[-1]} samples are too short to hold {modes} modes")
        fits.append(_fit(signals, _poles(directions[..., : 2 * modes]), rate_hz))
    return Modes(
        np.concatenate([fit.frequency_hz[:, :modes] for fit in fits]),
        np.concatenate([fit.decay_per_s[:, :modes] for fit in fits]),
        np.concatenate([fit.phasor[:, 0, :modes] for fit in fits]),
        np.concatenate([fit.energy_share[:, :modes] for fit in fits]),
        np.concatenate([fit.residual_share for fit in fits]),
    )


def detrend(values: np.ndarray) -> np.ndarray:
    """`values` less the straight line that best fits each row."""
    samples = values.shape[-1]
    basis = np.empty((2, samples))
    basis[0], basis[1] = 1, np.arange((1 - samples) / 2, samples / 2)
    return values - (values @ basis.T / np.vecdot(basis, basis)) @ basis


def _subspace(signals: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors, largest first, of each batch entry's lag covariance."""
    samples = signals.shape[-1]
    if samples < MIN_SAMPLES:
        raise InputError(f"finding modes needs at least {MIN_SAMPLES} samples, and there are {samples}")
    lags = min(lags, samples // 2)
    hankel = detrend(sliding_window_view(detrend(signals), samples - lags + 1, axis=-1).copy())
    energies, directions = np.linalg.eigh((hankel @ hankel.mT).sum(axis=1))
    return energies[:, ::-1], directions[..., ::-1]


def _model_order(energies: np.ndarray, most: int) -> int:
    """How many eigenvalues stand clear of the noise, whose level the median gives."""
    floor = max(8 * np.median(energies), _ROUNDING * energies[0])
    return int(np.clip(np.count_nonzero(energies > floor), 2, min(most, len(energies) // 2)))


def _poles(subspace: np.ndarray) -> np.ndarray:
    """Eigenvalues of the total-least-squares map from the subspace to itself one sample later."""
    order = subspace.shape[-1]
    both = np.concatenate([subspace[:, :-1], subspace[:, 1:]], axis=-1)
    null = np.linalg.eigh(both.mT @ both)[1][..., :order]
    return np.linalg.eigvals(-null[:, :order] @ np.linalg.pinv(null[:, order:])).astype(complex)


def _fit(signals: np.ndarray, poles: np.ndarray, rate_hz: float) -> Modes:
    """Least-squares amplitudes of `poles` (batch by order) in `signals` (batch by channels by samples)."""
    samples = signals.shape[-1]
    exponents = np.log(np.where(poles == 0, np.finfo(float).tiny, poles))
    # A growing term is measured from the last sample, so that it cannot overflow.
    anchor = np.where(exponents.real > 0, samples - 1, 0)
    terms = np.exp(exponents[..., None] * (np.arange(samples) - anchor[..., None]))
    flat_terms, flat_signals = detrend(terms), detrend(signals)
    gram = flat_terms @ flat_terms.conj().mT
    weights = flat_signals @ flat_terms.conj().mT @ np.linalg.pinv(gram, rcond=_ROUNDING, hermitian=True)
    residual = ((flat_signals - (weights @ flat_terms).real) ** 2).sum(axis=(1, 2))

    tiny = np.finfo(float).tiny
    energy = (np.abs(weights) ** 2).sum(axis=1) * np.diagonal(gram, axis1=1, axis2=2).real
    oscillates = poles.imag > 0
    share = np.where(oscillates, 2 * energy, 0) / (energy.sum(axis=1, keepdims=True) + tiny)
    phasor = np.where(oscillates[:, None], 2 * weights * terms[:, None, :, 0], 0)
    exponents = np.where(oscillates, exponents * rate_hz, complex(np.nan, np.nan))
    rank = np.argsort(np.where(oscillates, -share, 1), axis=1)
    exponents = np.take_along_axis(exponents, rank, axis=1)
    return Modes(
        exponents.imag / (2 * np.pi),
        -exponents.real,
        np.take_along_axis(phasor, rank[:, None], axis=2),
        np.take_along_axis(share, rank, axis=1),
        residual / ((flat_signals**2).sum(axis=(1, 2)) + tiny),
    )
