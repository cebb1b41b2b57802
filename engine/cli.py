"""The science commands: one for each job kind, with flags made from its settings."""

import argparse
import atexit
import gc
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NoReturn, Union, get_args, get_origin

from pydantic.fields import FieldInfo
from tqdm import tqdm

from engine.context import Context, RunOptions
from engine.errors import InputError
from engine.jobs import Job, all_jobs
from engine.results import result_json
from engine.settings import Settings, hint
from engine.text import FileText, decode

BAD_INPUT = 2
INTERRUPTED = 130
# The share of a job after which its pace says something about the time left.
ENOUGH_TO_ESTIMATE = 0.1


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _without_none(annotation: Any) -> Any:
    if get_origin(annotation) in (Union, UnionType):
        return next(member for member in get_args(annotation) if member is not NoneType)
    return annotation


def _help(field: FieldInfo, default: Any) -> str:
    notes = [hint(field, "unit")]
    if not field.is_required() and default not in (None, (), ""):
        notes.append("default: " + " ".join(map(str, default if isinstance(default, tuple) else [default])))
    notes_text = "; ".join(filter(None, notes))
    return ((field.description or "").removesuffix(".") + (f" ({notes_text})" if notes_text else "")).replace("%", "%%")


def add_settings(parser: argparse.ArgumentParser, settings: type[Settings]) -> None:
    """Flags pass their text on as it is: pydantic is the one validator."""
    advanced, preset = parser.add_argument_group("advanced"), settings.preset_values({})
    for name, field in settings.model_fields.items():
        flag = hint(field, "flag") or "--" + name.replace("_", "-")
        kind = _without_none(field.annotation)
        options: dict[str, Any] = {"help": _help(field, preset.get(name, field.default)), "default": argparse.SUPPRESS}
        many = get_origin(kind) is tuple
        item = get_args(kind)[0] if many else kind
        if get_origin(item) is Literal:
            options["metavar"] = "{" + ",".join(map(str, get_args(item))) + "}"
            options["type"] = type(get_args(item)[0])
        if FileText() in field.metadata:
            options |= {"type": lambda path: decode(Path(path).read_bytes()), "metavar": "FILE"}
        if not flag.startswith("-"):
            counts = ("+", None) if field.is_required() else ("*", "?")
            options |= {"nargs": counts[0] if many else counts[1], "metavar": flag.upper()}
            parser.add_argument(name, **options)
            continue
        if kind is bool:
            options["action"] = argparse.BooleanOptionalAction
        elif many:
            options |= {"action": "extend", "nargs": "+"}
        group = advanced if hint(field, "advanced") else parser
        group.add_argument(flag, dest=name, required=field.is_required(), **options)


def given(arguments: argparse.Namespace, settings: type[Settings]) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in settings.model_fields}


@contextmanager
def _results_folder(job: Job, out: Path | None) -> Iterator[Path]:
    """A scratch folder that becomes `out` only when the job succeeds, so that nothing half-made appears."""
    if out is None:
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
        return
    product = job.product if job.product and Path(job.product).suffix == out.suffix else None
    if not product and out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} already exists and is not empty; name a new folder")
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.absolute().parent, prefix=".oscweb-") as scratch:
        yield Path(scratch)
        if product:
            (Path(scratch) / product).replace(out)
        else:
            out.mkdir(exist_ok=True)
            for made in Path(scratch).iterdir():
                shutil.move(made, out)


def _refuse_to_replace_an_input(settings: Settings, out: Path | None) -> None:
    values = [item for _, value in settings for item in (value if isinstance(value, tuple) else [value])]
    if out and out.is_file() and any(isinstance(v, Path) and v.exists() and v.samefile(out) for v in values):
        raise InputError(f"{out} is also an input, and would be lost; name another file for the results")


@contextmanager
def _progress_bar() -> Iterator[Callable[[float, str], None]]:
    layout = "{percentage:3.0f}% |{bar:24}| {desc}"
    # A log keeps every redraw, so it gets few.
    every_s = 0.5 if sys.stderr.isatty() else 5
    with tqdm(total=1.0, bar_format=layout, leave=False, delay=2, mininterval=every_s, miniters=0) as bar:

        def show(done: float, words: str) -> None:
            bar.bar_format = layout + (", {remaining} left" if done > ENOUGH_TO_ESTIMATE else "")
            bar.set_description_str(words, refresh=False)
            bar.update(min(done, 1.0) - bar.n)

        yield show


def _run(job: Job, arguments: argparse.Namespace) -> None:
    settings = job.settings.parse(given(arguments, job.settings))
    options = RunOptions.parse(given(arguments, RunOptions))
    _refuse_to_replace_an_input(settings, arguments.out)
    # Collecting garbage among torch's and SciPy's objects adds half a second to their import, and a second to the exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    with _results_folder(job, arguments.out) as folder, _progress_bar() as show:
        result = job.execute(settings, Context(folder, seed=options.seed, device=options.device, progress=show))
    print(result_json(result).decode() if arguments.json else job.describe(result))


def build_parser(program: str) -> tuple[Parser, "argparse._SubParsersAction[Parser]"]:
    description = f"A workbench for power-grid oscillations. To begin, try `{program} diagnose FILE`."
    parser = Parser(prog=program, description=description)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for job in all_jobs().values():
        command = commands.add_parser(job.name, help=job.summary.replace("%", "%%"), description=job.summary)
        add_settings(command, job.settings)
        where = "a new folder for the results" + (f", or a {Path(job.product).suffix} file" if job.product else "")
        command.add_argument("--out", type=Path, required=job.needs_out, help=where)
        command.add_argument("--json", action="store_true", help="print JSON alone")
        add_settings(command, RunOptions)
        command.set_defaults(perform=partial(_run, job))
    return parser, commands


def dispatch(parser: Parser, argv: Sequence[str] | None) -> int:
    logging.basicConfig(format="%(message)s")
    # OpenMP's threads otherwise spin for milliseconds, which slows torch fourfold when another process wants a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    try:
        arguments = parser.parse_args(argv)
        arguments.perform(arguments)
    except (InputError, OSError) as error:
        print("error:", " ".join(str(error).split()), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    return dispatch(build_parser("python -m engine")[0], argv)
