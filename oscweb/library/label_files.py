"""Labels as they are written to CSV and JSON files."""

import codecs
import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic
from django.http import HttpResponse, JsonResponse
from django.utils.http import content_disposition_header

from engine.results import LabelVerdict
from engine.settings import Settings
from oscweb.accounts.models import User
from oscweb.library.files import digest_of_texts
from oscweb.library.labelling import new_label
from oscweb.library.models import Label, Recording
from oscweb.spreadsheets import as_resaved, csv_response

FORMATS = ("csv", "json")

Text = Annotated[str, pydantic.StringConstraints(pattern=r"^[^\x00]*$")]


class PortableLabel(Settings):
    """A label as it travels in a file."""

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    start_s: float
    end_s: float
    verdict: LabelVerdict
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
    key: Text = ""


COLUMNS = ["recording", *PortableLabel.model_fields, "recording_digest", "key"]


class Key(NamedTuple):
    """Which label a row was exported from, in one cell that a spreadsheet leaves alone."""

    label: int
    version: int
    # Tells this server's labels from another's with the same id.
    home: str
    # Tells a name that was edited in the file from one that has been changed in the project.
    name: str

    @staticmethod
    def home_of(recording: Recording) -> str:
        return digest_of_texts(f"{recording.pk} {recording.created_at.isoformat()}")[:6]

    @staticmethod
    def name_of(name: str) -> str:
        return digest_of_texts(as_resaved(name))[:6]

    @classmethod
    def parse(cls, text: str) -> Self | None:
        found = re.fullmatch(r"L([0-9]{1,18})v([0-9]{1,9})-(\w{6})-(\w{6})", text)
        return found and cls(int(found[1]), int(found[2]), found[3], found[4])

    def __str__(self) -> str:
        return f"L{self.label}v{self.version}-{self.home}-{self.name}"


def _row(label: Label) -> dict[str, Any]:
    recording = label.recording
    key = Key(label.pk, label.version, Key.home_of(recording), Key.name_of(recording.name))
    return {
        "recording": recording.name,
        **PortableLabel.of(label),
        "recording_digest": recording.digest,
        "key": str(key),
    }


def export_labels(labels: Iterable[Label], file_format: str, for_spreadsheet: bool = False) -> HttpResponse:
    rows = list(map(_row, labels))
    if file_format == "json":
        headers = {"Content-Disposition": content_disposition_header(True, "labels.json") or ""}
        return JsonResponse(rows, safe=False, headers=headers, json_dumps_params={"indent": 1})
    for row in rows:
        row["channels"] = json.dumps(row["channels"], ensure_ascii=False) if row["channels"] else ""
    response = csv_response("labels.csv", COLUMNS, (list(row.values()) for row in rows))
    if for_spreadsheet and not response.content.isascii():
        # Without the mark, Excel takes it for the system's old encoding, and saves accents garbled.
        response.content = codecs.BOM_UTF8 + response.content
    return response
