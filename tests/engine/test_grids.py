import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import InputError
from engine.grids import BUILT_IN, load_grid
from engine.grids.layout import lay_out, topology
from engine.grids.matching import match_meters, match_table
from engine.grids.modal import Tuning, modal_model
from engine.grids.network import bus_jacobian, bus_power, terminal_jacobian, terminal_power
from engine.grids.perturbation import perturbed_grid
from engine.grids.response import candidate_responses, unit_response
from engine.recording import Channel

CASES = Path(find_spec("andes").origin).parent / "cases"
RAW = (CASES / "kundur/kundur.raw").read_text()
DYR = (CASES / "kundur/kundur_full.dyr").read_text()


@pytest.fixture
def saved(tmp_path):
    def load(encoding="utf-8", **texts):
        for suffix, text in texts.items():
            (tmp_path / f"case.{suffix}").write_bytes(text.encode(encoding))
        return load_grid([tmp_path / f"case.{suffix}" for suffix in texts])

    return load


@pytest.mark.parametrize("name", BUILT_IN)
def test_our_network_equations_hold_at_andes_power_flow(name):
    grid = load_grid(name)
    assert grid.solved and grid.dynamics and not grid.warnings
    assert abs(bus_power(grid) + grid.load - grid.generation).max() < 1e-5
    assert len(set(grid.branches)) == len(grid.branches)


def test_a_grid_seen_before_loads_without_andes():
    fingerprint = load_grid("kundur").fingerprint
    code = "import sys, engine.grids as g; print(g.load_grid('kundur').fingerprint, 'andes' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [fingerprint, "False"]


@given(st.integers(0, 1000))
def test_jacobians_agree_with_finite_differences(seed):
    grid = load_grid("ieee14")
    step = 1e-7 * np.random.default_rng(seed).standard_normal(28)
    moved = replace(grid, voltage=grid.voltage * np.exp(step[14:] + 1j * step[:14]))
    for power, jacobian in ((bus_power, bus_jacobian), (terminal_power, terminal_jacobian)):
        change = power(moved) - power(grid)
        np.testing.assert_allclose(jacobian(grid) @ step, np.concatenate([change.real, change.imag]), atol=1e-10)


@pytest.mark.parametrize("name", ["ieee14", "ieee39"])
def test_modes_give_the_sparse_solution_despite_zero_time_constants(name):
    grid = load_grid(name)
    machines, voltages = grid.dynamics.machines, 2 * len(grid.buses)
    assert (grid.dynamics.time_constants == 0).any()
    model = modal_model(grid, Tuning(np.ones(machines), grid.dynamics.damping, (1.0, 1.5)))
    direct = candidate_responses(grid, 0.8)[:voltages, : 2 * machines]
    modal = model.response(1.6j * np.pi, slice(voltages), np.arange(2 * machines))
    assert abs(modal - direct).max() < 1e-3 * abs(direct).max()


def test_files_as_windows_saves_them_give_the_same_grid(saved):
    raw = RAW.replace("\n 0 /", "\n\n0/").replace("\n", "\r\n")
    grid = saved("utf-16", RAW=raw, DYR=f"// machines\n{DYR.replace('GENROU', 'genrou')}")
    assert grid.fingerprint == load_grid("kundur").fingerprint and not grid.warnings
    np.testing.assert_allclose(candidate_responses(grid, 0.6), candidate_responses(load_grid("kundur"), 0.6))


def test_an_unsupported_machine_is_named_and_the_rest_is_kept(saved):
    grid = saved(raw=RAW, dyr=DYR.replace("GENROU", "GENQEC", 1))
    assert grid.units == (3, 0, 1) and "GENQEC" in grid.warnings[0] and "at bus 1" in grid.warnings[1]
    assert grid.dynamics.machines == 3 and np.isfinite(candidate_responses(grid, 0.6)).all()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"raw": RAW.replace("1159.000", "99999.0"), "dyr": DYR}, "power flow does not converge"),
        ({"raw": RAW, "dyr": "1 'GENROU' 1 8.0 0.03 /"}, "no synchronous machine that can be used"),
        ({"raw": RAW}, "together with its DYR"),
    ],
)
def test_a_grid_without_dynamics_says_why_and_keeps_its_topology(saved, files, cause):
    grid = saved(**files)
    assert grid.fingerprint == load_grid("kundur").fingerprint
    with pytest.raises(InputError, match=cause):
        grid.require_dynamics()


