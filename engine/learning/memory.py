"""Keeps a training's freed memory for its next step."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# mallopt's parameters, and the most that glibc raises each to by itself.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_USUAL_BYTES = {_TRIM_THRESHOLD: 64 << 20, _MMAP_THRESHOLD: 32 << 20}
_KEPT_BYTES = 2**31 - 1


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc returns large freed blocks to the kernel, and faulting them in again takes up to half of a CPU step."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter in _USUAL_BYTES:
        libc.mallopt(parameter, _KEPT_BYTES)
    try:
        yield
    finally:
        for parameter, size in _USUAL_BYTES.items():
            libc.mallopt(parameter, size)
        libc.malloc_trim(0)
