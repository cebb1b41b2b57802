import json
import subprocess
import sys

import numpy as np
import pytest

from engine.cli import main
from engine.jobs import all_jobs

WIND = ["simulate-wind", "--count", "4"]


def heavy_imports(*arguments):
    code = "import sys; from oscweb.cli import main; main(sys.argv[1:]); print({'torch', 'django'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert not done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.parametrize("command", all_jobs())
def test_every_command_explains_itself(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert "--json" in capsys.readouterr().out


def test_help_states_the_default_presets_values(capsys):
    with pytest.raises(SystemExit):
        main(["study-detector", "--help"])
    epochs = all_jobs()["study-detector"].settings().epochs
    assert f"their copies (default: {epochs})" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("damaged", ["samples.json", "samples/x.npy"])
def test_a_damaged_sample_set_is_named(damaged, tmp_path, capsys):
    assert main([*WIND, "--out", str(tmp_path / "set")]) == 0
    (tmp_path / "set" / damaged).write_bytes(b"")
    assert main(["train-detector", str(tmp_path / "set"), "--out", str(tmp_path / "model")]) == 2
    assert "set: this sample set's files are missing or damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["inspect", "absent.csv"], "absent.csv"),
        (["diagnose", "absent.csv", "--rate", "nan"], "finite"),
        (["classify", "absent.npy", "--rate", "30"], "absent.npy"),
        (["simulate-wind", "--count", "-1", "--out", "new"], "count"),
        (["simulate-wind", "--cuont", "3", "--out", "new"], "--cuont"),
        (["simulate-wind"], "--out"),
        (["simulate", "--grid", "absent.raw", "--out", "new"], "absent.raw"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_leaves_nothing(arguments, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n"), cause in printed.err) == ("", 1, True)
    assert list(tmp_path.iterdir()) == []


def test_out_is_a_folder_or_the_one_file(tmp_path, capsys):
    assert main([*WIND, "--out", str(tmp_path / "set"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == json.loads((tmp_path / "set" / "result.json").read_text())
    assert main([*WIND, "--out", str(tmp_path / "windows.npy")]) == 0
    assert np.array_equal(np.load(tmp_path / "windows.npy"), np.load(tmp_path / "set" / "samples" / "x.npy"))


def test_out_never_overwrites_a_folder_s_files(tmp_path):
    (tmp_path / "result.json").write_text("precious")
    assert main([*WIND, "--out", str(tmp_path)]) == 2
    assert (tmp_path / "result.json").read_text() == "precious"


def test_out_never_replaces_an_input(tmp_path, capsys):
    (recording := tmp_path / "event.csv").write_text("precious")
    assert main(["classify-batch", str(recording), "--out", str(tmp_path / "." / "event.csv")]) == 2
    assert "also an input" in capsys.readouterr().err
    assert recording.read_text() == "precious"


def test_classifying_does_not_import_torch(tmp_path):
    np.save(tmp_path / "windows.npy", np.sin(np.arange(2400)).reshape(2, -1))
    assert heavy_imports("classify", tmp_path / "windows.npy", "--rate", "30") == "set()"


def test_help_and_inspect_do_not_import_torch(tmp_path):
    (tmp_path / "short.csv").write_text("time,P\n" + "".join(f"{row / 10},{row % 7}\n" for row in range(50)))
    assert heavy_imports("inspect", tmp_path / "short.csv") == "set()"
