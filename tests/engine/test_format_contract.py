"""What every reader promises."""

import json

import numpy as np
import pytest

from engine.context import Context
from engine.errors import InputError
from engine.formats import ReadOptions, read_recording
from engine.formats.catalog import all_readers, find_file_sets
from engine.formats.readers import c37
from engine.formats.stored import load_recording
from engine.jobs import ingest, inspect
from engine.recording import Quantity
from engine.results import result_json
from engine.signals.preparation import open_prepared
from tests.engine.format_files import RATE_HZ, SAMPLES, TIME_S, VALUES, WRITERS

every_format = pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)


def test_every_reader_is_under_contract(tmp_path_factory):
    used = {find_file_sets(writer(tmp_path_factory.mktemp("f")))[0].reader for writer in WRITERS.values()}
    # A stream has only its own kinds of channel, in single precision, so test_c37118.py holds its contract.
    assert used == set(all_readers()) - {c37.READER}


@every_format
def test_reads_the_known_recording(writer, tmp_path):
    recording = read_recording(writer(tmp_path))
    assert recording.rate_hz == RATE_HZ
    np.testing.assert_allclose(recording.time_s, TIME_S, atol=1e-9)
    np.testing.assert_allclose(recording.values[:2], VALUES, atol=1e-9)
    assert [channel.quantity for channel in recording.channels[2:]] in ([], [Quantity.STATUS])
    assert len({channel.name for channel in recording.channels}) == len(recording.values)
    assert recording.start_time is None or recording.start_time.isoformat().startswith(
        ("2024-03-15T23:59:59", "2024-03-15T14")
    )


@every_format
def test_is_stored_as_it_is_prepared(writer, tmp_path):
    files = writer(tmp_path)
    result = ingest.JOB.execute(ingest.IngestSettings(files=files), Context(tmp_path / "out"))
    [made] = result["recordings"]
    stored, direct = load_recording(tmp_path / "out" / made["folder"]), open_prepared(files)
    assert (stored.channels, stored.findings, stored.start_time) == (
        direct.channels,
        direct.findings,
        direct.start_time,
    )
    np.testing.assert_array_equal(stored.values, direct.values)
    assert not stored.filled.any()


@every_format
def test_takes_corrections(writer, tmp_path):
    options = ReadOptions(units=("*=kW",), buses=("*=7",), base_mva=250, start_time="2020-01-02 03:04", time_zone="CET")
    recording = read_recording(writer(tmp_path), options)
    assert {(channel.unit, channel.bus) for channel in recording.channels} == {("kW", "7")}
    assert (recording.base_mva, recording.start_time.isoformat()) == (250, "2020-01-02T03:04:00+01:00")


@every_format
@pytest.mark.parametrize(
    "content", [b"", b"Sorry, the export failed.\n", bytes(range(256)) * 8], ids=["empty", "words", "binary"]
)
def test_names_the_file_that_is_no_recording(writer, content, tmp_path):
    files = writer(tmp_path)
    files[-1].write_bytes(content)
    with pytest.raises(InputError) as refusal:
        ingest.JOB.execute(ingest.IngestSettings(files=files), Context(tmp_path / "out"))
    assert files[-1].stem.removesuffix(".csv") in str(refusal.value).split(": ")[0]
    assert "\n" not in str(refusal.value)
    assert not [path for path in (tmp_path / "out").rglob("*") if path.is_file()]


@every_format
def test_reports_a_file_that_is_cut_short(writer, tmp_path):
    files = writer(tmp_path)
    content = files[-1].read_bytes()
    half = len(content) // 2
    # A text file that ends with a whole row cannot be told from a shorter one.
    files[-1].write_bytes(content[: content.find(b"\n", half) + 6 if content.isascii() else half])
    with pytest.raises(InputError, match=r"cut short|cannot be opened"):
        read_recording(files)


def test_inspect_gives_the_promised_json(tmp_path):
    settings = inspect.InspectSettings(files=WRITERS["csv"](tmp_path))
    result = json.loads(result_json(inspect.JOB.run(settings, Context())))
    assert (result["samples"], result["rate_hz"], result["warnings"]) == (SAMPLES, RATE_HZ, [])
    facts = {"name": "North P (MW)", "quantity": "active_power", "unit": "MW", "mean": pytest.approx(VALUES[0].mean())}
    assert result["channels"][0] == {**facts, "missing": 0, "bus": "North", "branch": None}
    assert "South P (MW)" in inspect.JOB.describe(result)
