"""COMTRADE as recorders and historians really write it."""

import struct
from datetime import timedelta

import numpy as np
import pytest

from engine.errors import InputError
from engine.formats import ReadOptions, read_recording
from engine.signals.preparation import open_prepared
from tests.engine.format_files import lines, write
from tests.engine.terminal import (
    IN_RADIANS,
    MVAR,
    MW,
    ONE,
    PARTS,
    SAMPLES,
    START,
    T,
    powers,
)


def comtrade(folder, analogs, statuses=(), head="PDC,historian,2013", start="15/03/2024,10:20:55.000000", rate_hz=30):
    """Each analog is its name, phase and unit, its values, and maybe what follows its offset."""
    samples = len(analogs[0][1])
    config = [head, f"{len(analogs) + len(statuses)},{len(analogs)}A,{len(statuses)}D"]
    config += [f"{n},{one[0]},1,0,{one[2] if one[2:] else '0,-1e9,1e9,1,1,P'}" for n, one in enumerate(analogs, 1)]
    config += [f"{n},{name},,0" for n, (name, _) in enumerate(statuses, 1)]
    config += ["60", "1", f"{rate_hz},{samples}", start, start, "FLOAT32", "1"]
    words = [
        [sum(int(bits[row]) << at for at, (_, bits) in enumerate(statuses))] * bool(statuses) for row in range(samples)
    ]
    layout = f"<II{len(analogs)}f{'H' * bool(statuses)}"
    data = b"".join(
        struct.pack(layout, row + 1, 0, *(one[1][row] for one in analogs), *words[row]) for row in range(samples)
    )
    return write(folder, a__cfg="\r\n".join(config), a__dat=data)


def annex_h(pmu, parts="ma", angle_unit="Rads", columns=IN_RADIANS):
    units = ("V", angle_unit, "A", angle_unit) if parts == "ma" else "VVAA"
    names = [f"{pmu}:{name},P{part}," for name in ("BUS1", "LINE1") for part in parts]
    return [(f"{name},{unit}", values) for name, unit, values in zip(names, units, columns, strict=True)]


ANNEX_H = {
    "polar": annex_h("OAK"),
    "rectangular": annex_h("OAK", "ri", columns=PARTS),
    "degrees called radians": annex_h("OAK", columns=ONE),
    "commas in names": annex_h("OAK, 230 kV"),
    "secondary": [
        (name, values / ratio, f"0,-1e9,1e9,{written},1,S")
        for (name, values), ratio, written in zip(
            annex_h("OAK"), (2000, 1, 240, 1), (2000, 2000, 240, 240), strict=True
        )
    ],
}


@pytest.mark.parametrize("analogs", ANNEX_H.values(), ids=ANNEX_H)
def test_synchrophasor_comtrade_is_paired(analogs, tmp_path):
    recording = open_prepared(comtrade(tmp_path, analogs, head="North, 230 kV,historian,2013"))
    assert powers(recording) == pytest.approx([MW, MVAR], rel=1e-3)
    assert (recording.channels[-1].bus[:3], recording.channels[-1].branch) == ("OAK", "LINE1")


def test_secondary_values_with_no_ratio_give_no_power(tmp_path):
    assert not powers(open_prepared(comtrade(tmp_path, [(*one, "0,-1e9,1e9,,,S") for one in annex_h("OAK")])))


def test_one_pmus_bad_samples_leave_the_others_alone(tmp_path):
    bad = (T >= 4) & (T < 6)
    statuses = [
        (f"{pmu}:{bit},S0", bad & (bit == "SYNC") & (pmu == "OAK"))
        for pmu in ("OAK", "OAK2")
        for bit in ("SYNC", "DTVLD")
    ]
    recording = read_recording(comtrade(tmp_path, annex_h("OAK") + annex_h("OAK2"), statuses))
    np.testing.assert_array_equal(np.isnan(recording.values[:8]), [bad] * 4 + [bad & False] * 4)
    assert not any(channel.far_bus for channel in recording.channels)


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("03/15/2024,10:20:55.000000", START),
        ("15/03/2024,10:20:55250000", START + timedelta(seconds=0.25)),
        ("2024-03-15,10:20:55", START),
        ("15/15/2024,10:20:55.0", None),
    ],
)
def test_comtrade_start_times_as_recorders_write_them(start, expected, tmp_path):
    recording = read_recording(comtrade(tmp_path, annex_h("OAK"), start=start))
    assert recording.start_time == expected
    assert bool(expected) != any("start time" in finding.message for finding in recording.findings)


@pytest.mark.parametrize("byte", [b"\x1a", b"\0", b"\xff"])
def test_comtrade_padding_is_no_data(byte, tmp_path):
    config, data = comtrade(tmp_path, annex_h("OAK"))
    data.write_bytes(data.read_bytes() + byte * 100)
    recording = read_recording([config, data])
    assert (len(recording.time_s), recording.findings) == (SAMPLES, ())


def test_a_comtrade_refusal_names_the_line(tmp_path):
    config, data = comtrade(tmp_path, annex_h("OAK"))
    config.write_text(config.read_text().replace("A,1,0", "A,one,0"))
    with pytest.raises(InputError, match=r"a\.cfg: line 5 .* an analog channel"):
        read_recording([config, data])


def test_a_comtrade_dat_needs_its_cfg(tmp_path):
    paths = write(tmp_path, a__dat=lines([row + 1, row * 33_333, 19_614, -3] for row in range(99)))
    with pytest.raises(InputError, match=r"needs its \.cfg"):
        read_recording(paths, ReadOptions(rate_hz=30))


@pytest.mark.parametrize("skew_us", [130, -200, 900])
def test_skew_is_taken_out_and_a_recorder_is_at_its_station(skew_us, tmp_path):
    def wave(time_s):
        return np.cos(2 * np.pi * 60 * time_s) + 0.1 * np.cos(2 * np.pi * 260 * time_s)

    time_s = np.arange(400) / 1920
    analogs = [("VA,A,Birch,kV", wave(time_s)), ("IA,A,,A", wave(time_s + skew_us / 1e6), f"{skew_us},-9,9,1,1,P")]
    recording = read_recording(comtrade(tmp_path, analogs, head="Birch,DFR,1999", rate_hz=1920))
    np.testing.assert_allclose(*recording.values[:, 6:-6], atol=1e-4)
    assert {(one.bus, one.branch, one.phase) for one in recording.channels} == {("Birch", None, "a")}
