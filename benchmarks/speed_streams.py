"""Decoding C37.118 beside the `synchrophasor` package, and following that package's simulated PMU.

It needs `pip install synchrophasor==1.0.0a0`.
"""

import collections
import collections.abc
import contextlib
import logging
import multiprocessing
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.report import Figure, public_data
from engine.formats.c37118.configuration import Configuration, Format, Phasor, Station, configuration_frames
from engine.formats.c37118.data import Layout
from engine.formats.c37118.decoder import Decoder
from engine.formats.c37118.frames import Kind, Splitter, kind_of
from engine.streams.client import TICK_S, Address, Client

# The standard's own example of a data frame, which the simulator sends: 134 kV at 0 degrees, 500 A, and 62.5 Hz.
_EXAMPLE = {1: 133_987.376, 7: 499.874, 9: 62.5, 11: 100.0, 13: 10_000.0}


def _cpu_s(work: Callable[[], object]) -> float:
    times_s = []
    for _ in range(3):
        began_s = time.process_time()
        work()
        times_s.append(time.process_time() - began_s)
    return min(times_s)


def _simulated(pmus: int, frames: int) -> bytes:
    phasors = (Phasor("V1", False), Phasor("I1", True))
    # The package refuses a floating-point frequency that is not a deviation.
    form = Format.POLAR | Format.FLOAT_PHASORS
    configuration = Configuration(1, tuple(Station(f"S{n}", n + 1, form, phasors) for n in range(pmus)), 60)
    values = np.tile([0, 1.3e5, 20, 500, 10, 60, 0], (frames, pmus)).T
    data = Layout(configuration).encode(1.7e9 + np.arange(frames) / 60, values)
    return b"".join(configuration_frames(configuration, Kind.CONFIGURATION_2) + data)


def _ours(content: bytes, piece_bytes: int) -> None:
    decoder = Decoder()
    for at in range(0, len(content), piece_bytes):
        decoder.feed(content[at : at + piece_bytes])


def _theirs(frames: list[bytes]) -> None:
    from synchrophasor.frame import CommonFrame

    configuration = CommonFrame.convert2frame(frames[0])
    for frame in frames:
        if kind_of(frame) == Kind.DATA:
            CommonFrame.convert2frame(frame, configuration).get_phasors()


def _follow_their_simulator(frames: int) -> Figure:
    from synchrophasor.pmu import Pmu

    # It serves each client from a process that must inherit its queue.
    multiprocessing.set_start_method("fork", force=True)
    Pmu.logger.setLevel(logging.ERROR)
    pmu = Pmu(ip="127.0.0.1", port=0)
    pmu.set_configuration()
    # Its example is one object that serves as frame 1 and frame 2, and is left marked as the first.
    pmu.cfg2.set_frame_type("cfg2")
    pmu.run()
    got: list[Any] = []
    with contextlib.closing(Client(Address("tcp", "127.0.0.1", pmu.socket.getsockname()[1], 7734)).ticks()) as ticks:
        for _, blocks in zip(range(100 + frames), ticks, strict=False):
            got += [column for block in blocks for column in block.values.T]
            for _ in range(10 * (len(got) < frames)):
                pmu.send(pmu.ieee_data_sample)
            if len(got) >= frames:
                break
    for process, queue in zip(pmu.clients, pmu.client_buffers, strict=True):
        process.terminate()
        queue.cancel_join_thread()
    right = sum(np.allclose(column[list(_EXAMPLE)], list(_EXAMPLE.values()), atol=1e-3) for column in got[:frames])
    return Figure("Frames from its simulator that hold the standard's example", right, f"of {frames}")


def run(quick: bool) -> Iterator[Figure]:
    # The package is older than the move of this name.
    vars(collections)["Sequence"] = collections.abc.Sequence
    try:
        from synchrophasor.frame import FrameError
    except ImportError:
        print("  skipped: the synchrophasor package is not installed")
        return
    streams = {"1 PMU": _simulated(1, 600 if quick else 3000), "100 PMUs": _simulated(100, 24 if quick else 120)}
    if folder := public_data():
        streams |= {path.name: path.read_bytes() for path in sorted((folder / "c37118").glob("*.c37"))}
    for name, content in streams.items():
        frames = Splitter().split(content)
        try:
            baseline: float | None = 1e6 * _cpu_s(partial(_theirs, frames)) / len(frames)
        except FrameError:
            baseline = None
        live_bytes = round(TICK_S * Decoder().feed(content)[0].configuration.rate_hz) * len(frames[-1])
        for how, piece_bytes in {"as a file": len(content), "as it arrives live": live_bytes}.items():
            ours = 1e6 * _cpu_s(partial(_ours, content, piece_bytes)) / len(frames)
            note = "" if baseline else "synchrophasor refuses these frames"
            yield Figure(f"CPU time a frame, {name}, {how}", ours, "us", baseline, "synchrophasor", note)
    yield _follow_their_simulator(60)
