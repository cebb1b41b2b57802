"""Streams of every format that C37.118 allows, and tshark's reading of them."""

import re
import struct
import subprocess

import numpy as np

from engine.formats.c37118.configuration import (
    Analog,
    Component,
    Configuration,
    Format,
    Phasor,
    Station,
    configuration_frames,
)
from engine.formats.c37118.data import Layout
from engine.formats.c37118.decoder import Decoder
from engine.formats.c37118.frames import Kind

SECOND = 1_700_000_000


def station(number, flags, revision=0, detailed=False):
    volts, amperes = (1.0, 1.0) if flags & Format.FLOAT_PHASORS else (9.15527, 0.45776)
    more = {"adjustment_rad": 0.25, "component": Component.POSITIVE} if detailed and flags == 1 else {}
    phasors = (Phasor("V1", False, volts, **more), Phasor("East I1", True, amperes, **more))
    return Station(f"S{number}", number, Format(flags), phasors, (Analog("Tap"),), 1, 50 + 10 * (number % 2), revision)


def values_of(configuration, frames, seed=0):
    chance, rows = np.random.default_rng(seed), []
    for one in configuration.stations:
        low = [0, 1e5, -160, 200, -160, one.nominal_hz - 0.5, -1, -500, 0]
        high = [0, 2e5, 160, 900, 160, one.nominal_hz + 0.5, 1, 500, 65535]
        own = chance.uniform(low, high, (frames, 9)).T
        own[-2:] = own[-2:].round()
        rows.append(own)
    return np.concatenate(rows)


def stream(flags=range(16), frames=20, kind=Kind.CONFIGURATION_2, first=0, revision=0):
    """The configuration, the values and the frames of a PDC with one PMU in each format."""
    detailed = kind == Kind.CONFIGURATION_3
    configuration = Configuration(7, tuple(station(n, f, revision, detailed) for n, f in enumerate(flags)), 30.0)
    values = values_of(configuration, frames)
    data = Layout(configuration).encode(SECOND + (first + np.arange(frames)) / 30, values)
    return configuration, values, [*configuration_frames(configuration, kind, SECOND), *data]


def decoded(content):
    return np.concatenate([block.values for block in Decoder().feed(content, final=True)], axis=1)


def write_capture(frames, path):
    """Each frame as a datagram, in a pcap file of raw IP."""
    packets = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 2**17, 101)]
    for frame in frames:
        head = struct.pack(">BxH4xBBxx4s4s", 0x45, 28 + len(frame), 64, 17, b"\x7f\0\0\1", b"\x7f\0\0\1")
        packet = head + struct.pack(">HHHxx", 4713, 4713, 8 + len(frame)) + frame
        packets.append(struct.pack("<IIII", SECOND, 0, len(packet), len(packet)) + packet)
    path.write_bytes(b"".join(packets))
    return path


def tshark_reading(capture):
    """For each data frame: each phasor's magnitude and angle, each frequency, and each rate of change."""
    text = subprocess.run(["tshark", "-n", "-r", capture, "-O", "synphasor"], capture_output=True, check=True).stdout
    text = text.decode()
    assert "[incorrect" not in text and "Malformed" not in text
    number = r"(-?[\d.]+(?:e[-+]\d+)?)"
    patterns = [
        rf'Phasor #\d+: ".*?", *{number}[VA] ∠ *{number}°',
        rf"[Aa]ctual frequency(?: value)?: {number}",
        rf"Rate of change of frequency: {number}",
    ]
    frames = [part.split("IEEE C37.118")[0] for part in text.split("Protocol, Data Frame")[1:]]
    return [np.array([re.findall(pattern, frame) for frame in frames], float) for pattern in patterns]
