"""Starting servers and workers, and waiting on them."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).parent.parent.parent


class Service:
    """A process that can be killed and started again."""

    def __init__(self, command: list[str], environment: Mapping[str, str] | None = None) -> None:
        self.command, self.environment = command, os.environ | dict(environment or {})

    def __enter__(self) -> Self:
        self.process = subprocess.Popen(self.command, env=self.environment, cwd=ROOT, stdout=subprocess.DEVNULL)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()

    def kill_and_restart(self, pause_s: float = 0) -> None:
        self.process.kill()
        self.process.wait()
        time.sleep(pause_s)
        self.__enter__()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition: Callable[[], Any], timeout_s: float = 180) -> Any:
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.1)
    return value
