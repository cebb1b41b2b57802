"""The client against the replay server, on loopback."""

import socket
import time
from contextlib import closing

import numpy as np
import pytest

from engine.errors import InputError
from engine.formats.c37118.blocks import reading_of
from engine.formats.c37118.configuration import configuration_frames
from engine.formats.c37118.data import Layout
from engine.formats.c37118.decoder import Decoder
from engine.formats.c37118.frames import Kind
from engine.recording import Quantity
from engine.signals.preparation import open_prepared, prepare
from engine.streams.client import Address, Client
from engine.streams.replay import LOOPBACK, Replay
from engine.streams.stations import as_stream
from tests.engine.c37_frames import SECOND, stream
from tests.pmu import pmu_csv, table_csv


def gather(ticks, enough):
    blocks, until_s = [], time.monotonic() + 60
    while not enough(blocks):
        assert time.monotonic() < until_s
        blocks += next(ticks)
    return blocks


def frames_in(blocks):
    return sum(len(block.time_s) for block in blocks)


@pytest.mark.parametrize("udp", [False, True], ids=["tcp", "udp"])
def test_follows_a_replay_and_takes_the_fuller_configuration(udp):
    configuration, values, _ = stream([1, 15], kind=Kind.CONFIGURATION_3)
    with Replay(configuration, values, udp=udp) as replay:
        client = Client(Address.parse(replay.address))
        with closing(client.ticks()) as ticks:
            blocks = gather(ticks, lambda blocks: frames_in(blocks) >= 10)
    np.testing.assert_allclose(np.hstack([block.values for block in blocks])[:, :10], values[:, :10], 2e-3, 0.1)
    assert abs(blocks[0].time_s[0] - time.time()) < 60 and client.problem == ""


def test_reconnects_and_follows_a_new_configuration():
    with Replay(*stream([15])[:2]) as first:
        client = Client(Address.parse(first.address))
        ticks = client.ticks()
        gather(ticks, frames_in)
    gather(ticks, lambda _: client.problem)
    assert LOOPBACK not in client.problem
    with Replay(*stream([15, 0])[:2], port=first.port), closing(ticks):
        assert len(gather(ticks, frames_in)[0].configuration.stations) == 2
    assert client.connections >= 2


def test_listens_to_a_device_that_sends_unasked():
    with socket.socket(type=socket.SOCK_DGRAM) as device:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind((LOOPBACK, 0))
            place = probe.getsockname()
        frames = stream([15])[2]
        with closing(Client(Address.parse(f"listen://{LOOPBACK}:{place[1]}")).ticks()) as ticks:
            next(ticks)
            for frame in [*frames[1:6], frames[0], *frames[6:]]:
                device.sendto(frame, place)
            assert frames_in(gather(ticks, lambda blocks: frames_in(blocks) >= 20)) == 20


@pytest.mark.parametrize(
    "text",
    [
        "",
        "pmu:4712",
        "tcp://pmu",
        "http://pmu:80",
        "tcp://pmu:99999",
        "tcp://pmu:1/x",
        "udp://pmu:1?udp=2",
        "tcp://a..b:1",
    ],
)
def test_refuses_what_is_no_address(text):
    with pytest.raises(InputError, match="tcp://HOST:PORT/ID"):
        Address.parse(text)


def test_reads_every_part_of_an_address():
    assert Address.parse(" tcp://[::1]:4712/241?udp=4713 ") == Address("tcp", "::1", 4712, 241, 4713)


POWERS = table_csv("t,North P (MW),South P (MW)", np.arange(60) / 30, 50 + np.sin(np.arange(60) / 5), np.arange(60))


@pytest.mark.parametrize("content", [pmu_csv(), POWERS], ids=["phasors", "powers"])
def test_a_recording_keeps_its_powers_and_places_as_a_stream(content, tmp_path):
    (tmp_path / "a.csv").write_bytes(content)
    sent = open_prepared([tmp_path / "a.csv"])
    configuration, values = as_stream(sent)
    frames = configuration_frames(configuration, Kind.CONFIGURATION_3)
    frames += Layout(configuration).encode(SECOND + sent.time_s, values)
    received = prepare(reading_of(Decoder().feed(b"".join(frames))))

    def powers(recording):
        rows = zip(recording.channels, recording.values, strict=True)
        return {(c.bus, c.branch, c.far_bus, c.unit): row for c, row in rows if c.quantity == Quantity.ACTIVE_POWER}

    assert list(powers(received)) == list(powers(sent)) != []
    np.testing.assert_allclose(list(powers(received).values()), list(powers(sent).values()), atol=0.01)
