"""Channels by samples, too large for memory.

These read and write their files rather than map them, so that a process does not grow with the recording.
"""

import os
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from engine.formats import limits

MEMORY_VALUES = 4_000_000
# Places in a block, from 0 to 1, that keep step with no period: multiples of the golden ratio.
_GLANCED = np.sort(np.arange(64) * (5**0.5 - 1) / 2 % 1)
_GLANCED_BLOCKS = 4


class Rows(Protocol):
    """Gives a fresh array of whole channels for a list of their numbers, as an array does."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> np.ndarray: ...


class Spool:
    """Takes blocks of samples in the order of a file, and gives back whole channels."""

    def __init__(self, channels: int) -> None:
        limits.check_shape(channels, 0)
        self.shape = (channels, 0)
        # Each block's first sample, its length, and either itself or its place in the file.
        self._blocks: list[tuple[int, int, np.ndarray | int]] = []
        self._file: Any = None
        # A few samples from each of the first blocks.
        self.glance = np.empty((channels, 0))

    def append(self, block: np.ndarray) -> None:
        channels, first = self.shape
        if block.shape[1] and len(self._blocks) < _GLANCED_BLOCKS:
            self.glance = np.hstack([self.glance, block[:, (_GLANCED * block.shape[1]).astype(int)]])
        self.shape = (channels, first + block.shape[1])
        limits.check_shape(*self.shape)
        if channels * self.shape[1] <= MEMORY_VALUES:
            self._blocks.append((first, block.shape[1], block))
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._blocks.append((first, block.shape[1], self._file.tell()))
        self._file.write(np.ascontiguousarray(block, dtype=float).data)
        self._file.flush()

    def __getitem__(self, rows: Sequence[int]) -> np.ndarray:
        values = np.empty((len(rows), self.shape[1]))
        for first, length, block in self._blocks:
            if isinstance(block, np.ndarray):
                values[:, first : first + length] = block[rows]
                continue
            for target, row in zip(values[:, first : first + length], rows, strict=True):
                os.preadv(self._file.fileno(), [target.data], block + int(row) * target.nbytes)
        return values


class Picked:
    """Channels chosen from other holders of equal length."""

    def __init__(self, picks: Sequence[tuple[Rows, int]]) -> None:
        self._picks = picks
        self.shape = (len(picks), picks[0][0].shape[1])
        limits.check_shape(*self.shape)

    def __getitem__(self, rows: Sequence[int]) -> np.ndarray:
        holders, numbers = zip(*(self._picks[row] for row in rows), strict=True)
        if all(holder is holders[0] for holder in holders):
            return holders[0][list(numbers)]
        return np.concatenate([holder[[number]] for holder, number in zip(holders, numbers, strict=True)])


class Change(NamedTuple):
    """How one channel is made from some of a holder's."""

    rows: Sequence[int]
    make: Callable[..., np.ndarray]


class Changed:
    """Another holder's channels, some of them computed, and only their first `samples` if that is given."""

    def __init__(self, holder: Rows, changes: Mapping[int, Change], samples: int | None = None) -> None:
        self._holder, self._changes = holder, changes
        self.shape = (holder.shape[0], holder.shape[1] if samples is None else samples)

    def __getitem__(self, rows: Sequence[int]) -> np.ndarray:
        values = self._holder[rows]
        for at, row in enumerate(rows):
            if change := self._changes.get(row):
                values[at] = change.make(*([values[at]] if [*change.rows] == [row] else self._holder[change.rows]))
        return values[:, : self.shape[1]]


class Chained:
    """Holders of the same channels, one after another in time."""

    def __init__(self, holders: Sequence[Rows]) -> None:
        self._holders = holders
        self.shape = (holders[0].shape[0], sum(holder.shape[1] for holder in holders))
        limits.check_shape(*self.shape)

    def __getitem__(self, rows: Sequence[int]) -> np.ndarray:
        return np.concatenate([holder[rows] for holder in self._holders], axis=1)


class ArrayFile:
    """A new .npy file of zeros, written by whole rows and read by stretches of rows, from any thread."""

    def __init__(self, path: Path, shape: tuple[int, int], dtype: type) -> None:
        self.shape, self._dtype = shape, dtype
        self._offset = np.lib.format.open_memmap(path, "w+", dtype, shape).offset
        self._descriptor = os.open(path, os.O_RDWR)
        weakref.finalize(self, os.close, self._descriptor)

    def __getitem__(self, where: tuple[Sequence[int], slice]) -> np.ndarray:
        rows, (first, end, _) = where[0], where[1].indices(self.shape[1])
        values: np.ndarray = np.empty((len(rows), end - first), self._dtype)
        for target, row in zip(values, rows, strict=True):
            os.preadv(self._descriptor, [target.data], self._offset + (row * self.shape[1] + first) * target.itemsize)
        return values

    def __setitem__(self, rows: Sequence[int], values: np.ndarray) -> None:
        for source, row in zip(np.ascontiguousarray(values, self._dtype), rows, strict=True):
            if os.pwrite(self._descriptor, source.data, self._offset + int(row) * source.nbytes) < source.nbytes:
                raise OSError("the disk is full")
