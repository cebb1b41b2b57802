"""Simulated events, in the files that a user would bring."""

import io
from functools import cache
from pathlib import Path

import numpy as np
from andes.utils.paths import get_case

from engine.recording import Quantity
from engine.simulation.electromechanical.events import simulate_events
from engine.simulation.electromechanical.settings import SimulateSettings

KUNDUR = [Path(get_case("kundur/kundur.raw")), Path(get_case("kundur/kundur_full.dyr"))]
CONTEST_FILES = {
    "BusVolMag.txt": Quantity.VOLTAGE,
    "BusVolAng.txt": Quantity.VOLTAGE_ANGLE,
    "LinCurMag.txt": Quantity.CURRENT,
    "LinCurAng.txt": Quantity.CURRENT_ANGLE,
}


@cache
def governor_event(seed=1):
    """A forced oscillation on the two-area grid: its recording, and the simulator's truth."""
    grid = tuple(map(str, KUNDUR))
    settings = SimulateSettings(grid=grid, events=1, duration_s=90, kinds=("governor",), waveforms=("sine",))
    return next(iter(simulate_events(settings, seed)))


def _heading(channel):
    line = f"|{channel.far_bus}|FAR 230.|{channel.branch.rpartition('-')[2]}" if channel.branch else ""
    return f"'{channel.bus}|NEAR 230.{line}'"


def contest_files(recording):
    """The four text files of an IEEE-NASPI contest case, by name."""
    files = {}
    for name, quantity in CONTEST_FILES.items():
        rows = [row for row, channel in enumerate(recording.channels) if channel.quantity == quantity]
        header = " ".join(["'Time'", *(_heading(recording.channels[row]) for row in rows)])
        text = io.BytesIO()
        np.savetxt(text, np.c_[recording.time_s, recording.values[rows].T], "%.6f", header=header, comments="")
        files[name] = text.getvalue()
    return files
