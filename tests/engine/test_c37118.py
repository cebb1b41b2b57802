"""The C37.118 codec and the .c37 reader."""

import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from engine.errors import InputError
from engine.formats import ReadOptions, read_recording
from engine.formats.c37118.channels import channels_of
from engine.formats.c37118.configuration import ALL_FLOATS, Configuration, Phasor, Station, configuration_frames
from engine.formats.c37118.data import Layout, Stat
from engine.formats.c37118.decoder import Decoder
from engine.formats.c37118.frames import Kind, body_of, framed, kind_of
from engine.recording import Quantity
from engine.signals.preparation import open_prepared
from tests.engine.c37_frames import SECOND, decoded, stream, tshark_reading, write_capture

DEVICES = Path(os.environ.get("OSCWEB_TEST_DATA", "absent")) / "c37118"
needs_devices = pytest.mark.skipif(not DEVICES.is_dir(), reason="OSCWEB_TEST_DATA names no captures of devices")
needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
both_kinds = pytest.mark.parametrize("kind", [Kind.CONFIGURATION_2, Kind.CONFIGURATION_3], ids=["frame 2", "frame 3"])


def saved(tmp_path, frames):
    (tmp_path / "a.c37").write_bytes(b"".join(frames))
    return [tmp_path / "a.c37"]


def assert_agrees_with_tshark(frames, capture):
    blocks = Decoder().feed(b"".join(frames), final=True)
    values = np.concatenate([block.values for block in blocks], axis=1)
    channels = channels_of(blocks[0].configuration)

    def ours(ending):
        return values[[channel.name.endswith(ending) for channel in channels]].T

    phasors, frequencies, rates = tshark_reading(capture)
    np.testing.assert_allclose(ours(" magnitude"), phasors[..., 0], rtol=1e-6, atol=1e-3)
    np.testing.assert_allclose(ours(" angle"), phasors[..., 1], atol=1e-3)
    np.testing.assert_allclose(ours(" frequency"), frequencies, atol=1e-3)
    np.testing.assert_allclose(ours(" ROCOF"), rates, atol=1e-3)


@needs_devices
@needs_tshark
def test_agrees_with_tshark_on_a_capture():
    assert_agrees_with_tshark([(DEVICES / "one_pmu.c37").read_bytes()], DEVICES / "one_pmu.pcap")


@needs_tshark
@both_kinds
def test_agrees_with_tshark_in_all_sixteen_formats(kind, tmp_path):
    frames = stream(kind=kind)[2]
    assert_agrees_with_tshark(frames, write_capture(frames, tmp_path / "a.pcap"))


@both_kinds
def test_decodes_what_was_encoded_however_the_bytes_arrive(kind):
    _, values, frames = stream(kind=kind)
    content, decoder = b"".join(frames), Decoder()
    cuts = [0, *np.sort(np.random.default_rng(0).integers(0, len(content), 400)), len(content)]
    blocks = [block for at, to in zip(cuts, cuts[1:], strict=False) for block in decoder.feed(content[at:to])]
    np.testing.assert_allclose(np.concatenate([block.values for block in blocks], axis=1), values, rtol=2e-3, atol=0.1)
    np.testing.assert_allclose(np.concatenate([b.time_s for b in blocks]) - SECOND, np.arange(20) / 30, atol=1e-6)
    assert (decoder.splitter.skipped_bytes, decoder.dropped) == (0, {})


def test_joins_a_fragmented_configuration():
    phasors = tuple(Phasor(f"{n:0200} V1", False) for n in range(400))
    configuration = Configuration(1, (Station("Large", 1, ALL_FLOATS, phasors),), 0.2)
    frames = configuration_frames(configuration, Kind.CONFIGURATION_3)
    data = Layout(configuration).encode(np.array([SECOND]), np.ones((803, 1)))
    [block] = Decoder().feed(b"".join(frames + data))
    assert len(frames) == 2 and block.configuration.rate_hz == 0.2
    assert [one.name for one in block.configuration.stations[0].phasors] == [one.name for one in phasors]


