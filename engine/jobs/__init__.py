"""One module for each job kind. A module that defines `JOB` becomes a command, a form and a REST call.

Listing the kinds must stay quick, so a job module imports torch, ANDES, SciPy and the like inside its functions.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Generic, Literal, TypeVar, get_type_hints

from engine.context import Context
from engine.errors import InputError
from engine.jobs.offers import Offers
from engine.results import FORMAT_VERSION, RESULT, Result, Versioned, result_json
from engine.settings import Settings

__all__ = ["Job", "Result", "all_jobs", "find_job"]

S = TypeVar("S", bound=Settings)
R = TypeVar("R", bound=Versioned)


@dataclass(frozen=True)
class Job(Generic[S, R]):
    name: str
    title: str
    summary: str
    settings: type[S]
    # Its annotation declares the result's type.
    # It may also save a trained model, a sample set and CSV tables straight into the context's folder.
    run: Callable[[S, Context], R]
    # The result as readable text, for the command line.
    describe: Callable[[R], str]
    # None for a command that the web does not offer as a run.
    queue: Literal["quick", "training"] | None = "training"
    # Whether the files it writes are its purpose, so that the command needs `--out`.
    needs_out: bool = False
    # The one file in its folder that `--out NAME.ext` asks for, where the extensions match.
    product: str | None = None
    # The slow modules that `run` imports, which a worker loads before any run waits for them.
    imports: tuple[str, ...] = ()
    # Whether it runs a torch network, and so goes to a worker with a GPU when there is one.
    uses_gpu: bool = False
    # Where the page of new runs lists it.
    purpose: Literal["analyse", "simulate", "synthesize", "train", "measure"] = "analyse"
    # The ways to run it on a dataset, given what that holds. None for a job that takes no dataset.
    offers: Offers | None = None
    # The settings that say how to read a file, and so are needless where its input is stored.
    reading_options: tuple[str, ...] = ()

    @property
    def result_type(self) -> type[R]:
        return get_type_hints(self.run)["return"]

    def execute(self, settings: S, context: Context) -> R:
        context.folder.mkdir(parents=True, exist_ok=True)
        result = self.run(settings, context)
        result["format_version"] = FORMAT_VERSION
        (context.folder / RESULT).write_bytes(result_json(result))
        return result


@cache
def all_jobs() -> dict[str, Job]:
    modules = (importlib.import_module(found.name) for found in pkgutil.iter_modules(__path__, f"{__name__}."))
    return {module.JOB.name: module.JOB for module in modules if hasattr(module, "JOB")}


def find_job(name: str) -> Job:
    if name not in all_jobs():
        raise InputError(f"no job kind is called {name!r}")
    return all_jobs()[name]
