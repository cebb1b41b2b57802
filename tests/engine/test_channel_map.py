"""What a user says about channels: units, places, phases and directions, as options or as a table."""

import json

import numpy as np
import pytest

from engine.cli import main
from engine.errors import InputError
from engine.formats import ReadOptions, read_recording
from engine.formats.channel_map import write_map
from engine.signals.preparation import open_prepared, save_recording
from engine.signals.readiness import terminal_states
from tests.engine.terminal import AMPS, MVAR, MW, VOLTS, polar, powers, table

# At a voltage that could as well be from phase to ground.
COLUMNS = [np.abs(VOLTS) * 3**0.5 / 1e4, polar(VOLTS, 0, True)[1], *polar(10 * AMPS, 0, True)]
MAP = """channel,quantity,unit,bus,branch,voltage,direction
ch1,voltage,kV,7,,line to line,
ch2,voltage angle,Rads,7,,,
ch3,current,Amps,7,7-8-1,,entering
ch4,current_angle,rad,7,7-8-1,,
"""


@pytest.fixture
def named(tmp_path):
    return table(tmp_path, "Oak V,Oak V angle (rad),Oak I,Oak I angle (rad)", COLUMNS)


@pytest.fixture
def unnamed(tmp_path):
    return table(tmp_path, "ch1,ch2,ch3,ch4", COLUMNS)


@pytest.mark.parametrize("volts", ["kV LL", "kV L-L", "KV_ll", "kV (line to line)", "kVrms L-L", "kv phase-phase"])
@pytest.mark.parametrize("amps", ["Amps", "a"])
def test_every_spelling_of_a_unit_gives_the_same_power(volts, amps, named):
    recording = open_prepared(named, ReadOptions(units=(f"Oak V={volts}", f"Oak I={amps}")))
    assert powers(recording) == pytest.approx([MW, MVAR], rel=1e-3)


@pytest.mark.parametrize("unit", ["kilo", "kV LX", "Amps", "deg"])
def test_any_other_unit_is_refused_with_the_valid_ones(unit, named):
    with pytest.raises(InputError, match=r"Oak V: .* is no unit of voltage; use V, kV, pu; add LL"):
        read_recording(named, ReadOptions(units=(f"Oak V={unit}",)))


def test_a_patterns_unit_is_for_the_channels_that_it_fits(named):
    channels = read_recording(named, ReadOptions(units=("Oak *=kV",))).channels
    assert [channel.unit for channel in channels] == ["kV", "rad", "", "rad"]


SAVED_AS = {
    "plain": MAP,
    "semicolons and a title": "Our PMU\r\n\r\n" + MAP.replace(",", ";").replace("\n", "\r\n").replace(";7;", ";7,0;"),
    "remarks and another file's channel": MAP.replace("\n", ",remark\n") + "ch9,speed,rpm,,,,,\n,,,,,,,\n",
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_map_says_what_no_rule_can_know(text, unnamed):
    recording = open_prepared(unnamed, ReadOptions(channel_map=text))
    assert powers(recording) == pytest.approx([-MW, -MVAR], rel=1e-3)
    assert (recording.channels[-1].branch, recording.channels[-1].far_bus) == ("7-8-1", "8")


def test_an_exported_map_does_the_same_on_the_file_and_nothing_on_its_stored_copy(unnamed, tmp_path):
    first = save_recording(read_recording(unnamed, ReadOptions(channel_map=MAP)), tmp_path / "stored")
    for paths in (unnamed, [tmp_path / "stored"]):
        again = open_prepared(paths, ReadOptions(channel_map=write_map(first.channels)))
        assert again.channels == first.channels
        np.testing.assert_allclose(again.values, first.values)


def test_a_direction_turns_powers_and_waveforms_round(tmp_path):
    wave = np.cos(np.arange(300.0))
    paths = table(tmp_path, "Oak MW,Oak IA,Oak VA (kV),Oak Frequency", [wave + 5, wave, wave, wave + 60])
    turned = read_recording(paths, ReadOptions(directions=("*=entering",)))
    np.testing.assert_allclose(turned.values, [-wave - 5, -wave, wave, wave + 60])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2", "with the columns channel"),
        (MAP.replace("entering", "in"), "line 4: 'in' is not one of leaving, entering"),
        (MAP.replace("7-8-1", "7/8/2001"), "line 4: .* has become a date"),
        (MAP.replace("\nch", "\nx"), "names none of its channels"),
    ],
)
def test_a_wrong_map_is_refused(text, cause, unnamed):
    with pytest.raises(InputError, match=cause):
        read_recording(unnamed, ReadOptions.parse({"channel_map": text}))


def test_commands_write_a_map_and_take_one(unnamed, tmp_path, capsys):
    assert main(["inspect", str(unnamed[0]), "--out", str(tmp_path / "map.csv")]) == 0
    assert (tmp_path / "map.csv").read_text().splitlines()[1] == "ch1,other,,none,none,,,"
    (tmp_path / "map.csv").write_text(MAP, "utf-16")
    capsys.readouterr()
    assert main(["inspect", str(unnamed[0]), "--channel-map", str(tmp_path / "map.csv"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["terminals"]
    assert found == [{"bus": "7", "branch": "7-8-1", "lacks_for_power": None, "lacks_for_source": None}]


@pytest.mark.parametrize(
    ("options", "power", "source"),
    [
        ({}, None, None),
        ({"buses": ("Oak V*=Elm",)}, "a voltage magnitude at its bus, a voltage angle at its bus", "its MW"),
        ({"units": ("Oak V=pu", "Oak I=A")}, "a voltage and a current that are both in per unit, or neither", "its MW"),
        ({"quantities": ("Oak I=active_power", "*angle*=other")}, None, "an angle or a frequency at its bus"),
    ],
)
def test_a_terminal_says_what_it_lacks(options, power, source, named):
    (state,) = terminal_states(open_prepared(named, ReadOptions(**options)).channels)
    assert (state["lacks_for_power"], state["lacks_for_source"]) == (power, source)
