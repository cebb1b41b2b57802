"""What the result page draws."""

import numpy as np
from scipy import fft

from engine.synthesis.features import Measured, spectra
from engine.synthesis.quality.indices import damping_curves
from engine.synthesis.quality.report import Judge

CURVES = "curves.npz"
_SHOWN, _SCATTERED = 4, 400


def curves(classes: list[tuple[Judge, Measured]]) -> dict[str, np.ndarray]:
    """From each class's judge and synthetic windows. The classes share every plot equally."""
    shown, scattered = _SHOWN // len(classes), _SCATTERED // len(classes)
    sets = {"real": [judge.held_out for judge, _ in classes], "synthetic": [made for _, made in classes]}
    pooled = {name: Measured.joined([each[:scattered] for each in parts]) for name, parts in sets.items()}
    samples, rate_hz = pooled["real"].windows.shape[1], classes[0][0].rate_hz
    arrays = {
        "time_s": np.arange(samples) / rate_hz,
        "nearest": np.vstack([judge.nearest_learned(made.windows[:shown]) for judge, made in classes]),
        "spectrum_hz": fft.rfftfreq(samples, 1 / rate_hz),
        "damping_curves": damping_curves(pooled["real"], pooled["synthetic"]),
    }
    for name, parts in sets.items():
        arrays[f"{name}_windows"] = np.vstack([each.windows[:shown] for each in parts])
        arrays[f"{name}_spectra"] = np.quantile(spectra(pooled[name].windows), [0.1, 0.5, 0.9], axis=0)
        arrays[f"{name}_modes"] = np.array([pooled[name].frequency_hz, pooled[name].damping_percent])
    return arrays
