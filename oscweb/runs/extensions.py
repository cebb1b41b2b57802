"""What the apps above this one plug in: the stored inputs that jobs may read, and what to keep of a finished run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oscweb.accounts.models import Project
from oscweb.runs.models import Input, Run


@dataclass(frozen=True)
class Reference:
    """An object that a run reads."""

    kind: str
    id: int | str
    label: str
    url: str = ""
    digest: str = ""
    made_by: Run | None = None

    def as_input(self, run: Run, field: str) -> Input:
        described = {name: value for name, value in vars(self).items() if name != "id"}
        return Input(run=run, field=field, object_id=str(self.id), **described)


@dataclass(frozen=True)
class Resolved:
    # A Path is a stored file or folder; text, such as a built-in grid's name, reaches the job as it is.
    paths: Sequence[Path | str]
    references: Sequence[Reference] = ()


@dataclass(frozen=True)
class Source:
    """How the ids of one kind of stored input become paths."""

    choices: Callable[[Project], Sequence[tuple[int | str, str]]]
    # Raises InputError for an id outside the project. It may write into the folder, which is kept with the run.
    resolve: Callable[[Project, list[str], Path], Resolved]


SOURCES: dict[str, Source] = {}
# Job kinds that only the product itself submits.
INTERNAL_KINDS: set[str] = set()
# By job kind: the settings that follow from those given, such as a recording's own grid. Given ones win.
IMPLIED_SETTINGS: dict[str, Callable[[Project, Mapping[str, Any]], Mapping[str, Any]]] = {}
SUCCESS_HOOKS: list[Callable[[Run], object]] = []
# Each lists the stored files or folders that an app's rows own. Backups hold these, and the sweep removes all else.
FILE_OWNERS: list[Callable[[], Iterable[str]]] = []
# By job kind: the folders among its results whose contents belong to other rows than the run's.
HANDED_OVER: dict[str, tuple[str, ...]] = {}


def on_success(hook: Callable[[Run], object]) -> Callable[[Run], object]:
    """Call `hook` inside the transaction that finishes a run. If it raises, the run fails and nothing is stored."""
    SUCCESS_HOOKS.append(hook)
    return hook
