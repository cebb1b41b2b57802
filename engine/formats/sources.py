"""Files, loose or inside archives. An archive is read in place and never unpacked, so its paths lead nowhere."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

from engine.errors import InputError
from engine.formats import limits
from engine.formats.options import blaming

MAX_NESTING = 2
_FEW_MEMBERS = 50
_CLUTTER = re.compile(r"(^|/)(__MACOSX/|\.[^/.]|~\$|Thumbs\.db$|desktop\.ini$)")
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError)


@dataclass
class Allowance:
    """What one file may unpack to, with everything that is packed inside it, however deep."""

    packed_bytes: int
    _claims: dict[object, int] = field(default_factory=dict)
    _total_bytes: int = 0

    def claim(self, who: object, unpacked_bytes: int) -> None:
        """A file that is read twice counts once."""
        more_bytes = max(unpacked_bytes - self._claims.get(who, 0), 0)
        what = "unpacked bytes for an archive of this size"
        limits.check(self._total_bytes + more_bytes, unpacked_limit(self.packed_bytes), what)
        self._claims[who] = self._claims.get(who, 0) + more_bytes
        self._total_bytes += more_bytes


@dataclass(frozen=True)
class Source:
    # With its folders, where it lies in an archive.
    name: str
    # For a gzip file, the packed size.
    size: int
    opener: Callable[[], Any]
    packed: bool = False
    # That of the outermost file; one that lies in no archive has its own.
    shared: Allowance | None = None

    @cached_property
    def allowance(self) -> Allowance:
        return self.shared or Allowance(self.size)

    def will_unpack_to(self, unpacked_bytes: int) -> None:
        self.allowance.claim(self.name, unpacked_bytes)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with blaming(self.name):
            try:
                with self.opener() as file:
                    yield file
            except _DAMAGE:
                raise InputError("damaged or cut short") from None

    def read(self) -> bytes:
        with self.open() as file:
            limits.check(self.size, limits.MAX_LOADED_BYTES, "bytes for a file of this format")
            content = b"".join(_up_to(file, limits.MAX_LOADED_BYTES))
            if not content:
                raise InputError("the file is empty")
            return content


def _up_to(file: IO[bytes], limit: int) -> Iterator[bytes]:
    while piece := file.read(2**24):
        limits.check(file.tell(), limit, "bytes for a file of this format")
        yield piece


def unpacked_limit(packed_bytes: int) -> int:
    return min(limits.MAX_BYTES, max(limits.MAX_UNCHECKED_BYTES, limits.MAX_PACKING_RATIO * packed_bytes))


class _CappedGzip(gzip.GzipFile):
    """A gzip file does not state its true size, so it is measured as it is read."""

    packed: IO[bytes]
    source: Source

    def read(self, size: int | None = -1) -> bytes:
        content = super().read(size)
        limits.check(self.tell(), unpacked_limit(self.packed.tell()), "unpacked bytes for an archive of this size")
        self.source.will_unpack_to(self.tell())
        return content

    read1 = read


@contextmanager
def _gunzipped(source: Source) -> Iterator[Any]:
    with source.opener() as packed, _CappedGzip(fileobj=packed, mode="rb") as file:
        file.packed, file.source = packed, source
        yield file


def checked_members(archive: zipfile.ZipFile, source: Source) -> list[zipfile.ZipInfo]:
    """A zip's files. Their stated sizes can be trusted, since zipfile reads no further."""
    members = [member for member in archive.infolist() if not member.is_dir()]
    limits.check(len(members), limits.MAX_FILES, "files in an archive")
    source.will_unpack_to(sum(member.file_size for member in members))
    if any(member.flag_bits & 1 for member in members):
        raise InputError("the archive needs a password; unpack it first")
    return members


def expanded(source: Source, depth: int = 0, path: Path | None = None) -> Iterator[Source]:
    """The file itself, or what it holds if it is an archive."""
    if source.suffix not in (".zip", ".gz"):
        yield source
        return
    with source.open():
        if depth > MAX_NESTING:
            raise InputError("archives are nested too deeply")
        if source.suffix == ".gz":
            inner = [
                Source(source.name[:-3], source.size, partial(_gunzipped, source), source.packed, source.allowance)
            ]
        else:
            archive = zipfile.ZipFile(path or io.BytesIO(source.read()))
            folder = f"{source.name[:-4]}/" if depth or source.packed else ""
            # A batch may name more zips than a process may keep open, and a short list is quick to read again.
            opener = partial(_member_of, path) if path and len(archive.filelist) <= _FEW_MEMBERS else archive.open
            inner = [
                Source(
                    folder + _inside(member.filename), member.file_size, partial(opener, member), True, source.allowance
                )
                for member in checked_members(archive, source)
                if not _CLUTTER.search(member.filename)
            ]
            # An archive inside another is held in memory.
            held_bytes = sum(member.size for member in inner if member.suffix == ".zip")
            limits.check(held_bytes, limits.MAX_LOADED_BYTES, "bytes of zips inside a zip; unpack the outer one")
            if not inner:
                raise InputError("the archive is empty")
    for member in inner:
        yield from expanded(member, depth + 1)


def _member_of(path: Path, member: zipfile.ZipInfo) -> IO[bytes]:
    # The file stays open until the member is closed.
    with zipfile.ZipFile(path) as archive:
        return archive.open(member)


def _inside(name: str) -> str:
    return "/".join(part for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))


def _files_in(folder: Path) -> list[tuple[str, Path]]:
    """A folder is read as a zip of it would be."""
    named = ((path.relative_to(folder).as_posix(), path) for path in folder.rglob("*") if path.is_file())
    return sorted(islice((found for found in named if not _CLUTTER.search(found[0])), limits.MAX_FILES + 1))


def open_sources(paths: Iterable[Path | str]) -> list[Source]:
    """The files at `paths`, with folders and archives replaced by what they hold."""
    sources: list[Source] = []
    total_bytes = 0
    given_paths = [*map(Path, paths)]
    names = {given.name for given in given_paths}
    for given in given_paths:
        # Recorders give their files the same name, each in a folder of its own.
        own = f"{given.absolute().parent.name}/{given.name}" if len(names) < len(given_paths) else given.name
        with blaming(given.name):
            if not given.exists():
                raise InputError("no such file")
            for name, path in _files_in(given) if given.is_dir() else [(own, given)]:
                loose = Source(name, path.stat().st_size, partial(path.open, "rb"), given.is_dir())
                for source in expanded(loose, 0, path):
                    sources.append(source)
                    total_bytes += source.size
                    limits.check(len(sources), limits.MAX_FILES, "files")
                    limits.check(total_bytes, limits.MAX_BYTES, "bytes")
    return sources
