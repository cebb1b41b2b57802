"""One module for each job kind. A module that defines `JOB` becomes a command, a form and a REST call.

Listing the kinds must stay quick, so a job module imports torch, ANDES, SciPy and the like inside its functions.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from pydantic_core import to_json

from engine.context import Context
from engine.errors import InputError
from engine.settings import Settings

RESULT = "result.json"

# JSON-ready. Its "metrics", if any, map names to the headline numbers that runs are compared by.
Result = dict[str, Any]


@dataclass(frozen=True)
class Job:
    name: str
    title: str
    summary: str
    settings: type[Settings]
    # May also save a trained model, a sample set and CSV tables straight into the context's folder.
    run: Callable[[Any, Context], Result]
    # The result as readable text, for the command line.
    describe: Callable[[Result], str]
    # None for a command that the web does not offer as a run.
    queue: Literal["quick", "training"] | None = "training"
    # Whether the files it writes are its purpose, so that the command needs `--out`.
    needs_out: bool = False
    # The one file in its folder that `--out NAME.ext` asks for, where the extensions match.
    product: str | None = None

    def execute(self, settings: Settings, context: Context) -> Result:
        context.folder.mkdir(parents=True, exist_ok=True)
        result = self.run(settings, context)
        (context.folder / RESULT).write_bytes(result_json(result))
        return result


def result_json(result: Result) -> bytes:
    return to_json(result, inf_nan_mode="null", fallback=lambda array: array.tolist())


@cache
def all_jobs() -> dict[str, Job]:
    modules = (importlib.import_module(found.name) for found in pkgutil.iter_modules(__path__, f"{__name__}."))
    return {module.JOB.name: module.JOB for module in modules if hasattr(module, "JOB")}


def find_job(name: str) -> Job:
    if name not in all_jobs():
        raise InputError(f"no job kind is called {name!r}")
    return all_jobs()[name]
