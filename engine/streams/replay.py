"""Serves values as a C37.118 stream on loopback, at their own pace and with the present time."""

import math
import selectors
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from engine.errors import InputError
from engine.formats.c37118.configuration import Configuration, configuration_frames
from engine.formats.c37118.data import Layout
from engine.formats.c37118.frames import Command, Kind, Splitter, body_of, kind_of

LOOPBACK = "127.0.0.1"
_TICK_S, _SEND_TIMEOUT_S = 0.05, 2.0
_ANSWERS = {Command.SEND_CONFIGURATION_2: Kind.CONFIGURATION_2, Command.SEND_CONFIGURATION_3: Kind.CONFIGURATION_3}


@dataclass
class _Listener:
    link: socket.socket
    # Where its datagrams go; None over TCP.
    place: Any = None
    splitter: Splitter = field(default_factory=Splitter)
    is_started: bool = False

    def send(self, frames: list[bytes]) -> None:
        if self.place is None:
            self.link.sendall(b"".join(frames))
        else:
            for frame in frames:
                self.link.sendto(frame, self.place)


class Replay:
    """A PMU or PDC that anyone on this machine may ask. `values` has the rows of the configuration's `Layout`.

    The values start when the first listener asks for data. As a context manager it serves on a thread of its own.
    """

    def __init__(self, configuration: Configuration, values: np.ndarray, port: int = 0, udp: bool = False) -> None:
        self.layout, self.values = Layout(configuration), values
        self.layout.encode(np.zeros(1), values[:, :1])
        # The time that the first value is stamped with, in seconds since 1970.
        self.began_s: float | None = None
        self.frames_sent = 0
        self._udp, self._stopping = udp, threading.Event()
        self._listeners: dict[Any, _Listener] = {}
        try:
            if udp:
                self._server = socket.socket(type=socket.SOCK_DGRAM)
                self._server.bind((LOOPBACK, port))
            else:
                self._server = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise InputError(f"cannot serve on port {port} ({error.strerror}); choose another") from None
        self.port = self._server.getsockname()[1]
        self.address = f"{'udp' if udp else 'tcp'}://{LOOPBACK}:{self.port}/{configuration.stream}"
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._server, selectors.EVENT_READ)

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=self.serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def serve(self, once: bool = False) -> None:
        """Begins again after the last value, unless `once`."""
        most = self.values.shape[1] if once else math.inf
        try:
            while not self._stopping.is_set() and self.frames_sent < most:
                for key, _ in self._selector.select(_TICK_S):
                    self._hear(key.fileobj)
                self._send_due(most)
        finally:
            for link in {self._server, *(listener.link for listener in self._listeners.values())}:
                link.close()
            self._selector.close()

    def _hear(self, link: Any) -> None:
        if link is self._server and not self._udp:
            accepted, _ = link.accept()
            accepted.settimeout(_SEND_TIMEOUT_S)
            self._listeners[accepted] = _Listener(accepted)
            self._selector.register(accepted, selectors.EVENT_READ)
            return
        with suppress(OSError):
            piece, place = link.recvfrom(2**16)
            listener = self._listeners.setdefault(place, _Listener(link, place)) if self._udp else self._listeners[link]
            for frame in listener.splitter.split(piece):
                if kind_of(frame) == Kind.COMMAND:
                    self._obey(listener, int.from_bytes(body_of(frame)[:2]))
            if piece:
                return
        self._forget(link)

    def _obey(self, listener: _Listener, command: int) -> None:
        if command in _ANSWERS:
            kind = _ANSWERS[Command(command)]
            listener.send(configuration_frames(self.layout.configuration, kind, int(time.time())))
        elif command in (Command.START, Command.STOP):
            listener.is_started = command == Command.START
            if listener.is_started and self.began_s is None:
                rate_hz = self.layout.configuration.rate_hz
                self.began_s = math.floor(time.time() * rate_hz) / rate_hz

    def _send_due(self, most: float) -> None:
        if self.began_s is None:
            return
        rate_hz = self.layout.configuration.rate_hz
        numbers = np.arange(self.frames_sent, int(min((time.time() - self.began_s) * rate_hz + 1, most)))
        if not len(numbers):
            return
        frames = self.layout.encode(self.began_s + numbers / rate_hz, self.values[:, numbers % self.values.shape[1]])
        self.frames_sent += len(numbers)
        for key, listener in list(self._listeners.items()):
            try:
                listener.send(frames if listener.is_started else [])
            except OSError:
                self._forget(key)

    def _forget(self, key: Any) -> None:
        if self._listeners.pop(key, None) and not self._udp:
            self._selector.unregister(key)
            key.close()