def test_an_isolated_bus_changes_nothing_and_a_dc_line_is_reported(saved):
    lines = RAW.splitlines()
    lines.insert(13, "99,'SPARE', 230.0,4,1,1,1,0.0,0.0")
    lines.insert(next(at for at, line in enumerate(lines) if "end of two-terminal" in line.lower()), "'DC1',1,5.0,100")
    grid = saved(raw="\n".join(lines), dyr=DYR)
    assert grid.buses[-1] == "99" and "DC lines are left out" in grid.warnings[0]
    np.testing.assert_allclose(candidate_responses(grid, 0.6)[:10], candidate_responses(load_grid("kundur"), 0.6)[:10])


def test_a_case_on_1000_mva_with_line_reactors_balances_at_the_voltages_that_psse_saved_in_it():
    path = CASES / "nordic44/N44_BC.raw"
    magnitude, degrees = np.loadtxt(path, delimiter=",", skiprows=3, max_rows=44, usecols=(7, 8)).T
    grid = replace(load_grid(path), voltage=magnitude * np.exp(1j * np.radians(degrees)))
    assert grid.solved and abs(np.delete(bus_power(grid) + grid.load, grid.generator_buses)).max() < 5e-3


def test_a_matpower_case_keeps_its_per_unit_values_on_any_base(saved):
    text = (CASES / "matpower/case14.m").read_text().replace("baseMVA = 100", "baseMVA = 250")
    grid, usual = saved(m=text), load_grid(CASES / "matpower/case14.m")
    np.testing.assert_allclose(grid.impedance, usual.impedance)
    np.testing.assert_allclose(grid.shunt * 250, usual.shunt * 100)


def test_classical_machines_swing_with_the_root_of_the_grids_frequency(saved):
    def fastest_mode_hz(raw):
        grid = saved(raw=raw, dyr="\n".join(f"{bus} 'GENCLS' 1 6.5 0 /" for bus in range(1, 5)))
        return modal_model(grid, Tuning(np.ones(4), np.zeros(4))).frequency_hz.max()

    assert fastest_mode_hz(RAW.replace("60.00", "50.00", 1)) / fastest_mode_hz(RAW) == pytest.approx((50 / 60) ** 0.5)


def test_other_ways_to_write_a_branch_or_a_transformer_give_the_same_grid(saved):
    lines = RAW.replace("5,      6,'1 '", "5,     -6,'1 '").splitlines()
    # The first transformer has both of its ratios raised alike, and its impedance lowered to match.
    lines[36] = f"{1e-3 / 1.21}, {1.2e-2 / 1.21}, 100.0"
    lines[37], lines[38] = (line.replace("1.00000", "1.10000", 1) for line in lines[37:39])
    # One with three windings is out of service.
    lines[35:35] = ["5,7,9,'1 ',2,1,1,0,0,2,'SPARE',0", "0,0.1,100,0,0.1,100,0,0.1,100,1,0", *["230,0,0"] * 3]
    grid, plain = saved(raw="\n".join(lines)), load_grid("kundur")
    assert grid.branches == plain.branches
    np.testing.assert_allclose(grid.voltage, plain.voltage, atol=1e-6)


def test_three_windings_may_give_their_ratios_in_kv(saved):
    lines = RAW.splitlines()
    lines[35:35] = ["5,6,7,'1 ',2,1,1,0,0,2,'TIE',1", "0,0.5,100,0,0.5,100,0,0.5,100,1,0", *["234.6,0,0"] * 3]
    grid = saved(raw="\n".join(lines))
    assert grid.solved and grid.tap[grid.branch_ends[:, 1] == 10] == pytest.approx([1.02] * 3)


def test_a_stabilizers_numerator_counts_whichever_denominator_is_given(saved):
    def response(denominators):
        stabilizer = f"\n1 'IEEEST' 1 1 0 {denominators} 1.0 0.1 0.5 0.05 0 0 2 2 10 0.1 -0.1 0 0 /"
        return unit_response(saved(raw=RAW, dyr=DYR + stabilizer), 4j).to_voltages.toarray()

    np.testing.assert_allclose(response("1.0 0.01 0 0"), response("0 0 1.0 0.01"), atol=1e-9)


def test_matpower_gives_its_published_voltages():
    grid = load_grid(CASES / "matpower/case14.m")
    assert (len(grid.buses), len(grid.branches), grid.dynamics) == (14, 20, None)
    assert np.angle(grid.voltage[13], deg=True) == pytest.approx(-16.04, abs=0.02)


