"""What fault recorders at some of the buses write of an event: one COMTRADE record each."""

import re
import zipfile
from pathlib import Path

import numpy as np

from engine.context import Context
from engine.grids import Grid
from engine.simulation.wideband.dataset import PHASE_TURNS
from engine.simulation.wideband.events import Event, simulate_events
from engine.simulation.wideband.plants import Plants, bus_currents, place_plants
from engine.simulation.wideband.settings import SimulateWidebandSettings
from engine.tables import write_table

# Each channel's noise, as a share of its base, and its transformer's error of ratio and of angle in radians.
NOISE, TRANSFORMER_ERROR = 3e-4, 0.003
START = "01/01/2026,12:00:00.000000"
_FULL_SCALE = 32767


def write_events(settings: SimulateWidebandSettings, grid: Grid, context: Context) -> list[str]:
    """A zip of records for each event under `recordings/`, and their labels in `events.csv`. Gives the zips' names."""
    plants, random, rows = place_plants(settings, grid), np.random.default_rng(context.seed), []
    (context.folder / "recordings").mkdir(exist_ok=True)
    for number, event in enumerate(simulate_events(settings, plants, context.seed), 1):
        context.progress(number / settings.recordings, f"Event {number:,} of {settings.recordings:,}")
        buses = np.sort(random.permutation(len(grid.buses))[: max(1, round(settings.metered_share * len(grid.buses)))])
        name = f"{number:03}-{event.kind}.zip"
        write_records(event, plants, buses, settings.all_lines, context.folder / "recordings" / name, random)
        rows.append(
            {"recording": name, "verdict": event.verdict, "kind": event.kind, "source_bus": event.source_bus}
            | {key: round(getattr(event, key), 3) for key in ("start_s", "frequency_hz", "waveform_hz", "growth_per_s")}
            | {"end_s": settings.duration_s, "metered_buses": " ".join(grid.buses[bus] for bus in buses)}
        )
    write_table(context.folder / "events.csv", rows)
    return [str(row["recording"]) for row in rows]


def write_records(
    event: Event, plants: Plants, buses: np.ndarray, all_lines: bool, path: Path, random: np.random.Generator
) -> None:
    """A zip. A record has its bus's voltages, its plant's or first line's current, and perhaps all lines'.

    A plant's current counts into the bus, and a line's out of it.
    """
    grid, network = plants.grid, plants.network
    files = {}
    terminals = len(grid.buses) + np.arange(2 * len(grid.circuits))
    for bus in buses:
        at_bus = terminals[network.ends.T.ravel() == bus] if all_lines else terminals[:0]
        peak_kv = grid.base_kv[bus] * np.sqrt(2 / 3)
        signals = [(bus, "V", "", "kV", peak_kv)]
        for channel in np.union1d(bus_currents(grid, network.converter_bus)[bus], at_bus):
            line = grid.branches[(channel - terminals[0]) % len(grid.circuits)] if channel in terminals else ""
            signals.append((channel, "I", line, "A", 2e3 / 3 * grid.base_mva / peak_kv))
        names, rows = [], []
        for channel, letter, line, unit, base in signals:
            gain = 1 + TRANSFORMER_ERROR * (random.standard_normal(3) + 1j * random.standard_normal(3))
            phases = np.outer(gain * PHASE_TURNS, event.vectors[:, channel]).real
            rows.append(base * (phases + NOISE * random.standard_normal(phases.shape)))
            names += [f"{f'{line} {letter}{phase}'.strip()},{phase},{line},{unit}" for phase in "ABC"]
        name = f"bus-{re.sub(r'[^A-Za-z0-9]', '_', grid.buses[bus])}"
        record = _comtrade(f"Bus {grid.buses[bus]}", names, np.vstack(rows), event.rate_hz, network.fundamental_hz)
        files[f"{name}.cfg"], files[f"{name}.dat"] = record
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def _comtrade(
    station: str, names: list[str], values: np.ndarray, rate_hz: float, mains_hz: float
) -> tuple[bytes, bytes]:
    """A CFG and a binary DAT of IEEE C37.111-1999. Each of `names` is a channel's name, phase, circuit and unit."""
    channels, samples = values.shape
    steps = abs(values).max(axis=1) / _FULL_SCALE
    lines = [
        f"{station},OscWeb simulation,1999",
        f"{channels},{channels}A,0D",
        *(
            f"{number},{name},{step:.9e},0,0,{-_FULL_SCALE},{_FULL_SCALE},1,1,P"
            for number, (name, step) in enumerate(zip(names, steps, strict=True), 1)
        ),
        *(f"{mains_hz:g}", "1", f"{rate_hz:g},{samples}", START, START, "BINARY", "1", ""),
    ]
    rows = np.empty(samples, [("number", "<u4"), ("time_us", "<u4"), ("values", "<i2", channels)])
    rows["number"], rows["time_us"] = 1 + np.arange(samples), np.rint(1e6 * np.arange(samples) / rate_hz)
    rows["values"] = np.rint(values / steps[:, None]).T
    return "\r\n".join(lines).encode(), rows.tobytes()