@pytest.mark.parametrize("flags", [0, 1, 15])
def test_values_that_are_absent_or_not_to_be_used_are_missing(flags, tmp_path):
    configuration, values, frames = stream([flags, flags])
    values[0, 3], values[0, 4], values[0, 5] = Stat.DO_NOT_USE, Stat.PMU_ERROR, Stat.CLOCK_UNLOCKED
    values[10:12, 7] = np.nan
    data = Layout(configuration).encode(SECOND + np.arange(20) / 30, values)
    recording = read_recording(saved(tmp_path, [frames[0], *data]))
    assert np.argwhere(np.isnan(recording.values)).tolist() == [[row, 3] for row in range(1, 9)] + [[10, 7], [11, 7]]
    assert [finding.kind for finding in recording.findings] == ["invalid", "pmu_error", "clock_unlocked"]


def test_a_damaged_frame_costs_only_itself(tmp_path):
    _, values, frames = stream([15])
    frames[4] = frames[4][:2] + b"\xff" + frames[4][3:]
    frames[9] = frames[9][:20] + b"\x01\x02" + frames[9][22:]
    recording = read_recording(saved(tmp_path, [b"\xaa\x01noise", *frames, frames[1][:25]]))
    np.testing.assert_allclose(recording.values, np.delete(values, [3, 8], axis=1), rtol=1e-5, atol=1e-4)
    assert "cut short" in recording.findings[-1].message


def test_a_change_of_configuration_joins_channels_by_name(tmp_path):
    (_, before, first), (_, after, second) = stream([15]), stream([0, 15], first=20, revision=1)
    # The device changes before it is asked for its new configuration.
    recording = read_recording(saved(tmp_path, [*first, *second[1:5], second[0], *second[5:]]))
    assert recording.values.shape == (18, 40) and np.isnan(recording.values[9:, :20]).all()
    np.testing.assert_allclose(recording.values[1], np.r_[before[1], after[1]], rtol=1e-3)


def test_frames_after_an_announced_change_wait_for_the_new_configuration():
    old, values, frames = stream([1])
    new = replace(old, stations=(replace(old.stations[0], phasors=(Phasor("V1", False, 20), Phasor("I1", True, 2))),))
    values[0, :10] = Stat.CONFIGURATION_CHANGING
    time_s, decoder = SECOND + np.arange(20) / 30, Decoder()
    data = Layout(old).encode(time_s[:10], values[:, :10]) + Layout(new).encode(time_s[10:], values[:, 10:])
    blocks = [block for frame in [frames[0], *data] for block in decoder.feed(frame)]
    assert len(blocks) == 10 and decoder.needs_configuration
    blocks += decoder.feed(configuration_frames(new, Kind.CONFIGURATION_2)[0])
    np.testing.assert_allclose(np.concatenate([block.values[1] for block in blocks]), values[1], rtol=1e-3)


def test_a_file_of_two_streams_asks_which(tmp_path):
    configuration, values, frames = stream([15])
    other = replace(configuration, stream=8)
    frames += configuration_frames(other, Kind.CONFIGURATION_2)
    frames += Layout(other).encode(SECOND + np.arange(5) / 30, values[:, :5])
    with pytest.raises(InputError, match="several streams.*7, 8"):
        read_recording(saved(tmp_path, frames))
    assert len(read_recording(saved(tmp_path, frames), ReadOptions(variable="8")).time_s) == 5


@pytest.mark.parametrize(
    "content", [b"", b"Sorry.", bytes(range(256)), stream()[2][0], b"".join(stream()[2][1:])], ids=len
)
def test_a_file_without_readable_frames_is_refused_by_name(content, tmp_path):
    with pytest.raises(InputError, match="^a.c37: .*no C37.118 data frames"):
        read_recording(saved(tmp_path, [content]))


