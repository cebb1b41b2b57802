"""Simulated events, in the files that a user would bring."""

import io
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from andes.utils.paths import get_case
from scipy.integrate import cumulative_trapezoid

from engine.recording import Quantity
from engine.simulation.archive import Archive, Episode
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


def vendor_export(path, seed):
    """Three plants' phasors, with Birch forcing 0.7 Hz. Its current names no plant, and is turned round."""
    archive = Archive(120, plants=3, rate_hz=30, events=0, seed=seed)
    archive.episodes = [Episode("forced", 0, 2, 0.7, 30, 100, 30)]
    (piece,) = archive.pieces(120)
    columns = {"Time": np.datetime64("2025-03-10") + np.rint(1e6 * (piece.time_s + 86_400 * seed)).astype("m8[us]")}
    for plant, (mw, mvar, kv, hz) in zip(("Alder", "Cedar", "Birch"), piece.values.reshape(3, 4, -1), strict=True):
        voltage = kv / 3**0.5 * np.exp(2j * np.pi * cumulative_trapezoid(hz - 60, piece.time_s, initial=0))
        current = 1000 * np.conj((mw + 1j * mvar) / (3 * voltage))
        meter, current = ("CT2", -current) if plant == "Birch" else (plant, current)
        for name, phasor in {f"{plant} V": voltage, f"{meter} I": current}.items():
            columns |= {name: abs(phasor), f"{name} angle": np.angle(phasor, deg=True)}
    # Enough to put the last channel on a second page of the map.
    last = {"CT2 I angle": columns.pop("CT2 I angle")}
    spare = {f"aux {number}": np.zeros(len(piece.time_s)) for number in range(89)}
    pl.DataFrame(columns | spare | last).write_csv(path, separator=";", float_precision=4, decimal_comma=True)
    return path
