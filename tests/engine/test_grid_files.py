"""Grids as utilities save them."""

import json
import os
import re
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from engine.cli import main
from engine.errors import InputError
from engine.grids import extraction, load_grid, loading, swing_modes
from engine.grids.andes_case import open_case
from engine.grids.case import Case
from engine.grids.modal import Tuning, modal_model
from engine.grids.network import bus_admittance, bus_power
from engine.grids.psse_raw import read_raw

CASES = Path(find_spec("andes").origin).parent / "cases"
RAW = (CASES / "kundur/kundur.raw").read_text()
DYR = (CASES / "kundur/kundur_full.dyr").read_text()
MATPOWER = (CASES / "matpower/case14.m").read_text()
FIRST_TRANSFORMER = 35
DATA = Path(os.environ.get("OSCWEB_TEST_DATA", "missing"))


@pytest.fixture
def saved(tmp_path):
    def load(**texts):
        for suffix, text in texts.items():
            (tmp_path / f"case.{suffix}").write_text(text)
        return load_grid([tmp_path / f"case.{suffix}" for suffix in texts])

    return load


def inserted(at, *records):
    lines = RAW.splitlines()
    lines[at:at] = records
    return "\n".join(lines)


def benchmark_raw():
    """The network of Kundur's example 12.6. The built-in two-area case has a third tie and another dispatch."""
    buses = [f"{bus},'B',{20 if bus < 5 else 230},{3 if bus == 3 else 2 if bus < 5 else 1}" for bus in range(1, 12)]
    units = [f"{bus},'1',700,0,999,-999,{1.03 if bus % 2 else 1.01},0,900,0.0025,0.25" for bus in range(1, 5)]
    spans = [(5, 6, 25), (6, 7, 10), (7, 8, 110), (7, 8, 110), (8, 9, 110), (8, 9, 110), (9, 10, 10), (10, 11, 25)]
    lines = [f"{i},{j},'{at}',{km * 1e-4},{km * 1e-3},{km * 1.75e-3}" for at, (i, j, km) in enumerate(spans)]
    steps = [f"{i},{j},0,'1',1,2\n0,0.15,900\n1,0\n1,0" for i, j in ((1, 5), (2, 6), (3, 11), (4, 10))]
    loads, capacitors = ["7,'1',1,1,1,967,100", "9,'1',1,1,1,1767,100"], ["7,'1',1,0,200", "9,'1',1,0,350"]
    return "0,100,33,0,0,60\n\n\n" + "".join(
        "\n".join(section) + "\n0 /\n" for section in (buses, loads, capacitors, units, lines, steps)
    )


def two_area(exciter):
    """The machines of Kundur's example 12.6, with his thyristor exciter: a gain of 200 and a 10 ms transducer."""
    machine = "'GENROU' 1 8 .03 .4 .05 {} 0 1.8 1.7 .3 .55 .25 .2 .039 .223 /"
    inertias = {1: 6.5, 2: 6.5, 3: 6.175, 4: 6.175}
    return "\n".join(f"{bus} {machine.format(inertia)}\n{bus} {exciter} /" for bus, inertia in inertias.items())


@pytest.mark.parametrize(
    "exciter",
    [
        "'ESST1A' 1 1 1 .01 99 -99 1 1 1 1 200 0 99 -99 7 -6.4 0 0 1 0 99",
        "'EXST1' 1 .01 99 -99 1 1 200 0 7 -6.4 0 0 1",
        "'SCRX' 1 1 1 200 .01 -6.4 7 1 0",
    ],
)
def test_the_two_area_benchmark_with_fast_exciters_and_no_stabilizer_is_unstable(saved, exciter):
    grid = saved(raw=benchmark_raw(), dyr=two_area(exciter))
    between_areas, *local = swing_modes.swing_modes(grid)
    assert grid.units == (4, 0, 0) and not grid.warnings
    assert between_areas["damping_percent"] < 0 and 0.55 < between_areas["frequency_hz"] < 0.7
    assert len(local) == 2 and all(mode["damping_percent"] > 3 and mode["frequency_hz"] > 1 for mode in local)
    # With the book's loads, it gives the book's mode: 0.61 Hz, at -0.8%.
    model = modal_model(grid, Tuning(np.ones(4), np.zeros(4), (1, 2)))
    worst = np.where(model.frequency_hz > 0.1, model.damping_percent, 100).argmin()
    assert model.frequency_hz[worst] == pytest.approx(0.61, abs=0.01)
    assert model.damping_percent[worst] == pytest.approx(-0.8, abs=0.4)


