"""Files that are uploaded for one run and kept with it."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from django.core.files import File

from engine.errors import InputError
from oscweb.runs.extensions import Reference, Resolved
from oscweb.runs.models import Run

MAX_NAME_BYTES = 255


def digest_of(file: File) -> str:
    digest = hashlib.sha256()
    for chunk in file.chunks():
        digest.update(chunk)
    return digest.hexdigest()


def keep_uploads(files: Sequence[File], folder: Path) -> Resolved:
    """Files stay side by side, as the parts of one recording must; a repeated name moves on to a new folder."""
    paths, references, group = [], [], 0
    for index, file in enumerate(files):
        name = Path(file.name or "").name
        if not name or len(name.encode()) > MAX_NAME_BYTES:
            raise InputError(f"file {index + 1}: its name is empty or too long")
        group += (folder / str(group) / name).exists()
        paths.append(folder / str(group) / name)
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        file.seek(0)
        with paths[-1].open("wb") as kept:
            shutil.copyfileobj(file, kept)
        references.append(Reference("file", index, name, digest=digest_of(file)))
    return Resolved(paths, references)


@contextmanager
def earlier_uploads(run: Run | None) -> Iterator[dict[str, list[File]]]:
    """The files that were uploaded for `run`, opened to be sent again."""
    files: dict[str, list[File]] = {}
    with ExitStack() as stack:
        if run:
            for field in {used.field for used in run.inputs.filter(kind="file")}:
                files[field] = [stack.enter_context(File(path.open("rb"))) for path in run.stored_paths(field)]
        yield files
