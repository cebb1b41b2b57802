"""The examples in docs/rest.md, run as written against a real server."""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "rest.md").read_text()


def test_the_examples_run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell = server.environment | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    names = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", PAGE, re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        script = code.replace("http://127.0.0.1:8000", server.url) + "printf '\\n%s %s' $API $TOKEN"
        done = subprocess.run(["bash", "-ec", script], env=shell, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        for name, value in zip(["API", "TOKEN"], done.stdout.splitlines()[-1].split(), strict=True):
            monkeypatch.setenv(name, value)
            shell[name] = value
