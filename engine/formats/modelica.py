"""The trajectories that Dymola and OpenModelica save in a MAT-file."""

import io
import re

import numpy as np

from engine.errors import InputError
from engine.formats import limits
from engine.formats.headers import Heading
from engine.formats.table import Table

VARIABLES = {"Aclass", "name", "dataInfo", "data_2"}


def trajectories(content: bytes) -> Table:
    """Every variable that changes, by name. Several may share one row of data, with either sign."""
    from scipy.io import loadmat

    held = loadmat(io.BytesIO(content), chars_as_strings=False)
    turned = "binTrans" in "".join(held["Aclass"].ravel())
    names, where, data = (held[name].T if turned else held[name] for name in ("name", "dataInfo", "data_2"))
    described = held.get("description", np.full(held["name"].shape, ""))
    headings, columns = [Heading("time")], [data[:, 0]]
    for name, about, (table, column, *_) in zip(names, described.T if turned else described, where, strict=True):
        if abs(column) > data.shape[1]:
            raise InputError("it is cut short or damaged: it names a variable that it does not hold")
        if table == 2 and abs(column) > 1:
            unit = re.search(r"\[([^\[\]|]*)[^\[\]]*\]\W*$", "".join(about))
            headings.append(Heading("".join(name).strip(" \0"), unit[1] if unit and unit[1] != "1" else ""))
            limits.check_shape(len(columns), len(data))
            columns.append(data[:, column - 1] if column > 0 else -data[:, -column - 1])
    return Table.of_columns(headings, columns)
