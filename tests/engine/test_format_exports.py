"""Look-alikes of what makers' tools export. Each holds one terminal that carries 196.2 MW and 34.6 Mvar."""

import struct
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from engine.errors import InputError
from engine.formats import Ambiguous, ReadOptions, read_recording
from engine.formats.naming import all_conventions, describe, read_name
from engine.recording import Quantity
from engine.signals.preparation import open_prepared
from tests.engine.format_files import lines, write

RATE_HZ, SAMPLES, START = 30, 300, datetime(2024, 3, 15, 10, 20, 55, tzinfo=UTC)
T = np.arange(SAMPLES) / RATE_HZ
WOBBLE = 1 + 1e-3 * np.sin(2 * np.pi * 0.7 * T) + np.random.default_rng(0).normal(0, 1e-5, SAMPLES)
VOLTS, AMPS = 132_800 * WOBBLE * np.exp(1j * np.radians(20 + T)), 500 * WOBBLE * np.exp(1j * np.radians(10 + T))
MW, MVAR, HZ = 196.17, 34.59, 60 * WOBBLE
STAMPS = [START.replace(tzinfo=None) + timedelta(seconds=second) for second in T]


def polar(phasor, turn=0, radians=False):
    return [np.abs(phasor), np.angle(phasor * np.exp(-2j * np.pi * turn / 3), deg=not radians)]


def three(phasor):
    return [part for turn in range(3) for part in polar(phasor, turn)]


def table(folder, names, columns, time=("Time", T)):
    names = names.split(",") if isinstance(names, str) else names
    return write(folder, a__csv=lines([[time[0], *names], *zip(time[1], *columns, strict=True)], ";"))


def powers(recording):
    wanted = (Quantity.ACTIVE_POWER, Quantity.REACTIVE_POWER)
    return [row.mean() for row, one in zip(recording.values, recording.channels, strict=True) if one.quantity in wanted]