def test_a_branch_list_with_semicolons_and_coordinates(saved):
    text = "From bus;To bus;X;from_x;from_y;to_x;to_y\nNord-Ost;Süd;0,25;0;1;2;3\nNord-Ost;Süd;;;;;\n\nSüd;7;;;;4;5\n"
    grid = saved("utf-8-sig", csv=text)
    assert grid.branches == ("Nord-Ost-Süd-1", "Nord-Ost-Süd-2", "Süd-7-1") and grid.impedance[0] == 0.25j
    assert [(bus["x"], bus["y"]) for bus in topology(grid)["buses"]] == [(0, 1), (2, 3), (4, 5)]
    meter = Channel("P", bus="Süd", branch="Süd-Nord-Ost-2", far_bus="Nord-Ost")
    assert match_meters([meter], grid).terminals == {("Süd", "Süd-Nord-Ost-2"): 4}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"csv": ""}, "empty"),
        ({"csv": "a,b\n1,2"}, "'from' and 'to'"),
        ({"csv": "from,to"}, "no branches"),
        ({"csv": "from,to,x\n1,2,high"}, "line 2: 'high' is not a number"),
        ({"csv": "from,to\n" + "\n".join(f"{bus},{bus + 1}" for bus in range(5001))}, "limit of 5,000"),
        ({"raw": RAW[:1500]}, "ends before"),
        ({"raw": RAW.replace("32", "36", 1)}, "version 36"),
        ({"m": "function y = f(x)\ny = 1;"}, "not a readable MATPOWER"),
        ({"dyr": DYR}, "one .raw file"),
    ],
)
def test_bad_files_are_refused_by_name_and_cause(saved, files, cause):
    with pytest.raises(InputError, match=f"case.*{cause}"):
        saved(**files)


def test_meters_match_by_number_or_name_and_take_corrections():
    grid = load_grid("ieee14")
    channels = [
        Channel("a", bus="Bus 002", branch="2-1-9", far_bus="1"),
        Channel("b", bus="bus5"),
        Channel("c", bus="Sub:4", branch="Ln:7"),
    ]
    meters = match_meters(channels, grid)
    assert meters.buses == {"Bus 002": 1, "bus5": 4} and meters.unmatched == ("Sub:4", "Ln:7")
    assert meters.terminals == {("Bus 002", "2-1-9"): grid.branches.index("1-2-1") + 20}

    corrections = {"Sub:4": "4", "Ln:7": "4-5-1", "bus5": ""}
    meters = match_meters(channels, grid, corrections)
    assert meters.terminals["Sub:4", "Ln:7"] == grid.branches.index("4-5-1")
    assert "bus5" not in meters.buses
    table = match_table(channels, grid.buses, grid.bus_names, grid.branches, corrections | {"Ln:7": "1-2-1"})
    assert [row["match"] for row in table] == ["2", None, "4", "1-2-1", None]


@pytest.mark.parametrize("name", ["6-11-1", "11-6-1", "Line 11-6", "L6_11"])
def test_a_recorders_circuit_matches_its_line_from_either_end(name):
    grid = load_grid("ieee14")
    meters = match_meters([Channel("IA", bus="Bus 11", branch=name)], grid)
    assert meters.terminals == {("Bus 11", name): grid.branches.index("6-11-1") + 20}


def test_a_perturbed_grid_is_another_solved_dispatch_of_the_same_topology():
    grid = load_grid("ieee39")
    varied = perturbed_grid(grid, np.random.default_rng(0))
    assert varied.fingerprint == grid.fingerprint and abs(varied.voltage - grid.voltage).max() > 0.01
    assert abs(bus_power(varied) + varied.load - varied.generation).max() < 1e-9


@pytest.mark.parametrize("ends", [[[0, 1]], [[0, 1], [2, 3]], [[0, leaf] for leaf in range(1, 9)], "wecc179"])
def test_the_layout_keeps_buses_apart_and_branches_short(ends):
    ends = load_grid(ends).branch_ends if isinstance(ends, str) else np.array(ends)
    points = lay_out(ends.max() + 1, ends) @ [1, 1j]
    apart = abs(points[:, None] - points) + np.eye(len(points))
    assert apart.min() > 0.05 and np.median(apart[ends[:, 0], ends[:, 1]]) < 1.5
