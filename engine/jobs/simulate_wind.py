"""Simulate sub-synchronous oscillations of a wind farm."""

import numpy as np

from engine.context import Context
from engine.jobs import Job
from engine.results import Versioned
from engine.simulation.wind.dataset import simulate_wind
from engine.simulation.wind.settings import WindSettings

PRODUCT = "windows.npy"


class WindWindows(Versioned):
    """Each list holds the least and the most among the windows."""

    case: str
    windows: int
    samples: int
    rate_hz: float
    wind_m_s: list[float]
    frequency_hz: list[float]
    damping_percent: list[float]


def run(settings: WindSettings, context: Context) -> WindWindows:
    windows = simulate_wind(settings, context)
    windows.save(context.folder)
    np.save(context.folder / PRODUCT, windows.x)
    ranges = {name: [float(column.min()), float(column.max())] for name, column in windows.columns.items()}
    return {
        "case": settings.preset,
        "windows": len(windows),
        "samples": windows.x.shape[1],
        "rate_hz": windows.rate_hz,
        "wind_m_s": ranges["wind_m_s"],
        "frequency_hz": ranges["frequency_hz"],
        "damping_percent": ranges["damping_percent"],
    }


def describe(result: WindWindows) -> str:
    return (
        "Simulated {windows} windows of the {case} case, {samples} samples each at {rate_hz:g} Hz.\n"
        "Their modes lie from {frequency_hz[0]:.1f} to {frequency_hz[1]:.1f} Hz, "
        "damped at {damping_percent[0]:.2f}% to {damping_percent[1]:.2f}%."
    ).format(**result)


JOB = Job(
    "simulate-wind",
    "Simulate a wind farm",
    "Simulate sub-synchronous oscillations of a direct-drive wind farm on a weak grid.",
    WindSettings,
    run,
    describe,
    needs_out=True,
    product=PRODUCT,
    purpose="simulate",
)
