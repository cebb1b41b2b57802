"""Many files, archives, limits, and the public recordings."""

import gzip
import subprocess
import sys

import comtrade
import numpy as np
import psutil
import pytest

from engine.context import Context
from engine.errors import InputError
from engine.formats import Ambiguous, ReadOptions, group_files, read_recording
from engine.formats.catalog import find_file_sets
from engine.jobs import ingest
from engine.signals.preparation import prepare
from tests.engine import format_files as files
from tests.engine.format_files import CSV, NAMES, ROWS, VALUES, lines, write, zipped


def ingested(paths, **options):
    return ingest.JOB.execute(ingest.IngestSettings(files=paths, **options), Context(paths[0].parent / "out"))


def test_names_are_grouped_into_recordings():
    groups = [
        ["f.CFG", "f.dat.gz", "f.hdr", "f.inf"],
        ["run.inf", "run_01.out", "run_02.out"],
        ["Case1/BusVolMag.txt", "Case1/LinCurAng.txt"],
        ["Case2/BusVolMag.txt"],
        ["a.csv"],
        ["b.dat"],
        ["many.zip"],
    ]
    assert list(group_files(name for group in groups for name in group).values()) == groups


def test_an_archive_of_many_stores_the_good_and_names_the_bad(tmp_path):
    paths = zipped(tmp_path / "a.zip", {"one.csv": CSV, "empty.csv": "", "two.csv.gz": gzip.compress(CSV.encode())})
    result = ingested(paths)
    assert [made["name"] for made in result["recordings"]] == ["one.csv", "two.csv"]
    assert result["failed"] == [{"name": "empty.csv", "message": "empty.csv: the file is empty"}]
    assert [made["name"] for made in ingested(paths, member="two.csv")["recordings"]] == ["two.csv"]
    with pytest.raises(Ambiguous, match=r"member.*one\.csv"):
        read_recording(paths)
    np.testing.assert_array_equal(read_recording(paths, ReadOptions(member="two.csv")).values, VALUES)


def test_a_folder_is_read_as_its_zip_would_be(tmp_path):
    (tmp_path / "in/March").mkdir(parents=True)
    write(tmp_path / "in", a__csv=CSV, __DS_Store="?", README__txt="Hello")
    for name in ("one", "two"):
        zipped(tmp_path / f"in/March/{name}.zip", {"a.csv": CSV})
    result = ingested([tmp_path / "in"])
    assert [made["name"] for made in result["recordings"]] == ["March/one/a.csv", "March/two/a.csv", "a.csv"]
    assert not result["failed"]


def test_zips_that_wait_to_be_read_keep_no_file_open(tmp_path):
    waiting = find_file_sets([zipped(tmp_path / f"{number}.zip", {f"{number}.csv": CSV})[0] for number in range(3)])
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path))]
    assert [len(found.read(ReadOptions()).time_s) for found in waiting] == [len(ROWS)] * 3


def test_each_worksheet_is_a_recording(tmp_path):
    sheets = {"Before": [["t", *NAMES], *ROWS], "After": [["t", *NAMES], *ROWS[:50]], "Untimed": [NAMES, *VALUES.T]}
    paths = files.workbook(tmp_path, sheets)
    result = ingested(paths)
    made = {one["name"]: one["samples"] for one in result["recordings"]}
    assert made == {"a.xlsx [Before]": len(ROWS), "a.xlsx [After]": 50}
    assert [failure["name"] for failure in result["failed"]] == ["a.xlsx [Untimed]"]
    for choice in ({"variable": "After"}, {"member": "a.xlsx [After]"}):
        assert [one["samples"] for one in ingested(paths, **choice)["recordings"]] == [50]


def test_a_mat_file_of_several_recordings_asks_which(tmp_path):
    paths = files.matlab(tmp_path, {"first": np.array(ROWS), "second": np.array(ROWS[:50])})
    assert ingested(paths)["question"]["choices"] == ["first", "second"]
    assert len(read_recording(paths, ReadOptions(variable="second")).time_s) == 50


