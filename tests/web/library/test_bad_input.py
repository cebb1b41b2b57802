"""Whatever is typed into a form, an address or a request gets an answer, and never a server error."""

import json
import re

import pytest
from django.urls import reverse

from oscweb.library import urls
from oscweb.library.grids import add_grid
from oscweb.library.labelling import add_label
from oscweb.library.models import Dataset
from tests.pmu import BRANCH_LIST
from tests.web.library.conftest import file
from tests.web.working import work

JUNK = ["", "-1", "9" * 30, "nan", "1e999", "²", "a\0b", "%s{0}'\"<", "x" * 300]
JSON_JUNK = [*JUNK[1:-2], "\ud800", None, True, 1e308, 10**400, [None], {"\0": "\0"}, {"units": ["a=\0"]}]
# Each makes a page take one of its branches, with junk in every other field.
INTENTS = [{}, {"verdict": "forced"}, *({"action": name} for name in ("accept", "delete", "dataset", "diagnose"))]
FIELDS = re.findall(
    r"\w+",
    """
    action add_sample_set after base_mva branch built_in bus channel channel_lines channels conclusions dataset
    detector end_s event folders format frequency_hz grid label labelled localizer match meter mode name note order page
    quantity rate_hz remove_recording source_bus start_s start_time time_zone unit verdict version
""",
)


@pytest.fixture
def ids(project, owner, recording):
    recording.grid = add_grid(project, owner, [file("chain.csv", BRANCH_LIST)])
    recording.save()
    work()
    return {
        "projects": project.pk,
        "recordings": recording.pk,
        "uploads": recording.upload_id,
        "grids": recording.grid_id,
        "runs": recording.diagnosis_id,
        "events": recording.events.first().pk,
        "labels": add_label(recording, owner, start_s=1, end_s=9, verdict="none").pk,
        "datasets": Dataset.objects.create(project=project, name="Empty").pk,
    }


def test_pages(browser, ids):
    for number, junk in enumerate(JUNK):
        fields = dict.fromkeys(FIELDS, junk) | {"chosen": [junk, ids["recordings"]]}
        for route in urls.urlpatterns:
            if route.name != "report":
                own = ids[str(route.pattern).split("/")[0]]
                url = reverse(route.name, args=[own] * len(route.pattern.converters))
                assert browser.get(url, fields).status_code < 500
                for intent in INTENTS if route.name in ("labels", "recordings-act") else [INTENTS[number % 2]]:
                    assert browser.post(url, fields | intent).status_code < 500


def test_rest(api, owner, ids):
    client, label = api(owner), {"recording": ids["recordings"], "start_s": 1, "end_s": 5, "verdict": "none"}
    calls = [
        ("post", "labels/", label, [*label, "channels", "note", "frequency_hz", "source_bus"]),
        ("patch", "labels/{labels}/", {}, ["version", "start_s", "channels"]),
        ("post", "labels/bulk/", {"recordings": []}, ["recordings", "verdict"]),
        ("post", "events/{events}/label/", {}, ["verdict"]),
        ("patch", "recordings/{recordings}/", {}, ["name", "grid", "localizer", "matches", "options", "conclusions"]),
        ("post", "recordings/{recordings}/diagnose/", {}, ["start_s", "low_hz", "channels", "detector"]),
        ("post", "datasets/", {"name": "New"}, ["name", "project", "recordings"]),
        ("post", "datasets/{datasets}/add/", {}, ["recordings", "sample_sets"]),
        ("post", "grids/", {}, ["built_in", "files"]),
        ("post", "uploads/", {}, ["files", "options"]),
    ]
    for method, route, good, fields in calls:
        for body in [*JSON_JUNK, *(good | {field: junk} for field in fields for junk in JSON_JUNK)]:
            url = f"/api/v1/{route.format(**ids)}"
            assert client.generic(method, url, json.dumps(body), "application/json").status_code < 500