@pytest.mark.parametrize("most_dense", [2000, 0])
def test_swing_modes_are_poles_of_the_modal_model(monkeypatch, most_dense):
    monkeypatch.setattr(swing_modes, "MOST_DENSE_STATES", most_dense)
    grid = load_grid("wecc179")
    model = modal_model(grid, Tuning(np.ones(29), grid.dynamics.damping))
    expected = sorted(zip(model.damping_percent, model.frequency_hz, strict=True))
    found = [(mode["damping_percent"], mode["frequency_hz"]) for mode in swing_modes.swing_modes(grid)]
    np.testing.assert_allclose(found, [mode for mode in expected if mode[1] > 0.1], atol=1e-3)


def test_a_command_takes_a_zipped_grid_and_lists_its_modes_and_units(tmp_path, capsys):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        for name, text in {"a.RAW": RAW, "a.dyr": DYR, "run.m": "disp(1)", "notes.txt": "x"}.items():
            archive.writestr(f"model/{name}", text)
    main(["inspect-grid", str(tmp_path / "model.zip"), "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["units"] == {"exact": 4, "approximated": 0, "left_out": 0}
    assert [round(mode["frequency_hz"], 1) for mode in result["modes"]] == [0.7, 1.1, 1.1]
    main(["inspect-grid", "kundur"])
    assert "4 read exactly" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ("1 'PSS2A' 1 1 0 3 0 /", "unsupported .* PSS2A"),
        ("1 'USRMDL' 1 'MYPSS' 3 0 0 2 1 1 5.0 6.0 /", "unsupported .* MYPSS"),
        ("1 'IEEEST' 1 1 0 0 0 /", "IEEEST is left out, since its record has 4 values, and the model takes 19"),
        ("1 'IEEEVC' 1 0 high /", "xc on line .* is not a number"),
        ("1 'SEXS' 1 .1 10 100 .1 -5 5 /", "SEXS is left out, since the unit has such a model already"),
    ],
)
def test_a_record_that_cannot_be_used_is_named_and_costs_nothing_else(saved, record, said):
    grid = saved(raw=RAW, dyr=f"{DYR}\n{record}")
    assert grid.units == (3, 1, 0) and re.search(said, grid.warnings[0])
    np.testing.assert_allclose(grid.dynamics.entries, load_grid("kundur").dynamics.entries)


def test_a_unit_that_starts_beyond_a_limit_is_reported(saved):
    grid = saved(raw=RAW, dyr=two_area("'SCRX' 1 1 1 200 .01 -1 1 1 0"))
    assert grid.warnings == ("SCRX starts beyond a limit, at bus 1, 2, 3, 4",) and grid.units == (0, 4, 0)


def test_any_failure_in_the_dynamics_leaves_the_topology(saved, monkeypatch):
    monkeypatch.setattr(extraction, "_start_units", lambda system, dyr: {}["VRU"])
    grid = saved(raw=RAW, dyr=DYR + "\n/ never cached with its dynamics")
    assert grid.solved and grid.dynamics is None and "could not be used (KeyError" in grid.warnings[-1]


