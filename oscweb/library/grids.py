"""How grids enter a project, and how well one fits a recording."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.storage import FileSystemStorage
from django.db import transaction

from engine.errors import InputError
from engine.grids import BUILT_IN
from engine.grids.case import MAX_FILE_MB
from engine.grids.matching import match_table
from oscweb.accounts.models import Project, User
from oscweb.library.drops import MAX_GRID_BYTES, packed_grid
from oscweb.library.files import check_names, digest_of_files, name_of, storing
from oscweb.library.ids import picked
from oscweb.library.models import Grid, Recording
from oscweb.runs.models import State
from oscweb.runs.storage import absolute
from oscweb.runs.submission import submit

# A grid is used unasked only when it is plainly the one that was metered.
FITTING_SHARE, FITTING_BUSES = 0.9, 3
ENDED_BADLY = (State.FAILED, State.CANCELLED)


def _inspect(grid: Grid, user: User | None, again: bool = False) -> Grid:
    if again or grid.run is None or grid.run.state in ENDED_BADLY:
        grid.run = submit(grid.project, user, "inspect-grid", {"grid": grid.pk}, name=grid.name)
        grid.save(update_fields=["run"])
    return grid


def add_grid(project: Project, user: User | None, files: Sequence[File], name: str = "") -> Grid:
    """The same files a second time give the grid that they made before."""
    files = [member for file in files for member in packed_grid(file)[0] or [file]]
    check_names(files)
    if sum(file.size for file in files) > MAX_GRID_BYTES:
        raise InputError(f"A grid's files may be at most {MAX_FILE_MB} MB each.")
    digest, names = digest_of_files(files), [name_of(file) for file in files]
    if earlier := Grid.objects.filter(project=project, digest=digest).exclude(run__state__in=ENDED_BADLY).first():
        return earlier
    network = min(names, key=lambda file_name: file_name.lower().endswith(".dyr"))
    with storing("grids", files) as folder:
        facts = {"name": name or Path(network).stem[:200], "folder": folder, "file_names": names, "digest": digest}
        return _inspect(Grid.objects.create(project=project, created_by=user, **facts), user)


def read_again(grid: Grid, user: User | None, dyr: File | None = None) -> Grid:
    """Read a grid as this release does, with a DYR file for its RAW file if one is given.

    A grid that has a DYR file keeps it, since diagnoses and models rest on it. The new one makes another grid.
    """
    if dyr is None:
        with transaction.atomic():
            return grid if grid.run and grid.run.is_active else _inspect(grid, user, again=True)
    check_names([dyr])
    if not grid.raw_name or not name_of(dyr).lower().endswith(".dyr"):
        raise InputError("Give one PSS/E .dyr file, for a grid that came from a .raw file.")
    if dyr.size > MAX_FILE_MB * 1e6:
        raise InputError(f"A grid's files may be at most {MAX_FILE_MB} MB each.")
    with (absolute(grid.folder) / grid.raw_name).open("rb") as stored:
        files = [File(stored, grid.raw_name), dyr]
        digest = digest_of_files(files)
        with transaction.atomic():
            # Of two DYR files that arrive together, one joins the grid.
            if Grid.objects.filter(pk=grid.pk, digest=digest_of_files(files[:1])).update(digest=digest):
                storage = FileSystemStorage(absolute(grid.folder), file_permissions_mode=0o600, allow_overwrite=True)
                grid.digest, grid.file_names = digest, [grid.raw_name, storage.save(name_of(dyr), dyr)]
                grid.save(update_fields=["file_names"])
                return _inspect(grid, user, again=True)
        return add_grid(grid.project, user, files, f"{grid.name} with {name_of(dyr)}"[:200])


@transaction.atomic
def built_in_grid(project: Project, user: User | None, name: str) -> Grid:
    defaults = {"name": BUILT_IN[name], "digest": name, "created_by": user}
    return _inspect(Grid.objects.get_or_create(project=project, built_in=name, defaults=defaults)[0], user)


def grid_choices(project: Project) -> list[tuple[int | str, str]]:
    uploaded = Grid.objects.filter(project=project, built_in="").exclude(run__state__in=ENDED_BADLY)
    return [*uploaded.values_list("pk", "name"), *BUILT_IN.items()]


def stored_grid(project_id: int, key: str) -> Grid | None:
    """`key` is a grid's id, or a built-in grid's name."""
    grids = Grid.objects.filter(project_id=project_id)
    return grids.filter(built_in=key).first() if key in BUILT_IN else picked(grids, key)


def choose_grid(project: Project, user: User | None, key: str) -> Grid:
    grid = built_in_grid(project, user, key) if key in BUILT_IN else stored_grid(project.pk, key)
    if grid is None:
        raise InputError(f"this project has no grid with the id {key[:20]}")
    return grid


def match_rows(recording: Recording, grid: Grid, matches: dict[str, str] | None = None) -> list[dict[str, Any]]:
    """Each of the recording's buses and branches, with what it is in the grid."""
    if not (topology := grid.topology):
        return []
    buses, names = ([bus[key] for bus in topology["buses"]] for key in ("bus", "name"))
    return match_table(
        recording.signal.channels, buses, names, [line["branch"] for line in topology["branches"]], matches
    )


def fits(recording: Recording, grid: Grid) -> bool:
    rows = match_rows(recording, grid)
    buses = [row for row in rows if row["kind"] == "bus" and row["match"]]
    return len(buses) >= FITTING_BUSES and sum(bool(row["match"]) for row in rows) >= FITTING_SHARE * len(rows)


def fitting_grid(recording: Recording) -> Grid | None:
    """Of the uploaded grids that have nearly all of the recording's meters, the newest with machine data, or any."""
    uploaded = Grid.objects.filter(project_id=recording.project_id, built_in="").select_related("run")
    fitting = [grid for grid in uploaded if fits(recording, grid)]
    return max(fitting, key=lambda grid: bool(grid.topology and grid.topology["has_dynamics"]), default=None)


def checked_matches(recording: Recording, grid: Grid | None, matches: dict[str, str]) -> dict[str, str]:
    if not matches:
        return {}
    if not grid or not (topology := grid.topology):
        raise InputError("matches: the recording needs a grid that has been read")
    kinds = {row["meter"]: row["kind"] for row in match_rows(recording, grid)}
    known = {
        "bus": {row["bus"] for row in topology["buses"]},
        "branch": {row["branch"] for row in topology["branches"]},
    }
    for meter, match in matches.items():
        if meter not in kinds:
            raise InputError(f"{recording.name} has no meter called {meter!r}")
        if match and match not in known[kinds[meter]]:
            raise InputError(f"{grid.name} has no {kinds[meter]} called {match!r}")
    return matches
