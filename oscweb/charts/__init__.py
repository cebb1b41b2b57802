"""Plotly figures and tables, built from stored results when a page asks.

Any module in this package may mark functions with `@chart` or `@table`; they are found by their job kind and name.
"""

import csv
import importlib
import json
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import ConfigDict, validate_call

from engine.results import load_result

Builder = TypeVar("Builder", bound=Callable[..., Any])
_builders: dict[tuple[str, str, str], Callable[..., Any]] = {}


class Link(NamedTuple):
    text: str
    url: str = ""


@dataclass(frozen=True)
class Outcome:
    """What a finished job left in its folder."""

    folder: Path
    # Finds what people call the events that the job knew by their hashes.
    find_event_names: Callable[[], Mapping[str, Link]] = dict

    @cached_property
    def _event_names(self) -> Mapping[str, Link]:
        return self.find_event_names()

    def event(self, event: str) -> Link:
        return self._event_names.get(event, Link(event))

    @cached_property
    def result(self) -> dict[str, Any]:
        return load_result(self.folder)

    def json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes())

    def rows(self, name: str) -> list[dict[str, str]]:
        with (self.folder / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        with np.load(self.folder / name) as stored:
            return dict(stored)


def _register(role: str, kinds: tuple[str, ...]) -> Callable[[Builder], Builder]:
    def register(builder: Builder) -> Builder:
        checked = validate_call(config=ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True))(builder)
        _builders.update({(role, kind, builder.__name__): checked for kind in kinds})
        return builder

    return register


def chart(*kinds: str) -> Callable[[Builder], Builder]:
    """Marks a function from an Outcome to a figure. Its further arguments come from the query string."""
    return _register("chart", kinds)


def table(*kinds: str) -> Callable[[Builder], Builder]:
    """Marks a function from an Outcome to rows, each a dict from heading to value."""
    return _register("table", kinds)


@cache
def all_builders() -> dict[tuple[str, str, str], Callable[..., Any]]:
    """By role ("chart" or "table"), job kind and name."""
    for found in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(found.name)
    return _builders
