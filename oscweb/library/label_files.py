"""Labels as CSV and JSON files."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import pydantic
from charset_normalizer import from_bytes
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse, JsonResponse
from django.utils.http import content_disposition_header

from engine.errors import InputError
from engine.settings import Settings
from oscweb.accounts.models import Project, User
from oscweb.library.labelling import new_label, save_new
from oscweb.library.models import Label, Recording
from oscweb.spreadsheets import csv_response, from_cell

FORMATS = ("csv", "json")
MAX_FILE_BYTES = 32 * 2**20

Text = Annotated[str, pydantic.StringConstraints(pattern=r"^[^\x00]*$")]


class PortableLabel(Settings):
    """A label as it travels in a file."""

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    start_s: float
    end_s: float
    verdict: Literal["forced", "natural", "none"]
    channels: list[Text] = []
    source_bus: Text = ""
    frequency_hz: float | None = None
    note: Text = ""
    author: Text = ""
    origin: Literal["person", "suggestion", "simulator"] = "person"

    @classmethod
    def of(cls, label: Label) -> dict[str, Any]:
        return {name: getattr(label, name) for name in PortableLabel.model_fields}

    def on(self, recording: Recording, user: User | None) -> Label:
        fields = self.model_dump(include=set(PortableLabel.model_fields), exclude=set() if self.author else {"author"})
        return new_label(recording, user, imported=True, **fields)


class LabelRow(PortableLabel):
    recording: Text = ""
    # Finds the recording in any project, whatever it has been renamed to.
    recording_digest: Text = ""


COLUMNS = ["recording", *PortableLabel.model_fields, "recording_digest"]


def export_labels(labels: Iterable[Label], file_format: str) -> HttpResponse:
    rows = [
        {"recording": label.recording.name, **PortableLabel.of(label), "recording_digest": label.recording.digest}
        for label in labels
    ]
    if file_format == "json":
        headers = {"Content-Disposition": content_disposition_header(True, "labels.json") or ""}
        return JsonResponse(rows, safe=False, headers=headers, json_dumps_params={"indent": 1})
    for row in rows:
        row["channels"] = json.dumps(row["channels"], ensure_ascii=False) if row["channels"] else ""
    return csv_response("labels.csv", COLUMNS, (list(row.values()) for row in rows))


def _csv_rows(text: str) -> Iterator[dict[str, Any]]:
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    for cells in csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter):
        if None in cells:
            raise InputError("a row has more cells than the header")
        row: dict[str, Any] = {name.strip().lower(): from_cell(cell) for name, cell in cells.items() if cell}
        for name in {"start_s", "end_s", "frequency_hz"} & row.keys():
            row[name] = row[name] if delimiter == "," else row[name].replace(",", ".")
        if "verdict" in row:
            row["verdict"] = row["verdict"].strip().lower().replace("no oscillation", "none")
        if "channels" in row:
            row["channels"] = json.loads(row["channels"]) if row["channels"].startswith("[") else [row["channels"]]
        if row:
            yield row


def _rows(file: UploadedFile) -> list[dict[str, Any]]:
    if (file.size or 0) > MAX_FILE_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    text = str(from_bytes(file.read()).best() or "").lstrip()
    try:
        rows = json.loads(text) if text.startswith(("[", "{")) else list(_csv_rows(text))
    except (csv.Error, json.JSONDecodeError, RecursionError) as error:
        raise InputError(str(error)) from None
    if not rows or not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError("it holds no list of labels")
    return rows


def import_labels(project: Project, user: User, file: UploadedFile) -> list[Label]:
    """All of the file's labels or, if one is wrong, none."""
    by_digest, by_name = defaultdict(list), defaultdict(list)
    for recording in project.recording_set.all():
        by_digest[recording.digest].append(recording)
        by_name[recording.name].append(recording)
    labels, place = [], ""
    try:
        for number, values in enumerate(_rows(file), 1):
            place = f", label {number}"
            row = LabelRow.parse(values)
            found = by_digest[row.recording_digest] or by_name[row.recording]
            if len(found) != 1:
                raise InputError(f"{'several recordings are' if found else 'no recording is'} called {row.recording!r}")
            labels.append(row.on(found[0], user))
    except InputError as error:
        raise InputError(f"{file.name}{place}: {error}") from None
    return save_new(labels, user)