def test_loose_files_join_side_by_side_or_end_to_end(tmp_path):
    halves = [lines([["t", NAMES[at]], *([row[0], row[at + 1]] for row in ROWS)]) for at in (0, 1)]
    np.testing.assert_array_equal(read_recording(write(tmp_path, a__csv=halves[0], b__csv=halves[1])).values, VALUES)
    minutes = write(tmp_path, c__csv=lines([["t", *NAMES], *ROWS[70:]]), d__csv=lines([["t", *NAMES], *ROWS[:70]]))
    np.testing.assert_array_equal(read_recording(minutes).values, VALUES)
    with pytest.raises(InputError, match="cut short"):
        read_recording([tmp_path / "a.csv", tmp_path / "d.csv"])


def test_paths_in_an_archive_lead_nowhere(tmp_path):
    (tmp_path / "in").mkdir()
    result = ingested(zipped(tmp_path / "in/a.zip", {"../../up.csv": CSV, f"{tmp_path}/root.csv": CSV}))
    assert [made["folder"] for made in result["recordings"]] == ["recordings/1", "recordings/2"]
    assert result["recordings"][0]["name"] == "up.csv"
    assert not list(tmp_path.rglob("*.csv"))


def test_inspect_loads_no_heavy_library(tmp_path):
    check = "import sys, engine.jobs.inspect as job; job.run(job.InspectSettings(files=sys.argv[1:]), None);"
    check += "print(*{'torch', 'scipy', 'pandas'} & set(sys.modules))"
    ran = subprocess.run([sys.executable, "-c", check, *write(tmp_path, a__csv=CSV)], capture_output=True, check=True)
    assert not ran.stdout.strip()


@pytest.mark.parametrize(
    ("pattern", "channels", "samples", "rate_hz"),
    [
        ("contest/Case1.zip", 294, 2701, 30),
        ("contest/Case6.zip", 216, 2701, 30),
        ("isone/case3.csv", 175, 5400, 30),
        ("ringdown/two_area_undamped.csv", 4, 999, 100),
        ("ringdown/PSDScase_Ex2MWB.mat", 39, 537, 1 / 0.054178),
        ("ringdown/impulse_6508.csv", 2, 305, 30),
        ("sso/pv_plant_simulink.mat", 4, 50_001, 20_000),
        ("sso/Case1WF23input.xlsx", 12, 308, 60),
        ("exports/pmu_with_gaps.csv", 10, 11_173, 30),
        ("exports/psse_channels.csv", 62, 4006, 200),
        ("exports/t3s2_type4_inj*", 10, 10_000, 2000),
        ("exports/scada_10s.csv", 30, 360, 0.1),
        ("comtrade/field/1.*", 19, 5316, 2402),
        ("comtrade/field/5.*", 337, 202, 2000),
        ("comtrade/field/keating*", 8, 2048, 30_707),
        ("comtrade/small/sample_ascii.cff", 8, 40, 1200),
        ("comtrade/small/sample_float32.cff", 2, 301, 100),
    ],
)
def test_public_recordings_open(shared_data, pattern, channels, samples, rate_hz):
    recording = read_recording(sorted(shared_data.glob(pattern)))
    assert (recording.values.shape, recording.rate_hz) == ((channels, samples), pytest.approx(rate_hz, rel=1e-3))
    prepared = prepare(recording)
    assert np.isfinite(prepared.values).all()
    assert sum(finding.kind == "gap" for finding in prepared.findings) == (14 if "gaps" in pattern else 0)


def test_comtrade_values_agree_with_the_comtrade_package(shared_data):
    configs = sorted((shared_data / "comtrade/small").glob("*.cfg"))
    assert configs
    for config in configs:
        theirs = comtrade.load(str(config), encoding="latin-1", use_double_precision=True, ignore_warnings=True)
        ours = read_recording([config, config.with_suffix(".dat")])
        ratios = [one.primary / one.secondary if one.pors in "Ss" else 1 for one in theirs.cfg.analog_channels]
        np.testing.assert_allclose(ours.values, [*(np.array(theirs.analog).T * ratios).T, *theirs.status])
        np.testing.assert_allclose(ours.time_s, theirs.time)
