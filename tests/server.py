"""A real OscWeb, started as a user starts it."""

import os
import re
import signal
import subprocess
import sys
from functools import cached_property

import requests

from benchmarks.trial.services import wait_until as wait_for  # noqa: F401

OSCWEB = [sys.executable, "-m", "oscweb.cli"]


class Server:
    def __init__(self, data_dir, *arguments, command="up", environment=None):
        self.data_dir = data_dir
        inherited = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "REDIS_URL")}
        self.environment = {**inherited, "OSCWEB_DATA_DIR": str(data_dir), **(environment or {})}
        self.process = subprocess.Popen(
            [*OSCWEB, command, "--port", "0", *arguments], env=self.environment, stdout=subprocess.PIPE, text=True
        )
        self.greeting = ""
        for line in self.process.stdout:
            self.greeting += line
            if "Ctrl-C" in line:
                break
        addresses = re.findall(r"http\S+", self.greeting)
        assert addresses, "the server did not start"
        self.url = addresses[0].rstrip("/")
        self.first_link = addresses[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.communicate(timeout=60)

    def command(self, *arguments):
        done = subprocess.run([*OSCWEB, *map(str, arguments)], env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    @cached_property
    def token(self):
        return self.command("token")

    def api(self, method, path, **options):
        headers = {"Authorization": f"Token {self.token}"}
        response = requests.request(method, f"{self.url}/api/v1/{path}", headers=headers, timeout=120, **options)
        assert response.ok, response.text
        return response