def test_what_an_earlier_release_cached_is_not_used(saved, monkeypatch):
    files = {"raw": RAW, "dyr": DYR + "\n/ cached by an earlier release"}
    misread = load_grid("ieee14")
    with monkeypatch.context() as earlier:
        earlier.setattr(loading, "CACHE_VERSION", 8)
        earlier.setattr(extraction, "extract_grid", lambda case: misread)
        saved(**files)
    loading._load.cache_clear()
    assert saved(**files).fingerprint == load_grid("kundur").fingerprint


def test_inverter_controls_attach_to_the_unit_of_their_identifier():
    plants = [f"7,'{unit}',10,0,9,-9,1,0,{mva}" for unit, mva in (("S", 20), ("W", 30))]
    converter = "'REGCA1' {} 1 .02 10 .9 .4 1.22 1.2 .9 .5 -1.3 .02 0 100 -100 .7 /"
    control = "0 0 1 0 0 -99 99 .02 0 0 0 1.1 -1.1 0 .05 .44 -.44 1.05 .9 0 .01 10 60 .02 99 -99 1 0 1.11 .02 /"
    dyr = f"{DYR}\n7 {converter.format('S')}\n7 {converter.format('W')}\n7 'REECB1' W {control}"
    raw = re.sub(r"(\n +7,'[^']*', *[\d.]+),1,", r"\1,2,", inserted(18, *plants))
    system = open_case(Case("plants", "psse", raw, dyr)).system
    assert system.REGCA1.Sn.v[system.REGCA1.idx2uid(system.REECB1.reg.v[0])] == 30


@pytest.mark.parametrize(("status", "live"), [(1, "567"), (2, "57"), (3, "56"), (4, "67")])
def test_a_three_winding_transformers_status_takes_one_winding_out(saved, status, live):
    record = [f"5,6,7,'1 ',1,1,1,0,0,2,'TIE',{status}", "0,0.5,100,0,0.5,100,0,0.5,100,1,0", *["1,0,0"] * 3]
    grid = saved(raw=inserted(FIRST_TRANSFORMER, *record))
    assert "".join(grid.buses[first] for first, second in grid.branch_ends if second == 10) == live


@pytest.mark.parametrize(
    ("codes", "impedance", "first", "second"),
    [
        ("1,1", "0.01,0.2,100", "1.05,0,0", "1.1,0"),
        ("2,1", "0.01,0.2,100", "241.5,0,0", "253,0"),
        ("3,2", "0.05,1.0,500", "1.0,241.5,0", "1.0,253"),
        ("2,3", f"25e6,{abs(0.05 + 1j)},500", "241.5,230,0", "253,230"),
    ],
)
def test_every_way_to_write_a_transformer_gives_its_two_ratios(saved, codes, impedance, first, second):
    grid = saved(raw=inserted(FIRST_TRANSFORMER, f"5,7,0,'T',{codes},1,0,0,2,'TIE',1", impedance, first, second))
    added = (bus_admittance(grid) - bus_admittance(load_grid("kundur"))).toarray()[np.ix_([4, 6], [4, 6])]
    np.testing.assert_allclose(added, np.outer([1 / 1.05, -1 / 1.1], [1 / 1.05, -1 / 1.1]) / (0.01 + 0.2j), rtol=1e-5)


def test_an_isolated_bus_neither_generates_nor_draws(saved):
    lines = inserted(FIRST_TRANSFORMER - 1, "5,99,'1',0,0.1,0").splitlines()
    lines[18:18] = ["99,'1',300,20,99,-99,1.0,0,400"]
    lines[13:14] = ["99,'SPARE',230,4", lines[13], "99,'1',1,1,1,50,10"]
    grid = saved(raw="\n".join(lines), dyr=f"{DYR}\n99 'GENCLS' 1 3 0 /")
    assert grid.generation[10] == grid.load[10] == 0 and grid.units == (4, 0, 0)
    np.testing.assert_allclose(grid.voltage[:10], load_grid("kundur").voltage, atol=1e-7)


