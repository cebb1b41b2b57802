"""What the results of all jobs share: the verdicts' names, and how a result is stored.

A result is a `TypedDict`: a plain dictionary to programs, whose keys mypy checks and the OpenAPI schema lists.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NotRequired, get_args

from pydantic_core import to_json
from typing_extensions import TypedDict

from engine.errors import InputError

RESULT = "result.json"
# Raise it when a key changes its name or its meaning, and convert the older results in `load_result`.
FORMAT_VERSION = 1

# What an oscillation is; what a model says of it; and what a person says of a span, which may hold none.
Nature = Literal["forced", "natural"]
Verdict = Literal[Nature, "inconclusive"]
LabelVerdict = Literal[Nature, "none"]
NATURES: tuple[Nature, ...] = get_args(Nature)
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


class Versioned(TypedDict):
    """The base of every job's result."""

    format_version: NotRequired[int]


class Result(Versioned):
    """A result with headline numbers, by which runs are compared."""

    metrics: dict[str, float]


class Confusion(TypedDict):
    """`counts` has a row for each true class, and a column for each answer."""

    labels: list[str]
    counts: list[list[int]]


def result_json(result: Mapping[str, object]) -> bytes:
    return to_json(result, inf_nan_mode="null", fallback=lambda array: array.tolist())


def load_result(folder: Path) -> Any:
    """What a job stored in `folder`, as the result type that the job declares."""
    result = {"format_version": 1} | json.loads((folder / RESULT).read_bytes())
    if result["format_version"] > FORMAT_VERSION:
        raise InputError("the result was saved by a newer OscWeb; upgrade to open it")
    return result