ONE, PARTS = [*polar(VOLTS), *polar(AMPS)], [VOLTS.real, VOLTS.imag, AMPS.real, AMPS.imag]
IN_RADIANS = [*polar(VOLTS, 0, True), *polar(AMPS, 0, True)]
TERMINALS = {
    "plain": ("Oak Voltage magnitude,Oak Voltage angle,Oak Current magnitude,Oak Current angle", ONE),
    "numbered": ("Oak V1 Mag,Oak V1 Ang,Oak I1 Mag,Oak I1 Ang", ONE),
    "run together": ("Oak_Vmag,Oak_Vph,Oak_Imag,Oak_Iph", ONE),
    "VA as an angle": ("Oak VM,Oak VA,Oak IM,Oak IA", ONE),
    "a bare angle after each": ("Oak V (V),Oak Angle,Oak I (A),Oak Angle", ONE),
    "voltage phase": ("Oak Voltage,Oak Voltage Phase,Oak Current,Oak Current Phase", ONE),
    "bus and line": ("Oak Bus1 V Mag,Oak Bus1 V Ang,Oak Elm Line I Mag,Oak Elm Line I Ang", ONE),
    "rectangular": ("Oak V Real,Oak V Imag,Oak I Real,Oak I Imag", PARTS),
    "rectangular, short": ("Oak V_re,Oak V_im,Oak I_re,Oak I_im", PARTS),
    "signal references": ("Oak-PM1,Oak-PA1,Oak-PM2,Oak-PA2", ONE),
    "signal references, current first": ("Oak-PM1,Oak-PA1,Oak-PM2,Oak-PA2", ONE[2:] + ONE[:2]),
    "signal references, three phases": (
        [f"Oak-{part}{number}" for number in range(1, 7) for part in ("PM", "PA")],
        three(VOLTS) + three(AMPS),
    ),
    "point tags": ("Oak-PM1:ABBV,Oak-PA1:ABBVH,Oak-PM2:ABBI,Oak-PA2:ABBIH", ONE),
    "labelled tags": ("Oak-BUS_V1_230:MAG,Oak-BUS_V1_230:ANG,Oak-ELM_I1_230:MAG,Oak-ELM_I1_230:ANG", ONE),
    "connection tester": (
        "Oak Voltage0 Magnitude V1,Oak Voltage0 Angle V1,Oak Current1 Magnitude I1,Oak Current1 Angle I1",
        ONE,
    ),
    "sel": ("Oak:V1YPM:Magnitude,Oak:V1YPM:Angle,Oak:I1WPM:Magnitude,Oak:I1WPM:Angle", ONE),
    "sel, all phasors": (
        [
            f"Oak_{name}PM_{part}"
            for name in ["VAL", "VBL", "VCL", "IAW", "IBW", "ICW", "V1L", "I1W"]
            for part in ("Magnitude", "Angle")
        ],
        three(VOLTS) + three(AMPS) + ONE,
    ),
    "micro-pmu": (
        [f"Oak/{kind}{phase}{part}" for kind in "LC" for phase in "123" for part in ("MAG", "ANG")],
        three(VOLTS) + three(AMPS),
    ),
    "numbered phases": (
        [f"Oak {kind}{phase} {part}" for kind in "VI" for phase in "123" for part in ("Mag", "Ang")],
        three(VOLTS) + three(AMPS),
    ),
    "sequences": (
        [f"Oak {kind}{phase} {part}" for kind in "VI" for phase in "120" for part in ("Mag", "Ang")],
        [part for phasor in (VOLTS, VOLTS / 99, VOLTS / 200, AMPS, AMPS / 30, AMPS / 50) for part in polar(phasor)],
    ),
    "line to line": (
        "Oak V (kV L-L),Oak V angle (deg),Oak I (kA),Oak I angle (deg)",
        [ONE[0] * 3**0.5 / 1e3, ONE[1], ONE[2] / 1e3, ONE[3]],
    ),
    "voltages between lines": (
        [f"Oak {name} {part}" for name in ("VAB", "VBC", "VCA", "IA", "IB", "IC") for part in ("Mag", "Ang")],
        three(VOLTS * 3**0.5 * np.exp(1j * np.pi / 6)) + three(AMPS),
    ),
    "historian's export": ("[1] Oak-PM1:V,[2] Oak-PA1:VH,[3] Oak-PM2:I,[4] Oak-PA2:IH,[5] Oak:F", [*ONE, HZ]),
    "phases before the words": (
        [
            f"Oak L{phase} {kind} {part}"
            for kind in ("Voltage", "Current")
            for phase in "123"
            for part in ("Mag", "Ang")
        ],
        three(VOLTS) + three(AMPS),
    ),
    "phases after the words": (
        [
            f"Oak {kind} L{phase} {part}"
            for kind in ("Voltage", "Current")
            for phase in "123"
            for part in ("Mag", "Ang")
        ],
        three(VOLTS) + three(AMPS),
    ),
    "one letter each": (
        [f"Oak {kind}{phase}{part}" for kind in "VI" for phase in "abc" for part in "ma"],
        three(VOLTS) + three(AMPS),
    ),
    "rectangular, in one letter": ("Oak Vr,Oak Vi,Oak Ir,Oak Ii", PARTS),
    "rectangular, as functions": ("Re(Oak V),Im(Oak V),Re(Oak I),Im(Oak I)", PARTS),
    "radians": (
        "Oak V (Volts),Oak V (Rads),Oak I (Amps),Oak I (Rads)",
        [*polar(VOLTS, 0, True), *polar(AMPS, 0, True)],
    ),
    "powerfactory": (
        "Oak m:U1l in kV,Oak m:phiu1 in deg,Oak m:I1:bus1 in kA,Oak m:phii1:bus1 in deg",
        [ONE[0] * 3**0.5 / 1e3, ONE[1], ONE[2] / 1e3, ONE[3]],
    ),
    "openipsl": (
        "Oak.vr,Oak.vi,Oak.ir,Oak.ii",
        [*np.divide(PARTS[:2], 132_800), *np.multiply(PARTS[2:], 3 * 0.1328 / 100)],
    ),
}


@pytest.mark.parametrize(("names", "columns"), TERMINALS.values(), ids=TERMINALS)
def test_phasors_are_paired(names, columns, tmp_path):
    recording = open_prepared(table(tmp_path, names, columns))
    assert powers(recording) == pytest.approx([MW, MVAR], rel=1e-3)
    assert {channel.bus for channel in recording.channels} == {"Oak"}
    assert recording.channels[-1].branch


@pytest.mark.parametrize("convention", all_conventions(), ids=lambda convention: convention.maker)
def test_each_convention_reads_its_examples(convention):
    assert convention.examples
    for name, expected in convention.examples.items():
        for conventions in ((convention,), all_conventions()):
            one = read_name(name, conventions=conventions).channel()
            found = [one.quantity, one.unit, one.bus or "", one.branch or "", one.phase]
            assert found == [text.strip() for text in expected.split(",")], name


@pytest.mark.parametrize(
    ("name", "quantity", "phase"),
    [
        ("MeterL1PhaseVoltage", "voltage", "a"),
        ("METERL2PHASEVOLTAGE", "voltage", "b"),
        ("currentang", "current_angle", ""),
        ("overcurrent", "other", ""),
        ("Phase Voltage", "voltage", ""),
        ("Phase B Current", "current", "b"),
        ("Voltage Phase C", "voltage", "c"),
        ("Voltage Phase A Angle", "voltage_angle", "a"),
        ("Current Phase Angle", "current_angle", ""),
        ("UL2", "voltage", "b"),
        ("Vca", "voltage", "ca"),
        ("Iabc:3", "current", "c"),
        ("Power Plant Voltage", "voltage", ""),
        ("PMU F Voltage", "voltage", ""),
        ("Real Power", "active_power", ""),
        ("Positive Sequence Current Magnitude", "current", "positive"),
    ],
)
def test_words_are_read_in_their_order(name, quantity, phase):
    assert (describe(name).quantity, describe(name).phase) == (quantity, phase)


