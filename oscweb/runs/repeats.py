"""The name of a run that repeats another with other settings."""

import re
from collections.abc import Collection, Mapping

from oscweb.runs.models import Run

_NAME_LENGTH = 200


def name_after(earlier: Run, changes: Mapping[str, str], swept: Collection[str] = ()) -> str:
    """`Ours: epochs=3` becomes `Ours: epochs=5`. Settings that are `swept` are left for the sweep to add."""
    if not earlier.name:
        return ""
    known = "|".join([*earlier.settings, "seed"])
    stem, *noted = re.split(rf"[:,] ({known})=", earlier.name)
    values = dict(zip(noted[::2], noted[1::2], strict=True)) | dict(changes)
    # A diagnosis is called after its recording.
    for used in earlier.inputs.filter(label=stem, field__in=changes):
        stem = values.pop(used.field, stem)
    notes = ", ".join(f"{name}={value}" for name, value in values.items() if name not in swept)
    return (f"{stem}: {notes}" if notes else stem)[:_NAME_LENGTH]
