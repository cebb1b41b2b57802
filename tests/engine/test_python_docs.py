"""The examples in the docs, run as written."""

import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pydantic import TypeAdapter

import engine
from engine.cli import main
from engine.context import Context
from engine.detection import features
from engine.detection.settings import Architecture
from engine.errors import InputError
from engine.formats import ReadOptions
from engine.formats.sources import open_sources
from engine.jobs import all_jobs
from engine.results import FORMAT_VERSION, RESULT, load_result

ROOT = Path(__file__).parents[2]


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def ran(*code, **names):
    for block in code:
        exec(block, names)
    return names


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("docs"))
        assert main(shlex.split(blocks("docs/python.md", "sh")[0])[1:]) == 0
        [truth] = csv.DictReader(Path("example/events.csv").read_text().splitlines())
        yield truth


def test_the_python_page(example):
    names = ran(*blocks("docs/python.md"))
    event = names["event"]
    assert event["frequency_hz"] == pytest.approx(float(example["frequency_hz"]), rel=0.02)
    assert (event["verdict"], event["sources"][0]["bus"]) == ("forced", example["source_bus"])
    assert len(names["answer"]["verdict"]) == 1 and "missing.csv" in names["message"]
    assert engine.diagnose(names["own"]).events[0]["verdict"] == "natural"
    assert names["made"]["windows"] == 20


def test_the_readme_and_the_first_releases_way_to_diagnose(example, capsys):
    released = """
from engine.diagnosis import diagnose
from engine.signals.preparation import open_prepared

recording = open_prepared(["example/recordings/001-governor.csv"])
for event in diagnose(recording).events:
    print(event["summary"])
"""
    for code in (*blocks("README.md"), released):
        ran(code)
        assert capsys.readouterr().out.startswith("Forced oscillation at")


def test_the_architecture_pages_job_and_reader(example, tmp_path):
    job_code, reader_code = blocks("docs/architecture.md")
    job = ran(job_code)["JOB"]
    settings = job.settings.parse({"files": ["example/recordings/001-governor.csv"]})
    assert job.execute(settings, Context(tmp_path))["metrics"]["channels"] > 60

    path = tmp_path / "record.columns"
    path.write_text(json.dumps({"time": (np.arange(100) / 30).tolist(), "P": np.sin(np.arange(100)).tolist()}))
    reading = ran(reader_code)["READER"].read(open_sources([path]), ReadOptions())
    assert [channel.name for channel in reading.channels] == ["P"]


def test_the_detection_pages_encoder_and_feature(monkeypatch):
    encoder_code, feature_code = blocks("docs/detection.md")
    assert ran(encoder_code)["build"](3, Architecture())(torch.zeros(2, 3, 64)).shape[0] == 2
    monkeypatch.setattr(features, "FEATURES", dict(features.FEATURES))
    ran(feature_code, **vars(features))
    assert "Crest factor" in features.FEATURES


def test_importing_the_engine_loads_nothing_and_every_public_name_is_documented():
    subprocess.run([sys.executable, "-c", "import sys, engine; assert 'numpy' not in sys.modules"], check=True)
    assert all(getattr(engine, name).__doc__ for name in engine.__all__)
    assert all(f"engine.{name}" in (ROOT / "docs/python.md").read_text() for name in engine.__all__)


@pytest.mark.parametrize("name", all_jobs())
def test_each_job_declares_every_field_of_its_result(name):
    schema = json.dumps(TypeAdapter(all_jobs()[name].result_type).json_schema())
    assert '"format_version"' in schema
    assert '"additionalProperties": true' not in schema and '"items": {}' not in schema


def test_a_stored_result_has_a_version_and_a_newer_one_is_refused(tmp_path):
    (tmp_path / RESULT).write_text('{"summary": "From before results had versions."}')
    assert load_result(tmp_path)["format_version"] == 1
    (tmp_path / RESULT).write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="newer OscWeb"):
        load_result(tmp_path)
