"""The names that makers' tools give channels, and the phasors that are paired by them."""

import numpy as np
import pytest

from engine.formats import read_recording
from engine.formats.naming import all_conventions, describe, read_name
from engine.signals.preparation import open_prepared
from tests.engine.terminal import AMPS, HZ, MVAR, MW, ONE, PARTS, VOLTS, WOBBLE, T, polar, powers, table, three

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


def test_the_iberian_recording_is_three_voltages_and_a_frequency(shared_data):
    channels = read_recording([shared_data / "field/iberia_2025.csv"]).channels
    assert [(one.quantity, one.unit) for one in channels] == [("voltage", "V")] * 3 + [("frequency", "Hz")]
