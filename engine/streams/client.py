"""Follows a C37.118 stream over TCP or UDP."""

import select
import socket
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qs, urlsplit

from engine.errors import InputError
from engine.formats.c37118.decoder import Block, Decoder
from engine.formats.c37118.frames import VERSION_2011, Command, Splitter, command_frame

ADDRESS_FORMS = "tcp://HOST:PORT/ID, udp://HOST:PORT/ID, tcp://HOST:PORT/ID?udp=PORT or listen://ADDRESS:PORT"
# Frames are decoded together, this often.
TICK_S = 0.2
# How long a device has to answer, and how long it may be silent before it is connected to anew.
ANSWER_S, SILENCE_S = 2.0, 10.0
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.5, 10.0
_RECEIVE_BYTES, _BUFFER_BYTES = 2**18, 2**22


@dataclass(frozen=True)
class Address:
    # With "listen", the device sends datagrams unasked, and the host and port are this machine's.
    scheme: str
    host: str
    port: int
    # The stream's IDCODE, which a device wants in its commands.
    stream: int = 1
    # Where data comes as datagrams, while commands go over TCP.
    data_port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        with suppress(ValueError):
            parts = urlsplit(text.strip())
            query, stream = parse_qs(parts.query, strict_parsing=True), int(parts.path.strip("/") or 1)
            data_port = int(query.pop("udp")[0]) if "udp" in query and parts.scheme == "tcp" else None
            in_range = 0 <= stream < 2**16 and (data_port is None or 0 < data_port < 2**16)
            is_plain = not query and "@" not in parts.netloc and (parts.hostname or "").encode("idna")
            if parts.scheme in ("tcp", "udp", "listen") and parts.hostname and parts.port and in_range and is_plain:
                return cls(parts.scheme, parts.hostname, parts.port, stream, data_port)
        raise InputError(f"a stream's address is {ADDRESS_FORMS}")


class Client:
    """Asks for the configuration, starts the data, asks again after a change, and reconnects for as long as it runs."""

    def __init__(self, address: Address) -> None:
        self.address = address
        # Why no data is coming, without the address; empty while it is.
        self.problem = "Connecting."
        self.connections = 0
        self.damaged_bytes = 0
        self.dropped_frames = 0
        self._may_ask_frame_3 = True

    def ticks(self) -> Generator[list[Block], None, None]:
        """What has arrived, a few times a second, whether or not anything has. Closing it ends the connection."""
        pause_s = FIRST_PAUSE_S
        while True:
            try:
                with ExitStack() as stack:
                    for blocks in self._converse(self._open(stack)):
                        if blocks:
                            self.problem, pause_s = "", FIRST_PAUSE_S
                        yield blocks
            except OSError as error:
                self.problem = f"{error.strerror or error}.".capitalize()
            for _ in range(round(pause_s / TICK_S)):
                yield []
                time.sleep(TICK_S)
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)

    def _open(self, stack: ExitStack) -> list[socket.socket]:
        """The first takes the commands."""
        address = self.address
        if address.scheme == "tcp":
            links = [stack.enter_context(socket.create_connection((address.host, address.port), ANSWER_S))]
            if address.data_port:
                links.append(stack.enter_context(socket.socket(links[0].family, socket.SOCK_DGRAM)))
                links[1].bind((links[0].getsockname()[0], address.data_port))
        else:
            family, kind, _, _, place = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_DGRAM)[0]
            links = [stack.enter_context(socket.socket(family, kind))]
            (links[0].bind if address.scheme == "listen" else links[0].connect)(place)
        if links[-1].type == socket.SOCK_DGRAM:
            links[-1].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        # A device that sends datagrams cannot tell that nobody is listening any more.
        stack.callback(self._say_stop, links[0])
        self.connections += 1
        return links

    def _send(self, link: socket.socket, command: Command) -> None:
        if self.address.scheme != "listen":
            link.sendall(command_frame(command, self.address.stream, int(time.time())))

    def _say_stop(self, link: socket.socket) -> None:
        with suppress(OSError):
            self._send(link, Command.STOP)

    def _converse(self, links: list[socket.socket]) -> Iterator[list[Block]]:
        decoder, splitters = Decoder(), {link: Splitter() for link in links}
        heard_s, silence_s = time.monotonic(), SILENCE_S

        def tick() -> list[Block]:
            nonlocal heard_s, silence_s
            dropped = decoder.dropped.total()
            if blocks := decoder.take(self._receive(splitters)):
                heard_s, silence_s = time.monotonic(), max(SILENCE_S, 3 / blocks[0].configuration.rate_hz)
            elif time.monotonic() - heard_s > silence_s:
                lacking = "data" if decoder.received else "configuration; check the stream's ID"
                self.problem = f"The device sends no {lacking}."
                # One that is not asked sends its configuration only once a minute.
                if self.address.scheme != "listen":
                    raise TimeoutError(self.problem.removesuffix("."))
            self.dropped_frames += decoder.dropped.total() - dropped
            return blocks

        def ask(command: Command) -> Iterator[list[Block]]:
            # One at a time, since some devices read only the first command of a packet.
            self._send(links[0], command)
            before, until_s = decoder.received.total(), time.monotonic() + ANSWER_S
            while decoder.received.total() == before and time.monotonic() < until_s:
                yield tick()

        def configure() -> Iterator[list[Block]]:
            yield from ask(Command.SEND_CONFIGURATION_2)
            # A device of 2005 does not know frame 3, and a stream too large for frame 2 has no other.
            if self._may_ask_frame_3 and all(version >= VERSION_2011 for _, version in decoder.received):
                # Some hang up on the question. They are not asked again, unless frame 2 did not come either.
                self._may_ask_frame_3 = not decoder.received
                yield from ask(Command.SEND_CONFIGURATION_3)
                self._may_ask_frame_3 = True

        yield from configure()
        self._send(links[0], Command.START)
        while True:
            yield tick()
            if decoder.needs_configuration:
                yield from configure()

    def _receive(self, splitters: dict[socket.socket, Splitter]) -> list[bytes]:
        frames: list[bytes] = []
        until_s = time.monotonic() + TICK_S
        while (left_s := until_s - time.monotonic()) > 0:
            for link in select.select(list(splitters), [], [], left_s)[0]:
                piece, splitter = link.recv(_RECEIVE_BYTES), splitters[link]
                if not piece and link.type == socket.SOCK_STREAM:
                    if frames:
                        return frames
                    raise ConnectionError("the device closed the connection")
                skipped = splitter.skipped_bytes
                frames += splitter.split(piece, final=link.type == socket.SOCK_DGRAM)
                self.damaged_bytes += splitter.skipped_bytes - skipped
        return frames
