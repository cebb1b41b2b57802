"""What all frames share: a header, a checksum, and how they are cut out of a stream of bytes."""

import re
import struct
from binascii import crc_hqx
from enum import IntEnum

# SYNC's two bytes, FRAMESIZE, IDCODE, SOC and FRACSEC.
HEADER = struct.Struct(">BBHHII")
CHECK_BYTES = 2
LARGEST_BODY = 2**16 - 1 - HEADER.size - CHECK_BYTES
VERSION_2011 = 2

_SYNC = re.compile(rb"\xaa(?:[\x01\x02\x11\x12\x21\x22\x31\x32\x41\x42\x51\x52]|\Z)")
# Noise can claim to be a long frame at every fourth byte. Checking is held to this many bytes for each one received.
_CHECKS_A_BYTE, _FREE_CHECKS = 16, 2**20


class Kind(IntEnum):
    DATA = 0
    HEADER = 1
    CONFIGURATION_1 = 2
    CONFIGURATION_2 = 3
    COMMAND = 4
    CONFIGURATION_3 = 5


class Command(IntEnum):
    STOP = 1
    START = 2
    SEND_CONFIGURATION_2 = 5
    SEND_CONFIGURATION_3 = 6


def kind_of(frame: bytes) -> int:
    return frame[1] >> 4


def stream_of(frame: bytes) -> int:
    return frame[4] << 8 | frame[5]


def body_of(frame: bytes) -> bytes:
    return frame[HEADER.size : -CHECK_BYTES]


def framed(kind: Kind, stream: int, body: bytes, second: int, fraction: int = 0, version: int = VERSION_2011) -> bytes:
    """`second` counts from 1970 in UTC, and `fraction` in parts of the configuration's time base."""
    size = HEADER.size + len(body) + CHECK_BYTES
    frame = HEADER.pack(0xAA, kind << 4 | version, size, stream, second, fraction) + body
    return frame + crc_hqx(frame, 0xFFFF).to_bytes(CHECK_BYTES)


def command_frame(command: Command, stream: int, second: int) -> bytes:
    # Devices of either version take the older one, for the commands that it has.
    version = VERSION_2011 if command == Command.SEND_CONFIGURATION_3 else 1
    return framed(Kind.COMMAND, stream, command.to_bytes(2), second, version=version)


class Splitter:
    """Cuts frames whose checksums hold out of bytes that arrive in any pieces, and skips whatever lies between."""

    def __init__(self) -> None:
        self.skipped_bytes = 0
        # Whether the bytes ended inside a frame.
        self.cut_short = False
        self._rest = b""
        self._checks_left = _FREE_CHECKS

    def split(self, piece: bytes, final: bool = False) -> list[bytes]:
        """`final` says that no frame goes on in a later piece, as at the end of a file or a datagram."""
        frames: list[bytes] = []
        content, at, kept = self._rest + piece, 0, 0
        self._checks_left = min(self._checks_left, _FREE_CHECKS) + _CHECKS_A_BYTE * len(piece)
        self.cut_short = False
        while found := _SYNC.search(content, at):
            at = found.start()
            size = int.from_bytes(content[at + 2 : at + 4])
            if at + max(size, 4) > len(content):
                if not final:
                    break
                self.cut_short = True
            elif HEADER.size + CHECK_BYTES <= size <= self._checks_left:
                before, start = len(frames), content[at : at + 4]
                # Nearly every frame starts as the one before it did. The CRC of a message and its CRC is zero.
                for first in range(at, len(content) - size + 1, size):
                    if (frame := content[first : first + size])[:4] != start or crc_hqx(frame, 0xFFFF):
                        break
                    frames.append(frame)
                if length := (len(frames) - before) * size:
                    at, kept, self.cut_short = at + length, kept + length, False
                    continue
                self._checks_left -= size
            at += 1
        else:
            at = len(content)
        self.skipped_bytes += at - kept
        self._rest = content[at:]
        return frames
