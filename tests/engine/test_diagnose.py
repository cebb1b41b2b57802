import csv
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine import batch
from engine.cli import main
from engine.context import Context
from engine.detection.detector import load_detector
from engine.diagnosis import diagnose
from engine.signals.preparation import open_prepared, prepare
from engine.simulation.electromechanical.events import simulate_events
from engine.simulation.electromechanical.settings import SimulateSettings
from engine.verdicts.training import recording_of
from tests.engine.oscillations import ringdown, times, tone

T = times(120)


def write(path, time_s, **columns):
    noise = np.random.default_rng(0).normal(0, 0.02, (len(columns), len(time_s)))
    table = np.column_stack([time_s, *(100 + np.array(list(columns.values())) + noise)])
    np.savetxt(path, table, delimiter=",", header=",".join(["time", *columns]), comments="")
    return str(path)


@pytest.fixture
def two_events(tmp_path):
    columns = {"north [MW]": 5 * tone(T, 1.5, 10, 60), "=south [MW]": 4 * ringdown(T, 0.4, 5, 80)}
    return write(tmp_path / "pmu.csv", T, **columns)


def run(capsys, *arguments):
    assert main(["diagnose", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_command_answers_in_the_promised_form(two_events, tmp_path, capsys):
    result = run(capsys, two_events, "--out", str(tmp_path / "out"))
    forced, natural = result["events"]
    assert forced["summary"].startswith("Forced oscillation at 1.5 Hz from 10 s to 60 s, 10")
    assert (forced["amplitude"], forced["unit"], forced["sources"]) == (pytest.approx(5, rel=0.02), "MW", [])
    assert (natural["verdict"], natural["damping_percent"]) == ("natural", pytest.approx(5, abs=0.1))
    assert forced["p_forced"] > 0.65 > 0.35 > natural["p_forced"]

    curves = json.loads((tmp_path / "out/curves.json").read_text())
    spectrum, picture = curves["spectrum"], curves["spectrogram"]
    assert spectrum["frequency_hz"][np.argmax(spectrum["power_db"])] == pytest.approx(1.5, abs=0.02)
    row, column = np.unravel_index(np.argmax(picture["power_db"]), np.shape(picture["power_db"]))
    assert picture["frequency_hz"][row] == pytest.approx(1.5, rel=0.06) and 10 < picture["time_s"][column] < 60
    assert len(curves["tracks"]) == 2
    rows = list(csv.DictReader((tmp_path / "out/events.csv").read_text().splitlines()))
    assert rows[1]["channel"].startswith("'=south")


def test_the_readable_answer_gives_reasons(two_events, capsys):
    assert main(["diagnose", two_events]) == 0
    assert "For natural: It dies away" in capsys.readouterr().out


def test_what_cleaning_did_is_counted_apart_from_the_warnings(tmp_path, capsys):
    result = run(capsys, write(tmp_path / "gap.csv", np.delete(T, range(900, 930)), P=np.zeros(len(T) - 30)))
    assert (result["cleaning"], result["warnings"]) == ({"gap": 1}, [])


def test_a_span_a_band_or_channels_narrow_the_search(two_events, capsys):
    south = open_prepared([Path(two_events)]).channels[1].name
    for scope in (["--start", "65"], ["--high", "1"], ["--channels", south]):
        assert [round(event["frequency_hz"], 2) for event in run(capsys, two_events, *scope)["events"]] == [0.4]
    assert run(capsys, two_events, "--low", "3")["summary"].startswith("No oscillation")


@pytest.mark.parametrize(
    ("scope", "cause"),
    [
        (["--start", "500"], "the recording runs from 0 s to 119.967 s"),
        (["--start", "9", "--end", "3"], "must end after it starts"),
        (["--low", "20"], "nothing above 15 Hz"),
        (["--low", "2", "--high", "1"], "must be above its lowest"),
        (["--channels", "east"], "no channel called 'east'"),
    ],
)
def test_an_impossible_scope_is_refused_in_one_line(two_events, capsys, scope, cause):
    assert main(["diagnose", two_events, *scope]) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]


def test_a_batchs_rate_serves_only_the_files_that_have_none(two_events, tmp_path, capsys):
    np.savetxt(tmp_path / "bare.csv", tone(times(60, 20), 0.7, 10), header="P", comments="")
    assert main(["classify-batch", two_events, str(tmp_path / "bare.csv"), "--rate", "20", "--json"]) == 0
    items = json.loads(capsys.readouterr().out)["first_items"]
    assert [item["frequency_hz"] for item in items] == pytest.approx([1.5, 0.7], abs=0.01)


def test_the_commands_load_no_heavy_library(tmp_path):
    time_s = times(60, 50)
    path = write(tmp_path / "pmu.csv", time_s, P=tone(time_s, 1, 10))
    check = "import sys, engine.cli; [engine.cli.main([name, sys.argv[1]]) for name in ('diagnose', 'classify-batch')];"
    check += "print('heavy:', *{'torch', 'sklearn', 'pandas'} & set(sys.modules))"
    printed = subprocess.run([sys.executable, "-c", check, path], capture_output=True, check=True, text=True).stdout
    assert "1 forced" in printed and printed.endswith("heavy:\n")


def test_scada_data_gets_its_event_but_no_verdict(tmp_path, capsys):
    time_s = times(3600, 0.1)
    result = run(capsys, write(tmp_path / "scada.csv", time_s, P=tone(time_s, 0.02, 1000, 2500)))
    [event] = result["events"]
    assert (event["frequency_hz"], event["verdict"]) == (pytest.approx(0.02, rel=0.01), "inconclusive")
    assert "too slow for a verdict" in event["caveat"] and event["caveat"] in result["warnings"]


def test_a_subsynchronous_tone_is_named_in_both_frames():
    time_s = times(3, 3000)
    wave = tone(time_s, 60) + 0.05 * tone(time_s, 24) + np.random.default_rng(0).normal(0, 1e-3, len(time_s))
    found = diagnose(prepare(recording_of(wave[None], 3000)))
    assert found.events[0]["frequency_hz"] == pytest.approx(36, abs=0.05)
    assert "at 24 Hz in the waveforms (36 Hz in the phasors)" in found.summary


@given(st.integers(0, 10**6), st.integers(32, 400), st.sampled_from([0.1, 7, 30, 4000]))
def test_any_short_recording_gets_a_finite_answer(seed, samples, rate_hz):
    rng = np.random.default_rng(seed)
    time_s = times(samples, 1)
    parts = [tone(time_s, rng.uniform(0, 0.5), *np.sort(rng.uniform(0, samples, 2))), time_s > rng.integers(samples)]
    parts += [ringdown(time_s, rng.uniform(0.01, 0.4), rng.uniform(-0.5, 20)), rng.normal(size=samples)]
    mix = rng.integers(2, size=(rng.integers(1, 5), 4)) * 10.0 ** rng.integers(-3, 3, 4)
    found = diagnose(prepare(recording_of(mix @ parts, rate_hz)))
    json.dumps([found.events, found.span, found.warnings], allow_nan=False)
    assert np.isfinite(found.curves["spectrogram"]["power_db"]).all()
    for event in found.events:
        assert 0 <= event["start_s"] < event["end_s"] <= samples / rate_hz
        assert 0 < event["frequency_hz"] <= rate_hz / 2


def test_simulated_forcing_is_traced_to_its_machine():
    settings = SimulateSettings(grid=("kundur",), events=1, kinds=("governor",), waveforms=("sine",), terminals=30)
    [simulated] = simulate_events(settings, seed=1)
    event = diagnose(prepare(simulated.recording)).events[0]
    assert event["frequency_hz"] == pytest.approx(simulated.truth.frequency_hz, rel=0.01)
    assert (event["verdict"], event["sources"][0]["bus"]) == ("forced", simulated.truth.source_buses[0])
    assert event["line_mw"][0]["amplitude_mw"] == event["amplitude"]
    assert event["mode_shape"][0]["magnitude"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("case", "frequency_hz"), [(1, 0.82), (3, 0.379), (6, 1.27), (9, 0.762), (11, 0.614), (12, 0.37)]
)
def test_contest_cases_are_forced_at_their_frequency(shared_data, case, frequency_hz):
    events = diagnose(open_prepared([shared_data / f"contest/Case{case}.zip"])).events
    assert (events[0]["frequency_hz"], events[0]["verdict"]) == (pytest.approx(frequency_hz, abs=0.01), "forced")
    assert case != 12 or (len(events) == 1 and len(events[0]["harmonics"]) > 2)


def test_the_iso_new_england_event(shared_data):
    event = diagnose(open_prepared([shared_data / "isone/case3.csv"])).events[0]
    assert event["frequency_hz"] == pytest.approx(1.13, abs=0.02)
    assert 40 < event["start_s"] < 70 and 105 < event["end_s"] < 130


@pytest.mark.parametrize(
    ("name", "verdicts"),
    [
        ("ringdown/PSDScase_Ex2MWB.mat", {"natural"}),
        ("ringdown/impulse_6508.csv", {"natural"}),
        ("exports/psse_channels.csv", {"natural"}),
        ("ringdown/two_area_undamped.csv", {"natural", "inconclusive"}),
    ],
)
def test_other_simulators_ringdowns(shared_data, name, verdicts):
    assert diagnose(open_prepared([shared_data / name])).events[0]["verdict"] in verdicts


def test_a_batch_on_several_cores_keeps_its_order_and_its_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "CORES", 2)
    monkeypatch.setattr(batch, "_WORTH_PROCESSES_S", 0)
    time_s = times(40)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for number, frequency_hz in enumerate([0.6, 0.9, 1.4]):
            archive.write(write(tmp_path / "one.csv", time_s, P=tone(time_s, frequency_hz, 10)), f"{number}.csv")
        archive.writestr("3.csv", "no numbers")
    *found, failed = batch.classify_all([tmp_path / "all.zip"], [], None, load_detector(), Context())
    assert [item.frequency_hz for item in found] == pytest.approx([0.6, 0.9, 1.4], abs=0.01)
    assert (failed.item, bool(failed.error)) == ("all.zip/3.csv", True)