VERSION_35 = (
    """@!IC,SBASE,REV,XFRRAT,NXFRAT,BASFRQ
0, 100.00, 35, 0, 1, 50.00 / PSS(R)E-35.3
A title

GENERAL, THRSHZ=0.0001, PQBRAK=0.7
RATING, 1, "RATE1 ", "RATING SET 1"
0 / END OF SYSTEM-WIDE DATA, BEGIN BUS DATA
@!   I,'NAME', BASKV, IDE
1,'A, 1/2', 230.0,3,1,1,1,1.02,0.0
2,'B', 230.0,1,1,1,1,1.0,0.0
3 'C' 230.0
0 / END OF BUS DATA
3,'1',1,1,1,90,30,0,0,0,0,1,1,0,10,0,1,'  '
0 / END OF LOAD DATA
0 / END OF FIXED SHUNT DATA
1,'G1',80,20,99,-99,1.02,0,0,250,0.003,0.3,0,0,1,1,100,200,0,0,1,1.0
1,'G2',80,20,99,-99,1.02,0,0,250,0.003,0.3,0,0,1,0,100,200,0,0,1,1.0
0 / END OF GENERATOR DATA
1,2,'A',0.01,0.1,0.02,'LINE',0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,-0.05,1,1,10
0 / END OF BRANCH DATA
2,3,'@1',0.0001,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,2,'BREAKER'
1,3,'@2',0.0001,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,2,'OPEN'
0 / END OF SYSTEM SWITCHING DEVICE DATA
"""
    + "0 /\n" * 11
    + """3,'1',1,0,1,1.05,0.95,0,0,100.0,'',25.0,1,1,25.0
0 / END OF SWITCHED SHUNT DATA
Q"""
)


def test_version_35_has_its_own_columns(saved):
    grid = saved(raw=VERSION_35, dyr="1 'GENCLS' G1 4 0 /")
    assert grid.solved and not grid.warnings and (grid.frequency_hz, grid.bus_names[0]) == (50, "A, 1/2")
    assert grid.branches == ("1-2-A", "2-3-@1") and grid.dynamics.rating.tolist() == [2.5]
    np.testing.assert_allclose([grid.load[2], grid.shunt[1], grid.shunt[2]], [0.8 + 0.3j, -0.05j, 0.25j])


def test_a_bad_number_in_a_raw_file_is_refused_by_its_line():
    with pytest.raises(InputError, match="case.raw: line 15: '1159,0x' is not a number"):
        read_raw("case.raw", RAW.replace("1159.000", "'1159,0x'"))


def test_a_matpower_phase_shifter_needs_no_ratio_and_a_dc_line_carries_its_power(saved):
    text = MATPOWER.replace("0.0528\t0\t0\t0\t0\t0\t1", "0.0528\t0\t0\t0\t0\t-3\t1")
    text += (
        "\nmpc.dcline = [\n 4 14 1 10 8.9 0 2 1 1 0 99 -9 9 -9 9 1 0.01; % MW\n 5 13 0 9 9 0 0 1 1 0 9 0 0 0 0 0 0\n];"
    )
    grid, plain = saved(m=text), load_grid(CASES / "matpower/case14.m")
    assert np.angle(grid.tap[0], deg=True) == pytest.approx(-3) and "DC lines" in grid.warnings[0]
    np.testing.assert_allclose((grid.load - plain.load)[[3, 4, 13]], [0.1, 0, -0.089 - 0.02j])


@pytest.mark.skipif(not DATA.is_dir(), reason="OSCWEB_TEST_DATA does not name the public data")
def test_activsg2000_loads_with_its_dynamics_at_the_voltages_saved_in_it():
    grid = load_grid(DATA / "activsg2000/ACTIVSg2000.zip")
    assert grid.dynamics.machines == 334 and not [said for said in grid.warnings if "steady" in said]
    assert abs(grid.voltage[0]) == pytest.approx(0.97943562, abs=1e-4)
    assert abs(bus_power(grid) + grid.load - grid.generation).max() < 1e-4
