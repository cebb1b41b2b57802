"""Celery's broker where there is no Redis: a folder for each queue, in the data folder, and a file for each message.

Kombu's `memory://` reaches no other process, and its `filesystem://` lets a worker read a message before it is written.
"""

import contextlib
import shutil
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from django.conf import settings
from kombu.transport import virtual
from kombu.utils.json import dumps, loads

# A queue that leaves a message waiting this long has lost its consumer.
ABANDONED_S = 600


def _root() -> Path:
    return settings.DATA_DIR / "broker"


def _write(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{uuid.uuid4().hex}.part")
    unfinished.write_text(dumps(content))
    unfinished.replace(path)


def _messages(queue: str) -> list[Path]:
    with contextlib.suppress(FileNotFoundError):
        return sorted(path for path in (_root() / queue).iterdir() if path.suffix == ".message")
    return []


class Channel(virtual.Channel):
    supports_fanout = True

    def _put(self, queue: str, message: object, **_: Any) -> None:
        _write(_root() / queue / f"{time.time_ns()}-{uuid.uuid4().hex}.message", message)

    def _get(self, queue: str, timeout: float | None = None) -> object:
        for path in _messages(queue):
            # Of two consumers, the one that removes the file has the message. A power cut can leave an empty one.
            with contextlib.suppress(FileNotFoundError, ValueError):
                text = path.read_text()
                path.unlink()
                return loads(text)
        raise Empty

    def _size(self, queue: str) -> int:
        return len(_messages(queue))

    def _purge(self, queue: str) -> int:
        paths = _messages(queue)
        for path in paths:
            path.unlink(missing_ok=True)
        return len(paths)

    def _delete(self, queue: str, *_: Any, **__: Any) -> None:
        shutil.rmtree(_root() / queue, ignore_errors=True)

    def _queue_bind(self, exchange: str, routing_key: str, pattern: str, queue: str) -> None:
        _write(_root() / queue / f"{exchange}.binding", [routing_key, pattern, queue])

    def get_table(self, exchange: str) -> list[tuple[str, str, str]]:
        table = []
        for folder in _root().glob("*"):
            with contextlib.suppress(FileNotFoundError, ValueError):
                table.append(tuple(loads((folder / f"{exchange}.binding").read_text())))
        return table

    def _put_fanout(self, exchange: str, message: object, routing_key: str, **_: Any) -> None:
        for *_binding, queue in self.get_table(exchange):
            self._put(queue, message)


class Transport(virtual.Transport):
    Channel = Channel
    driver_type = driver_name = "embedded"
    polling_interval = 0.04
    implements = virtual.Transport.implements.extend(exchange_type=frozenset(["direct", "topic", "fanout"]))


def drop_abandoned_queues() -> None:
    """Those of killed workers, and of a killed Flower. An empty queue comes back with its next message."""
    for folder in _root().glob("*"):
        with contextlib.suppress(OSError):
            oldest = next(iter(_messages(folder.name)), None)
            if time.time() - (oldest or folder).stat().st_mtime > ABANDONED_S:
                shutil.rmtree(folder) if oldest else folder.rmdir()