def test_each_of_several_pmus_keeps_its_own_circuits(tmp_path):
    names = [f"{pmu}-{part}{n}" for pmu in ("OAK", "ELM") for n in (1, 2, 3) for part in ("PM", "PA")]
    columns = [part for phasor in (VOLTS, AMPS, AMPS / 2, VOLTS, -AMPS, 2 * AMPS) for part in polar(phasor)]
    recording = open_prepared(table(tmp_path, names, columns))
    assert powers(recording)[::2] == pytest.approx(np.multiply([1, 0.5, -1, 2], MW), rel=1e-3)
    assert [one.bus for one in recording.channels[-8::2]] == ["OAK", "OAK", "ELM", "ELM"]
    assert not any(one.far_bus for one in recording.channels)


def test_a_current_between_two_voltage_levels_is_paired_with_neither(tmp_path):
    names = [
        f"OAK-{part}{n}:{kind}" for n, kind in enumerate("VVI") for part, kind in (("PM", kind), ("PA", kind + "H"))
    ]
    assert not powers(open_prepared(table(tmp_path, names, [*polar(VOLTS * 2.17), *ONE])))


def test_a_voltage_that_is_all_but_nil_is_passed_over(tmp_path):
    names = [f"OAK {name} {part} x" for name in ("Voltage0", "Voltage1", "Current2") for part in ("Magnitude", "Angle")]
    assert powers(open_prepared(table(tmp_path, names, [*polar(-VOLTS / 99), *ONE])))[0] == pytest.approx(MW, rel=1e-3)


def test_a_current_is_not_paired_with_another_stations_voltage(tmp_path):
    assert not powers(open_prepared(table(tmp_path, "PMU 1 VM,PMU 1 V Ang,PMU 2 IM,PMU 2 I Ang", ONE)))


def test_an_angle_of_27000_is_none(tmp_path):
    (channel,) = read_recording(table(tmp_path, "Voltage Phase", [27_000 * WOBBLE])).channels
    assert (channel.quantity, channel.unit) == ("voltage", "V")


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
    ("name", "good", "bad", "lost"),
    [
        ("A STAT", 0, 0xA000, True),
        ("A:Status", 0x0800, 0x2000, True),
        ("A-SF", 0, -0x8000, True),
        ("Status", "0x0000", "0x4000", True),
        ("A Status", "0000", "8000", True),
        ("A Status", "00 00", "A0 00", True),
        ("A Status", 0, 1, False),
        ("A Status", 0x2000, 0x2000, False),
    ],
)
def test_samples_that_the_stat_word_disowns_are_missing(name, good, bad, lost, tmp_path):
    marked = (T >= 4) & (T < 6)
    recording = read_recording(table(tmp_path, ["A Frequency", name], [HZ, [bad if one else good for one in marked]]))
    np.testing.assert_array_equal(np.isnan(recording.values[0]), marked & lost)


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


def fractions(base):
    return np.rint(T % 1 * base).astype(int)


