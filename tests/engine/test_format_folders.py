"""Folders and archives: what is joined, what stays apart, and that every file is accounted for."""

import numpy as np
import pytest

from engine.formats import read_recording
from tests.engine.format_files import CSV, comtrade_parts, zipped
from tests.engine.test_format_uploads import ingested
from tests.minute_files import minute_files


def made(tmp_path, members, **options):
    result = ingested(zipped(tmp_path / "a.zip", members), **options)
    assert not result["failed"] and not result["question"]
    return {one["name"]: one["samples"] for one in result["recordings"]}, result["left_out"]


def test_no_file_is_dropped_unnamed(tmp_path):
    recordings = ["relay_event.log", "Notice_Hill_PMU.csv", "event.csv", "Event.CSV", "notice_board.txt"]
    paperwork = {"run.log": "2024-03-15 10:20:30 solver started\n" * 20, "README_first.txt": "Hello", "a.png": "?"}
    found, left_out = made(tmp_path, dict.fromkeys(recordings, CSV) | paperwork)
    assert (list(found), left_out) == (recordings, list(paperwork))


def test_records_whose_names_differ_in_case_alone_stay_apart(tmp_path):
    config, data = comtrade_parts()
    members = {"a.cfg": config, "A.CFG": config.replace("15/03", "16/03"), "A.DAT": data, "a.dat": data}
    result = ingested(zipped(tmp_path / "a.zip", members))
    assert [one["files"] for one in result["recordings"]] == [["a.cfg", "a.dat"], ["A.CFG", "A.DAT"]]


@pytest.mark.parametrize("repeated_rows", [0, 1])
def test_minute_files_are_one_recording_up_to_a_missing_one(repeated_rows, tmp_path):
    members = minute_files([0, 1, 2, 4, 5, 9], repeated_rows)
    found, _ = made(tmp_path, members)
    names = ["pmu_0.csv to pmu_2.csv", "pmu_4.csv to pmu_5.csv", "pmu_9.csv"]
    assert found == dict(zip(names, np.add([1800, 1200, 600], repeated_rows), strict=True))
    assert list(made(tmp_path, members, member=names[1], rate_hz=20)[0]) == names[1:2]
    assert list(made(tmp_path, members, member="pmu_1.csv")[0]) == ["pmu_1.csv"]


def test_files_are_joined_or_kept_apart_as_asked(tmp_path):
    assert len(made(tmp_path, minute_files([0, 1, 2]), join="apart")[0]) == 3
    assert made(tmp_path, minute_files([0, 2]), join="together")[0] == {"pmu_0.csv and 1 more": 1800}
    assert len(read_recording(zipped(tmp_path / "b.zip", minute_files([9, 10, 11]))).time_s) == 1800


def test_events_that_each_start_at_zero_stay_apart(tmp_path):
    assert len(made(tmp_path, {f"event-{number}.csv": CSV for number in range(3)})[0]) == 3


def test_recorders_of_one_event_are_one_recording(tmp_path):
    config, data = comtrade_parts()
    configs = {name: config.replace("Station", name) for name in ("Ash", "Birch", "Cedar")}
    configs["Cedar"] = configs["Cedar"].replace("15/03", "16/03")
    members = {f"{name}.cfg": text for name, text in configs.items()} | {f"{name}.dat": data for name in configs}
    assert list(made(tmp_path, members)[0]) == ["Ash and 1 more", "Cedar"]