@pytest.mark.parametrize(
    ("names", "lines"),
    [
        ("V1 I1", 1),
        ("VA VB VC IA IB IC IN", 1),
        ("V1LPM VALPM VBLPM VCLPM I1WPM IAWPM IBWPM ICWPM I1XPM", 2),
        ("V0 V1 V2 I0 I1 I2", 1),
        ("V1 I1 I2 I3", 3),
        ("North_V1 South_V1 North_I1 South_I1", 2),
        ("VAYPM VBYPM VCYPM IAWPM IBWPM ICWPM", 1),
    ],
)
def test_each_line_gets_its_power_once(names, lines, tmp_path):
    phasors = tuple(Phasor(name, "I" in name) for name in names.split())
    configuration = Configuration(1, (Station("Mill", 1, ALL_FLOATS, phasors),), 30.0)
    rows = [0, *(value for one in phasors for value in ((1000, -60) if one.is_current else (2e5, 0))), 60, 0]
    data = Layout(configuration).encode(SECOND + np.arange(30) / 30, np.tile(rows, (30, 1)).T)
    recording = open_prepared(saved(tmp_path, configuration_frames(configuration, Kind.CONFIGURATION_2) + data))
    powers = recording.values[[channel.quantity == Quantity.ACTIVE_POWER for channel in recording.channels], 0]
    assert powers.tolist() == pytest.approx([300] * lines, rel=1e-5)


@needs_devices
@pytest.mark.parametrize(
    ("name", "frames", "rate_hz", "day"),
    [
        ("one_pmu", 252, 50, "2008-08-01"),
        ("four_pmus", 1342, 50, "2008-08-01"),
        ("clock_jumps", 2580, 60, "2017-09-19"),
    ],
)
def test_reads_real_devices(name, frames, rate_hz, day):
    recording = read_recording([DEVICES / f"{name}.c37"])
    assert (len(recording.time_s), recording.rate_hz, str(recording.start_time.date())) == (frames, rate_hz, day)
    assert ("clock_jump" in [finding.kind for finding in recording.findings]) == (name == "clock_jumps")
    assert open_prepared([DEVICES / f"{name}.c37"]).duration_s < 60


def mutated(frames, chance):
    """Half of the damage gets a true checksum, so that it reaches the parsers."""
    frames = list(frames)
    for _ in range(chance.integers(1, 4)):
        at = chance.choice([0, chance.integers(len(frames))])
        damaged = bytearray(frames[at])
        for place in chance.integers(0, min(len(damaged), chance.choice([60, 10**4])), chance.integers(1, 5)):
            damaged[place] = chance.choice([0, 0xFF, 0x80, 0xAA, chance.integers(256)])
        damaged = bytes(damaged[: chance.choice([len(damaged), len(damaged), chance.integers(16, len(damaged) + 1)])])
        second = int.from_bytes(damaged[6:10])
        resealed = framed(kind_of(frames[at]) % 6, 7, body_of(damaged), second, int.from_bytes(damaged[10:14]))
        frames[at] = resealed if chance.random() < 0.5 else damaged
    return frames


@pytest.mark.filterwarnings("error")
@both_kinds
def test_fuzzing_finds_only_refusals(kind, tmp_path):
    chance, frames, read = np.random.default_rng(kind), stream([0, 1, 15], 8, kind)[2], 0
    cases = int(os.environ.get("OSCWEB_FUZZ_CASES", 200))
    for _ in range(cases):
        damaged = mutated(frames, chance)
        decoder = Decoder()
        for frame in damaged:
            decoder.feed(frame)
        try:
            read += len(read_recording(saved(tmp_path, damaged)).time_s) > 0
        except InputError:
            continue
    assert cases / 10 < read < cases


def test_noise_that_looks_like_long_frames_takes_linear_time():
    began_s = time.process_time()
    assert decoded(b"\xaa\x01\xff\xf0" * 100_000 + b"".join(stream([15])[2])).shape == (9, 20)
    assert time.process_time() - began_s < 3
