"""Small PMU files with a known oscillation, for the web's tests."""

import io
import tempfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from engine.formats.csv_export import write_csv
from engine.recording import Channel, Quantity, Recording

RATE_HZ, ONSET_S = 30.0, 20.0
START = datetime(2024, 3, 5, 14, 0, tzinfo=UTC)
# The meters stand on a chain of buses, and the oscillation enters at the first.
BRANCH_LIST = b"from,to\n101,102\n102,103\n103,104\n104,105\n"
# Peak to peak on the first line: 0.02 rad across 0.05 per unit, on 100 MVA.
SWING_MW = 80


def pmu_csv(kind="forced", frequency_hz=0.8, seed=0, duration_s=70.0):
    """`kind` is forced (builds up and holds), natural (rings down) or none."""
    random = np.random.default_rng(seed)
    time_s = np.arange(duration_s * RATE_HZ) / RATE_HZ
    since_s = np.maximum(time_s - ONSET_S, 0)
    envelopes = {"forced": 1 - np.exp(-since_s / 3), "natural": (since_s > 0) * np.exp(-since_s / 12), "none": 0}
    swing = 0.04 * envelopes[kind] * np.exp(2j * np.pi * frequency_hz * since_s)
    # The lines are lossless, so the angle must lag along the chain for energy to flow down it.
    angles = [(swing * 0.5**place * np.exp(-0.15j * place)).imag - 0.1 * place for place in range(4)]
    voltages = np.exp(1j * np.array(angles))
    channels, values = [], []
    for place, bus in enumerate(["101", "102", "103"]):
        current = (voltages[place] - voltages[place + 1]) / 0.05j
        line = {"bus": bus, "far_bus": str(int(bus) + 1), "branch": f"{bus}-{int(bus) + 1}-1"}
        channels += [
            Channel(f"{bus} VM", Quantity.VOLTAGE, "pu", bus),
            Channel(f"{bus} VA", Quantity.VOLTAGE_ANGLE, "deg", bus),
            Channel(f"{line['branch']} IM", Quantity.CURRENT, "pu", **line),
            Channel(f"{line['branch']} IA", Quantity.CURRENT_ANGLE, "deg", **line),
        ]
        values += [abs(voltages[place]), np.angle(voltages[place], True), abs(current), np.angle(current, True)]
    noise = random.normal(size=(len(values), len(time_s))) * np.tile([2e-4, 0.01, 2e-3, 0.01], 3)[:, None]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pmu.csv"
        write_csv(Recording(time_s, (np.array(values) + noise).round(6), RATE_HZ, tuple(channels), START), path)
        return path.read_bytes()


def table_csv(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))]).encode()


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()
