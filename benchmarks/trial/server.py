"""A real OscWeb, started as a user starts it."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import requests

from benchmarks.trial.installation import SERVICE_VARIABLES

OSCWEB = [sys.executable, "-m", "oscweb.cli"]


def environment_for(data_dir: Path) -> dict[str, str]:
    """For an installation of its own, on the embedded default."""
    return os.environ | dict.fromkeys(SERVICE_VARIABLES, "") | {"OSCWEB_DATA_DIR": str(data_dir)}


class Server:
    def __init__(
        self, data_dir: Path, *arguments: str, command: str = "up", environment: Mapping[str, str] | None = None
    ) -> None:
        self.data_dir = data_dir
        self.environment = environment_for(data_dir) | dict(environment or {})
        self.process = subprocess.Popen(
            [*OSCWEB, command, "--port", "0", *arguments], env=self.environment, stdout=subprocess.PIPE, text=True
        )
        self.greeting = ""
        for line in self.process.stdout or ():
            self.greeting += line
            if "Ctrl-C" in line:
                break
        addresses = re.findall(r"http\S+", self.greeting)
        assert addresses, "the server did not start"
        self.url = addresses[0].rstrip("/")
        self.first_link = addresses[-1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.SIGINT)
        self.process.communicate(timeout=60)

    def command(self, *arguments: object) -> str:
        done = subprocess.run([*OSCWEB, *map(str, arguments)], env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    @cached_property
    def token(self) -> str:
        return self.command("token")

    def call(self, method: str, path: str, timeout: float = 120, **options: Any) -> requests.Response:
        headers = {"Authorization": f"Token {self.token}"} | options.pop("headers", {})
        return requests.request(method, f"{self.url}/api/v1/{path}", headers=headers, timeout=timeout, **options)

    def api(self, method: str, path: str, **options: Any) -> requests.Response:
        """A call that must succeed."""
        response = self.call(method, path, **options)
        assert response.ok, response.text
        return response
