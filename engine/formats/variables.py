"""Finds the recording among named arrays, as MATLAB and NumPy files hold them."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from engine.errors import InputError
from engine.formats import cells, limits
from engine.formats.headers import Heading
from engine.formats.options import Ambiguous, ReadOptions, choose
from engine.formats.reading import Reading
from engine.formats.table import Table

# Arrays by path, such as `out.signals(2).values`.
Variables = Mapping[str, np.ndarray]

_FEWEST_SAMPLES = 16
_RATE = re.compile(r"(?i)f_?s|rate(_hz)?|sampl(e|ing)_?(rate|freq(uency)?)")
_STEP = re.compile(r"(?i)dt|t_?s|t_?step")


def _parent(path: str) -> str:
    return path[: path.rfind(".") + 1]


def _leaf(path: str) -> str:
    return path.rpartition(".")[2]


def _candidates(numbers: Variables) -> dict[str, list[str]]:
    """Each set of variables that could be the recording, by name, with its time first if it has one."""
    times = [path for path, array in numbers.items() if array.ndim == 1 and cells.is_time_name(_leaf(path))]
    found: dict[str, list[str]] = {}
    left = [path for path in numbers if path not in times]
    for time in sorted(times, key=lambda path: -path.count(".")):
        own = [path for path in left if path.startswith(_parent(time)) and len(numbers[time]) in numbers[path].shape]
        left = [path for path in left if path not in own]
        if own:
            # Blocks that log on one clock make one recording.
            same = next((paths for paths in found.values() if np.array_equal(numbers[paths[0]], numbers[time])), None)
            (same or found.setdefault(_parent(time)[:-1] or time, [time])).extend(own)
    shortest = min((len(numbers[paths[0]]) for paths in found.values()), default=0)
    vectors: dict[int, list[str]] = {}
    for path in left:
        if numbers[path].ndim == 2 and max(numbers[path].shape) >= shortest:
            found[path] = [path]
        elif not shortest:
            vectors.setdefault(numbers[path].size, []).append(path)
    return found | {paths[0]: paths for paths in vectors.values()}


def _column_names(path: str, count: int, variables: Variables, alone: bool) -> list[str]:
    """From a list of as many texts beside the array, or else from the array's own label or name."""
    texts = {
        _leaf(other): array.ravel().tolist()
        for other, array in variables.items()
        if array.dtype.kind == "U" and _parent(other) == _parent(path)
    }
    lists = [name for name, entries in texts.items() if len(entries) == count > 1]
    if lists:
        return [text.strip() for text in texts[max(lists, key=lambda name: "name" in name.lower())]]
    if alone:
        return [""] * count
    name = "".join(texts.get("label", [])).strip() or re.sub(r"(?i)\.signals(?=\.|\()|\.(values|data)$", "", path)
    return [name] if count == 1 else [f"{name}:{number + 1}" for number in range(count)]


def _table(paths: Sequence[str], numbers: Variables, variables: Variables) -> Table:
    samples = max(numbers[paths[0]].shape)
    limits.check_shape(sum(numbers[path].size for path in paths) // samples - 1, samples)
    headings, columns = [], []
    for path in paths:
        array = np.moveaxis(numbers[path], numbers[path].shape.index(samples), -1).reshape(-1, samples)
        names = _column_names(path, len(array), variables, alone=len(paths) == 1 and len(array) > 1)
        for name, column in zip(names, array, strict=True):
            if np.iscomplexobj(column):
                headings += [Heading(f"{name} magnitude"), Heading(f"{name} angle", "deg")]
                columns += [np.abs(column), np.angle(column, deg=True)]
            else:
                is_time = path == paths[0] and len(array) == 1 and cells.is_time_name(_leaf(path))
                headings.append(Heading(_leaf(path) if is_time else name))
                columns.append(column)
    return Table.of_columns(headings, columns)


def _stated_rate_hz(variables: Variables) -> float | None:
    for path, array in variables.items():
        if array.size == 1 and array.dtype.kind in "fiu" and 0 < (value := float(array.item())) < np.inf:
            if _RATE.fullmatch(_leaf(path)):
                return value
            if _STEP.fullmatch(_leaf(path)):
                return 1 / value
    return None


def read_variables(variables: Variables, options: ReadOptions) -> Reading:
    arrays = {
        path: array.squeeze() for path, array in variables.items() if array.dtype.kind in "fiucb" and array.size > 1
    }
    if not arrays:
        raise InputError("it holds no array of numbers")
    fewest = min(_FEWEST_SAMPLES, max(max(array.shape) for array in arrays.values()))
    numbers = {path: array for path, array in arrays.items() if max(array.shape) >= fewest}
    found = _candidates(numbers)
    if not found:
        raise InputError("it has times but no measurements of the same length")
    if options.variable in numbers and options.variable not in found:
        holder = next((paths for paths in found.values() if options.variable in paths[1:]), [""])
        found[options.variable] = [*filter(lambda path: cells.is_time_name(_leaf(path)), holder[:1]), options.variable]
    paths = found[choose(list(found), options.variable, "variable", "variables")]
    try:
        return _table(paths, numbers, variables).read(options)
    except Ambiguous as doubt:
        if doubt.option != "rate_hz" or not (rate_hz := _stated_rate_hz(variables)):
            raise
        return _table(paths, numbers, variables).read(options.model_copy(update={"rate_hz": rate_hz}))