SOC = [int(START.timestamp() + second) for second in T]
CLOCK = {part: [getattr(one, part) for one in STAMPS] for part in ("year", "month", "day", "hour", "minute", "second")}
TIMES = {
    "soc and fracsec": {"SOC": SOC, "FRACSEC": fractions(1e6)},
    "fracsec of 24 bits, with flags": {"SOC": SOC, "FRACSEC": fractions(2**24 - 1) + (0x0B << 24)},
    "milliseconds under any name": {"Time": [f"{one:%Y-%m-%d %H:%M:%S}" for one in STAMPS], "t2": fractions(1e3)},
    "a count of frames": {"Time": [f"{one:%Y-%m-%d %H:%M:%S}" for one in STAMPS], "Frame": fractions(30) + 1},
    "date parts": {**CLOCK, "Msec": fractions(1e3)},
    "date parts with decimal seconds": CLOCK | {"second": np.add(CLOCK["second"], T % 1)},
    "fnet": {"Date": ["031524"] * SAMPLES, "Time": [f"{one:%H%M%S}" for one in STAMPS], "ConvNum": fractions(30) + 1},
    "milliseconds said twice": {"Time": STAMPS, "ms": fractions(1e3), "t2": fractions(1e3)},
    "ticks and a counter": {"Time": STAMPS, "EOF": np.rint(T * 1e7) + 6e14, "Seq": np.arange(SAMPLES) % 128},
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_columns_of_time_are_no_signals(times, tmp_path):
    first, *others = times
    recording = read_recording(table(tmp_path, [*others, "x"], [*map(times.get, others), HZ], (first, times[first])))
    assert [channel.name for channel in recording.channels if channel.quantity != Quantity.STATUS] == ["x"]
    assert (recording.start_time, recording.rate_hz) == (START, RATE_HZ)
    np.testing.assert_allclose(recording.time_s, T, atol=1e-3)


ROWS = [
    [stamp.isoformat(" ", "microseconds"), round(hz, 4), round(3 * hz, 3)] for stamp, hz in zip(STAMPS, HZ, strict=True)
]
SUMS = [[word, 60.1, 180.2] for word in ("Average", "Maximum", "Minimum")]
HEADER = ["Time", "OAK Frequency", "OAK MW"]
LAYOUTS = {
    "sums above the header": [["Trend export"], [], *SUMS, [], HEADER, *ROWS],
    "sums below the header": [HEADER, *SUMS, *ROWS],
    "a time for each tag": [
        ["OAK.FREQ", "", "OAK.MW", ""],
        ["Number of Values:", 300] * 2,
        *([t, f, t, p] for t, f, p in ROWS),
    ],
    "elements above variables": [
        ["Results", "OAK", "OAK"],
        ["b:tnow in s", "m:fehz in Hz", "m:Psum:bus1 in MW"],
        *([t, *row[1:]] for t, row in zip(T, ROWS, strict=True)),
    ],
    "pscad's domain, and zeros to fill": [
        ["Domain", *HEADER[1:]],
        *([t, *row[1:]] for t, row in zip(T, ROWS, strict=True)),
        *[[0, 0, 0]] * 200,
    ],
}


@pytest.mark.parametrize("rows", LAYOUTS.values(), ids=LAYOUTS)
def test_names_survive_the_layout(rows, tmp_path):
    recording = read_recording(write(tmp_path, a__csv=lines(rows)))
    found = [(channel.quantity, channel.unit, channel.bus) for channel in recording.channels]
    assert found == [("frequency", "Hz", "OAK"), ("active_power", "MW", "OAK")]
    assert recording.values.T.tolist() == [row[1:] for row in ROWS]


def test_decimal_commas_between_commas_are_refused(tmp_path):
    rows = [[t, *(str(value).replace(".", ",") for value in values)] for t, *values in ROWS]
    with pytest.raises(InputError, match="line 2 has 5 cells and its header 3, as when decimal commas"):
        read_recording(write(tmp_path, a__csv=lines([HEADER, *rows])))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [([[*ROWS[100], 5]], "line 104 has more values"), ([["soon", 1, 2]] * 99, "from line 104 on")],
)
def test_a_refusal_names_the_line(rows, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_recording(
            write(tmp_path, a__csv=lines([["Title"], HEADER, *ROWS[:50], [], *ROWS[50:100], *rows, *ROWS[101:]]))
        )


FLUSHES = np.r_[np.flatnonzero(np.random.default_rng(1).random(SAMPLES - 1) < 0.2), SAMPLES - 1]
FLUSHED = FLUSHES[np.searchsorted(FLUSHES, np.arange(SAMPLES))]
ARRIVALS = {"each second": T // 1 + T % 1 / 4, "at random": T[FLUSHED] + (np.arange(SAMPLES) - FLUSHED) * 1e-4}


@pytest.mark.parametrize("times", ARRIVALS.values(), ids=ARRIVALS)
def test_bunched_times_ask_for_the_rate(times, tmp_path):
    with pytest.raises(Ambiguous, match="in bunches .* 30 a second.*--rate"):
        read_recording(table(tmp_path, "F", [HZ], ("Time", times)))


def test_bunched_frames_that_were_put_on_a_grid_are_not_analysed(tmp_path):
    bursts = np.where(T % 1 < 0.26, HZ, np.nan)
    with pytest.raises(InputError, match="with empty rows between"):
        read_recording(table(tmp_path, "F", [bursts]))
    assert np.isnan(read_recording(table(tmp_path, "A F,B F", [bursts, HZ])).values).all(axis=1).tolist() == [
        True,
        False,
    ]


def test_lost_frames_are_not_taken_for_bunches(tmp_path):
    for seed in range(10):
        kept = np.repeat(np.random.default_rng(seed).random(SAMPLES // 5) < 0.72, 5)
        assert read_recording(table(tmp_path, "F", [HZ[kept]], ("Time", T[kept]))).rate_hz == RATE_HZ


def test_the_iberian_recording_is_three_voltages_and_a_frequency(shared_data):
    channels = read_recording([shared_data / "field/iberia_2025.csv"]).channels
    assert [(one.quantity, one.unit) for one in channels] == [("voltage", "V")] * 3 + [("frequency", "Hz")]
